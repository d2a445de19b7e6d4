// Weighted sums over edges, for both devices. Include the device's graph loops first.
#pragma once

#include "aggregate/args.h"
#include "graph/terms.h"

namespace hk::HK_TARGET {

// weight(edge, head) * values[edge or its other end, head, :]
template <class T, bool PerEdge>
struct WeightedRows {
  static constexpr bool kSameRowForAllNodes = !PerEdge;
  const Compute<T>* weights;
  const T* values;
  int parts;
  int64_t width;

  struct Row {
    const T* data;
    Compute<T> weight;
    template <class V>
    HK_FN V value(int64_t c) const {
      return load<V>(data + c) * weight;
    }
  };
  HK_FN Row row(const Edge& edge, int head) const {
    return {values + ((PerEdge ? edge.id : edge.other) * parts + head) * width,
            weights[edge.id * parts + head]};
  }
  uintptr_t alignment() const { return address_bits(values) | width_bits<T>(width); }
};

// In one pass over the values: weights_grad = grad . value, and values_grad = weight * grad.
template <class T>
struct WeightedRowsGrad {
  static constexpr bool kSumsChannels = true;
  const Compute<T>* weights;
  const T *values, *grad;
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
    const auto at = [&](int64_t index) { return (index * parts + head) * width; };
    return {width, weights_grad ? values + at(per_edge ? edge.id : edge.other) : nullptr,
            grad + at(edge.own), values_grad ? values_grad + at(edge.id) : nullptr,
            weights[edge.id * parts + head]};
  }
  HK_FN void finish(const Edge& edge, int head, Compute<T> total) const {
    if (weights_grad) weights_grad[edge.id * parts + head] = total;
  }
  int64_t widest() const { return width; }
  uintptr_t alignment() const {
    return address_bits(values, grad, values_grad) | width_bits<T>(width);
  }
};

// One receiver and head. The members of `team` take turns at its edges, and combine by sum and max.
template <class S, class Team>
HK_FN void normalize_star(const NormalizeWeights& args, const Star& star, int head,
                          const Team& team) {
  const S* weights = static_cast<const S*>(args.weights);
  const S* grad = static_cast<const S*>(args.grad);
  S* output = static_cast<S*>(args.output);
  const auto each = [&](const auto& body) {
    for (int64_t k = team.rank; k < star.degree; k += team.size)
      body(star[k].id * args.heads + head);
  };

  S total = 0;
  if (args.mode == NormalizeWeights::Mode::mean) {
    each([&](int64_t i) { output[i] = (grad ? grad : weights)[i] / star.degree; });
  } else if (grad) {
    each([&](int64_t i) { total += weights[i] * grad[i]; });
    total = team.sum(total);
    each([&](int64_t i) { output[i] = weights[i] * (grad[i] - total); });
  } else {
    S top = -INFINITY;
    each([&](int64_t i) { top = greater(weights[i], top); });
    top = team.max(top);
    // A receiver whose edges are all masked by -inf is like one with no edges.
    if (top == -INFINITY) top = 0;
    each([&](int64_t i) { total += output[i] = std::exp(weights[i] - top); });
    total = team.sum(total);
    const S scale = total == 0 ? 0 : 1 / total;
    each([&](int64_t i) { output[i] *= scale; });
  }
}

void run(const Device& device, const WeightedSum& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    const auto sum = [&](auto term) {
      term = {static_cast<const Compute<T>*>(args.weights), static_cast<const T*>(args.values),
              args.heads, args.head_width};
      sum_at_nodes(device, args.edges, args.side, term, static_cast<T*>(args.output));
    };
    args.values_per_edge ? sum(WeightedRows<T, true>{}) : sum(WeightedRows<T, false>{});
  });
}

void run(const Device& device, const WeightedSumGrad& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    for_each_edge<T>(
        device, args.edges,
        WeightedRowsGrad<T>{static_cast<const Compute<T>*>(args.weights),
                            static_cast<const T*>(args.values), static_cast<const T*>(args.grad),
                            static_cast<Compute<T>*>(args.weights_grad),
                            static_cast<T*>(args.edge_values_grad), args.values_per_edge,
                            args.heads, args.head_width});
  });
}

}  // namespace hk::HK_TARGET
