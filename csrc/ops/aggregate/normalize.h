// Means and softmax over each receiver's edges, for both devices.
#pragma once

#include "core/graph/terms.h"
#include "ops/aggregate/args.h"

namespace hk::HK_TARGET {

// What normalising needs to know of some of a receiver's edges.
template <class S>
struct WeightSummary {
  S top, total;
};

// Weights at one receiver, or at a piece of a hub, from one head on. The Team says how they are
// shared out: team.each(star, head, heads, body) calls body(place), and a place reads and writes
// Team::V. team.sum and team.max combine the shares of each head.
template <class Team>
struct StarWeights {
  using V = typename Team::V;
  using S = Scalar<V>;
  using Total = decltype(std::declval<Team>().sum(V{}));

  const NormalizeWeights& args;
  const Star& star;
  int head;
  Team team;

  template <class Body>
  HK_FN void each(const Body& body) const {
    team.each(star, head, args.heads, body);
  }
  // A receiver whose edges are all masked by -inf is like one with no edges.
  static HK_FN Total offset(Total top) { return top == -S(INFINITY) ? Total{} : top; }

  // A softmax also leaves exp(weight - top) in the output.
  HK_FN WeightSummary<Total> summarize() const {
    if (args.mode == NormalizeWeights::Mode::mean) return {Total{}, splat<Total>(star.degree)};
    const S *weights = static_cast<const S*>(args.weights),
            *grad = static_cast<const S*>(args.grad);
    S* output = static_cast<S*>(args.output);
    V total{}, largest = -infinity<V>();
    if (grad) {
      each([&](const auto& at) { total += at.once(at.read(weights) * at.read(grad)); });
      return {Total{}, team.sum(total)};
    }
    each([&](const auto& at) { largest = greater(at.read(weights), largest); });
    const Total top = team.max(largest);
    each([&](const auto& at) {
      const V gap = at.read(weights) - offset(top), odds = gap == gap ? exponential(gap) : gap;
      at.write(output, odds);
      total += at.once(odds);
    });
    return {top, team.sum(total)};
  }

  // `share` is exp(the top of these edges - the top of all).
  HK_FN void finish(Total total, S share = 1) const {
    const S *weights = static_cast<const S*>(args.weights),
            *grad = static_cast<const S*>(args.grad);
    S* output = static_cast<S*>(args.output);
    if (args.mode == NormalizeWeights::Mode::mean) {
      const S* given = grad ? grad : weights;
      each([&](const auto& at) {
        at.write(output, (given ? at.read(given) : splat<V>(1)) / total);
      });
    } else if (grad) {
      each([&](const auto& at) { at.write(output, at.read(weights) * (at.read(grad) - total)); });
    } else {
      const Total scale = total == 0 ? Total{} : share / total;
      each([&](const auto& at) { at.write(output, at.read(output) * scale); });
    }
  }

  // `summaries` is [pieces, heads]. Precondition: the team has one head.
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

// The place of consecutive values.
template <class V>
struct Adjacent {
  int64_t index;

  HK_FN V read(const Scalar<V>* values) const { return load<V>(values + index); }
  HK_FN void write(Scalar<V>* values, V value) const { store(values + index, value); }
  // Zero in lanes that only repeat another.
  HK_FN V once(V value) const { return value; }
};

}  // namespace hk::HK_TARGET
