// reduce_rows (see values.h) on CUDA, as a term of core/graph/loops.cuh.
#pragma once

#include "core/graph/loops.cuh"
#include "ops/aggregate/values.h"

namespace hk::cuda {

// With Tiled, there are weights and the values are the senders', so nodes of a dense graph can
// share each load of them.
template <class T, class Formula, bool Tiled>
struct WeightedRows : WeightedValues<T> {
  static constexpr bool kSameRowForAllNodes = Tiled;
  Formula formula;

  HK_FN auto row(const Edge& edge, int head) const {
    const T* values = Tiled ? this->value(edge.other, head) : this->value(edge, head);
    const auto weight =
        Tiled ? this->weights[edge.id * this->parts + head] : this->weight(edge, head);
    return formula(edge.own, head * this->width, values, weight);
  }
  uintptr_t alignment() const {
    return WeightedValues<T>::alignment() | formula.alignment(this->width);
  }
};

template <class T, class Formula, class Reduction, class Out>
void reduce_rows(const Device& device, const Weighted& args, Side side, Formula formula,
                 Reduction reduction, Out* out) {
  const auto reduce = [&](auto tiled) {
    const WeightedRows<T, Formula, tiled.value> term{WeightedValues<T>::of(args), formula};
    reduce_at_nodes(device, args.edges, side, term, reduction, out);
  };
  if constexpr (std::is_same_v<Formula, Product<T>>) {
    if (args.weights && !args.values_per_edge) return reduce(std::true_type{});
  }
  reduce(std::false_type{});
}

}  // namespace hk::cuda
