// Weighted sums over edges, for both devices. Include the device's rows first: cpu_rows.h or
// rows.cuh.
#pragma once

#include "ops/aggregate/values.h"

namespace hk::HK_TARGET {

// In one pass over the values: weights_grad = grad . value, and values_grad = weight * grad.
template <class T>
struct WeightedRowsGrad : WeightedValues<T> {
  static constexpr bool kSumsChannels = true;
  Rows grad;
  Compute<T>* weights_grad;
  T* values_grad;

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
    return {this->width, weights_grad ? this->value(edge, head) : nullptr,
            grad.row<T>(edge.own) + head * this->width,
            values_grad ? values_grad + this->place(edge.id, head) : nullptr,
            this->weight(edge, head)};
  }
  HK_FN void finish(const Edge& edge, int head, Compute<T> total) const {
    if (weights_grad) weights_grad[edge.id * this->parts + head] = total;
  }
  uintptr_t alignment() const {
    return WeightedValues<T>::alignment() | row_bits<T>(grad) | address_bits(values_grad);
  }
};

inline void sum_by_edges(const Device& device, const WeightedSum& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    reduce_rows<T>(device, args, args.side, Product<T>{}, SumOrMean{{}, args.mean},
                   static_cast<T*>(args.output));
  });
}

inline void gradients_by_edges(const Device& device, const WeightedSumGrad& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    for_each_edge<T>(device, args.edges,
                     WeightedRowsGrad<T>{WeightedValues<T>::of(args), args.grad,
                                         static_cast<Compute<T>*>(args.weights_grad),
                                         static_cast<T*>(args.edge_values_grad)});
  });
}

}  // namespace hk::HK_TARGET
