// Pooling and its gradient, for both devices, on N vectors of channels from `c` on.
#pragma once

#include "ops/roi/taps.h"

namespace hk::HK_TARGET {

template <int N, class V, class S>
HK_FN void pool_bin(const UnionRoi& args, const TapTable<S>& table, int64_t image, int64_t edge,
                    int bin, int64_t c, V (&sums)[N]) {
  const int64_t stride = args.pixel_stride(), row_stride = args.size[0] * stride;
  const int64_t step = kLanes<V> > 1 ? kLanes<V> : args.channel_stride();
  const S* pixels = static_cast<const S*>(args.pixels) + image * args.image_stride() +
                    bin * args.bin_stride() + c * args.channel_stride();
  const TapList<S> columns = table.at(edge, 0, bin % args.bins[0]);
  for (const Tap<S> row : table.at(edge, 1, bin / args.bins[0])) {
    // Summing a row apart keeps large bins accurate.
    V in_row[N] = {};
    for (const Tap<S> column : columns) {
      const S* values = pixels + row.index * row_stride + column.index * stride;
      HK_UNROLL
      for (int n = 0; n < N; ++n)
        in_row[n] = in_row[n] + load<V>(values + n * step) * column.weight;
    }
    HK_UNROLL
    for (int n = 0; n < N; ++n) sums[n] = sums[n] + in_row[n] * row.weight;
  }
}

// Calls add(offset in the pixel, value) with what one edge, and its twin, send to one pixel.
template <int N, class V, class T, class S, class Add>
HK_FN void spread_to_pixel(const UnionRoi& args, int64_t edge, int64_t twin, TapList<S> rows,
                           TapList<S> columns, int64_t c, const Add& add) {
  const int64_t edge_stride = args.bin_count() * args.channels;
  const int64_t channel_stride = kLanes<V> > 1 ? 1 : args.channel_stride();
  for (const Tap<S> row : rows) {
    for (const Tap<S> column : columns) {
      const int bin = row.index * args.bins[0] + column.index;
      const T* grad = static_cast<const T*>(args.pooled) + bin * args.channels + c;
      HK_UNROLL
      for (int n = 0; n < N; ++n) {
        V value = load<V>(grad + edge * edge_stride + n * kLanes<V>);
        if (twin != edge) value = value + load<V>(grad + twin * edge_stride + n * kLanes<V>);
        add(bin * args.bin_stride() + (c + n * kLanes<V>)*channel_stride,
            value * (row.weight * column.weight));
      }
    }
  }
}

// An image's edges, as positions in the order by receiver.
struct ImageEdges {
  const int32_t* ids;
  int64_t begin, end;

  static HK_FN ImageEdges of(const UnionRoi& args, int64_t image) {
    const Edges& edges = args.edges;
    return {edges.packed ? edges.table + 2 * edges.count : nullptr,
            edges.edges_before(Side::receiver, receivers_before(args, image)),
            edges.edges_before(Side::receiver, receivers_before(args, image + 1))};
  }
  HK_FN int64_t operator[](int64_t position) const { return ids ? ids[position] : position; }
};

}  // namespace hk::HK_TARGET
