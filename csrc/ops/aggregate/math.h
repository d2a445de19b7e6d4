// Weighted sums over edges, for both devices. Include the device's graph loops first.
#pragma once

#include "core/graph/terms.h"
#include "ops/aggregate/args.h"

namespace hk::HK_TARGET {

// weight(edge, head) * values[edge or its other end, head, :]
template <class T, bool PerEdge>
struct WeightedRows {
  static constexpr bool kSameRowForAllNodes = !PerEdge;
  const Compute<T>* weights;
  Rows values;
  int parts;
  int64_t width;

  HK_FN ScaledRow<T> row(const Edge& edge, int head) const {
    return {values.row<T>(PerEdge ? edge.id : edge.other) + head * width,
            weights[edge.id * parts + head]};
  }
  uintptr_t alignment() const { return row_bits<T>(values) | width_bits<T>(width); }
};

// In one pass over the values: weights_grad = grad . value, and values_grad = weight * grad.
template <class T>
struct WeightedRowsGrad {
  static constexpr bool kSumsChannels = true;
  const Compute<T>* weights;
  Rows values, grad;
  Compute<T>* weights_grad;
  T* values_grad;
  bool per_edge;
  int parts;
  int64_t width;

  struct Row {
    int64_t width;
    const T *values, *grad;
    T* values_grad;
    Compute<T> weight;

    template <class V>
    HK_FN V fetch(int64_t c) const {
      return values ? load<V>(values + c) : V{};
    }
    template <class V>
    HK_FN V emit(int64_t c, V value) const {
      const V g = load<V>(grad + c);
      if (values_grad) store(values_grad + c, g * weight);
      return g * value;
    }
  };
  HK_FN Row row(const Edge& edge, int head) const {
    const int64_t weight = edge.id * parts + head, first = head * width;
    return {width, weights_grad ? values.row<T>(per_edge ? edge.id : edge.other) + first : nullptr,
            grad.row<T>(edge.own) + first, values_grad ? values_grad + weight * width : nullptr,
            weights[weight]};
  }
  HK_FN void finish(const Edge& edge, int head, Compute<T> total) const {
    if (weights_grad) weights_grad[edge.id * parts + head] = total;
  }
  int64_t widest() const { return width; }
  uintptr_t alignment() const {
    return row_bits<T>(values, grad) | address_bits(values_grad) | width_bits<T>(width);
  }
};

inline void sum_by_edges(const Device& device, const WeightedSum& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    const auto sum = [&](auto term) {
      term = {static_cast<const Compute<T>*>(args.weights), args.values, args.heads,
              args.head_width};
      sum_at_nodes(device, args.edges, args.side, term, static_cast<T*>(args.output));
    };
    args.values_per_edge ? sum(WeightedRows<T, true>{}) : sum(WeightedRows<T, false>{});
  });
}

inline void gradients_by_edges(const Device& device, const WeightedSumGrad& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    for_each_edge<T>(device, args.edges,
                     WeightedRowsGrad<T>{static_cast<const Compute<T>*>(args.weights), args.values,
                                         args.grad, static_cast<Compute<T>*>(args.weights_grad),
                                         static_cast<T*>(args.edge_values_grad),
                                         args.values_per_edge, args.heads, args.head_width});
  });
}

}  // namespace hk::HK_TARGET
