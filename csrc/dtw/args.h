#pragma once

#include "common/device.h"

namespace hk {

struct SeriesBatch {
  const void* values;      // [count, time, channels] in the compute type
  const int64_t* lengths;  // may be null
  int64_t count;
  int time;
  int64_t output_stride;
};

struct DtwMatrix {
  static constexpr int kNoBand = -1;
  static constexpr int kMaxTime = 1 << 28;  // keeps sums of band offsets within an int

  SeriesBatch x, y;
  bool symmetric;  // y is x
  int channels;
  int radius;
  int64_t memory_limit;
  DType dtype;
  void* output;

  HK_FN bool banded() const { return radius != kNoBand; }

  // The same job with the roles of x and y exchanged.
  DtwMatrix exchanged() const {
    DtwMatrix other = *this;
    other.x = y;
    other.y = x;
    return other;
  }
};

HK_KERNEL(DtwMatrix)

}  // namespace hk
