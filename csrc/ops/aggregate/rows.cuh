// Sums, or takes the largest of, the weighted rows at each node, as a term of core/graph/loops.cuh.
#pragma once

#include "core/graph/loops.cuh"
#include "ops/aggregate/values.h"

namespace hk::cuda {

// With Tiled, the values are the senders', and nodes of a dense graph share each load of them.
template <class T, class Reduction, bool Tiled>
struct WeightedRows : WeightedValues<T> {
  static constexpr bool kSameRowForAllNodes = Tiled;
  Reduction reduction;

  HK_FN ScaledRow<T> row(const Edge& edge, int head) const {
    if constexpr (Tiled) {
      return {this->value(edge.other, head), this->weights[edge.id * this->parts + head]};
    } else {
      return {this->value(edge, head), reduction.factor(this->weight(edge, head))};
    }
  }
};

template <class T, class Reduction, class Out>
void reduce_rows(const Device& device, const Weighted& args, Side side, Reduction reduction,
                 Out* out) {
  const auto reduce = [&](auto tiled) {
    const WeightedRows<T, Reduction, tiled.value> term{WeightedValues<T>::of(args), reduction};
    reduce_at_nodes(device, args.edges, side, term, reduction, out);
  };
  if constexpr (!std::is_same_v<Reduction, Largest>) {
    if (args.weights && !args.values_per_edge) return reduce(std::true_type{});
  }
  reduce(std::false_type{});
}

}  // namespace hk::cuda
