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

  HK_FN ScaledRow<T> row(const Edge& edge, int head) const {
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

// What normalising needs to know of some of a receiver's edges.
template <class S>
struct WeightSummary {
  S top, total;
};

// One head's weights at one receiver, or at a piece of a hub. The members of `team` take turns at
// the edges, and combine by sum and max.
template <class S, class Team>
struct StarWeights {
  const NormalizeWeights& args;
  Star star;
  int head;
  Team team;

  template <class Body>
  HK_FN void each(const Body& body) const {
    for (int64_t k = team.rank; k < star.degree; k += team.size)
      body(star[k].id * args.heads + head);
  }
  HK_FN const S* weights() const { return static_cast<const S*>(args.weights); }
  HK_FN const S* grad() const { return static_cast<const S*>(args.grad); }
  HK_FN S* output() const { return static_cast<S*>(args.output); }
  // A receiver whose edges are all masked by -inf is like one with no edges.
  static HK_FN S offset(S top) { return top == -INFINITY ? 0 : top; }

  // A softmax also leaves exp(weight - top) in the output.
  HK_FN WeightSummary<S> summarize() const {
    if (args.mode == NormalizeWeights::Mode::mean) return {0, S(star.degree)};
    S top = grad() ? 0 : -INFINITY, total = 0;
    if (grad()) {
      each([&](int64_t i) { total += weights()[i] * grad()[i]; });
    } else {
      each([&](int64_t i) { top = greater(weights()[i], top); });
      top = team.max(top);
      each([&](int64_t i) { total += output()[i] = std::exp(weights()[i] - offset(top)); });
    }
    return {top, team.sum(total)};
  }

  // `share` is exp(the top of these edges - the top of all).
  HK_FN void finish(S total, S share = 1) const {
    if (args.mode == NormalizeWeights::Mode::mean) {
      each([&](int64_t i) { output()[i] = (grad() ? grad() : weights())[i] / total; });
    } else if (grad()) {
      each([&](int64_t i) { output()[i] = weights()[i] * (grad()[i] - total); });
    } else {
      const S scale = total == 0 ? 0 : share / total;
      each([&](int64_t i) { output()[i] *= scale; });
    }
  }

  // `summaries` is [pieces, heads].
  HK_FN void finish_piece(const Hubs& hubs, int64_t piece,
                          const WeightSummary<S>* summaries) const {
    const Hubs::Run run = hubs.pieces_of(star.node);
    const auto summary = [&](int64_t index) { return summaries[index * args.heads + head]; };
    S top = -INFINITY, total = 0;
    for (int64_t k = team.rank; k < run.count; k += team.size)
      top = greater(summary(run[k]).top, top);
    top = offset(team.max(top));
    for (int64_t k = team.rank; k < run.count; k += team.size)
      total += summary(run[k]).total * std::exp(summary(run[k]).top - top);
    finish(team.sum(total), std::exp(summary(piece).top - top));
  }
};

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
