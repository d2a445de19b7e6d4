// The gradient of a packed graph's weights: at each edge and head, the dot product of the
// receiver's gradient with the values. Threads take runs of edges, and lanes take channels. Several
// edges share each loop over the channels. Bound by gathering the rows.
#pragma once

#include "core/graph/loops.h"
#include "ops/aggregate/args.h"

namespace hk::HK_TARGET {

template <class V, class T>
__attribute__((noinline)) void dot_edges(const WeightedSumGrad args, int64_t begin, int64_t end) {
  using S = Compute<T>;
  constexpr int kEdges = 4, kAhead = 16;
  const Edges& edges = args.edges;
  const int64_t width = args.head_width, last = width - kLanes<V>;
  // The last vector overlaps the one before, by this many lanes.
  const S overlap = round_up(width, kLanes<V>) - width;
  struct Pair {
    const T *grad, *values;
  };
  const auto rows_of = [&](int64_t id) {
    const int64_t other = args.values_per_edge ? id : edges.table[edges.count + id];
    return Pair{args.grad.row<T>(edges.table[id]), args.values.row<T>(other)};
  };
  for (; begin < end; begin += kEdges) {
    Pair rows[kEdges], coming[kEdges];
    int64_t ids[kEdges];
    HK_UNROLL
    for (int e = 0; e < kEdges; ++e) {
      ids[e] = lesser(begin + e, end - 1);
      rows[e] = rows_of(ids[e]), coming[e] = rows_of(lesser(begin + e + kAhead, end - 1));
    }
    for (int64_t head = 0, first = 0; head < args.heads; ++head, first += width) {
      const auto product = [&](int e, int64_t c) __attribute__((always_inline)) {
        __builtin_prefetch(coming[e].grad + c), __builtin_prefetch(coming[e].values + c);
        return load<V>(rows[e].grad + c) * load<V>(rows[e].values + c);
      };
      V sums[kEdges] = {};
      HK_ROLLED
      for (int64_t c = first; c < first + last; c += kLanes<V>) {
        HK_UNROLL
        for (int e = 0; e < kEdges; ++e) sums[e] += product(e, c);
      }
      HK_UNROLL
      for (int e = 0; e < kEdges; ++e) {
        const V rest = product(e, first + last);
        static_cast<S*>(args.weights_grad)[ids[e] * args.heads + head] =
            sum_lanes(sums[e] + (counting_from<V>(0) < overlap ? V{} : rest));
      }
    }
  }
}

inline bool suits_dots(const WeightedSumGrad& args) {
  return args.edges.packed && !args.edge_values_grad && args.head_width >= kLanes<Part<float>>;
}

template <class T>
void weights_grad_by_dots(const WeightedSumGrad& args) {
  using S = Compute<T>;
  const auto dots =
      args.head_width < kLanes<Pack<S>> ? dot_edges<Part<S>, T> : dot_edges<Pack<S>, T>;
  parallel_for(args.edges.count, ceil_div(kValuesPerThread, args.heads * args.head_width),
               [&](int64_t begin, int64_t end) { dots(args, begin, end); });
}

}  // namespace hk::HK_TARGET
