#pragma once

#include "core/common/device.h"
#include "core/graph/edges.h"

namespace hk {

// Boxes and `pixels` are in the compute type of `dtype`. Axis 0 is x and axis 1 is y.
struct UnionRoi {
  Edges edges;
  DType dtype;
  int64_t images, channels;  // of the result
  int size[2], bins[2];
  double scale;
  int sampling_ratio;
  bool aligned, position_sensitive;
  const void *receiver_boxes, *sender_boxes;
  const int64_t* image_ends;  // packed: the receivers up to each image's end; null for one image
  // Channels last: [images, y, x, channels], with a bin before the channels if position-sensitive.
  // Otherwise, on the CPU only, as torch has them.
  void* pixels;
  bool channels_last;
  // Forward, the result [edges, channels, bins]. Backward, its gradient [edges, bins, channels].
  void* pooled;
  bool backward;

  HK_FN int bin_count() const { return bins[0] * bins[1]; }
  HK_FN int64_t area() const { return int64_t{size[0]} * size[1]; }
  HK_FN int64_t groups() const { return position_sensitive ? bin_count() : 1; }
  HK_FN int64_t image_stride() const { return channels * groups() * area(); }
  HK_FN int64_t pixel_stride() const { return channels_last ? channels * groups() : 1; }
  HK_FN int64_t channel_stride() const { return channels_last ? 1 : groups() * area(); }
  HK_FN int64_t bin_stride() const {
    return !position_sensitive ? 0 : channels_last ? channels : area();
  }
};

HK_KERNEL(UnionRoi)

}  // namespace hk
