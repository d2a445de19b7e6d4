#pragma once

#include "core/graph/terms.h"
#include "ops/aggregate/args.h"

namespace hk::HK_TARGET {

// What the terms of this op share. Their parts are the heads.
template <class T>
struct WeightedValues {
  using S = Compute<T>;
  const S* weights;
  Rows values;
  int64_t per_edge;  // all bits set, or none: a choice of index would cost nvcc ten registers
  int parts;
  int64_t width;

  static WeightedValues of(const Weighted& args) {
    return {static_cast<const S*>(args.weights), args.values, -int64_t{args.values_per_edge},
            args.heads, args.head_width};
  }
  HK_FN S weight(const Edge& edge, int head) const {
    return weights ? weights[edge.id * parts + head] : 1;
  }
  HK_FN const T* value(int64_t index, int head) const {
    return values.row<T>(index) + head * width;
  }
  HK_FN const T* value(const Edge& edge, int head) const {
    return value((edge.id & per_edge) | (edge.other & ~per_edge), head);
  }
  // Of a head in a contiguous tensor with a row for each node or edge.
  HK_FN int64_t place(int64_t index, int head) const { return (index * parts + head) * width; }
  int64_t widest() const { return width; }
  uintptr_t alignment() const { return row_bits<T>(values) | width_bits<T>(width); }
};

// reduce_rows<T>(device, args, side, formula, reduction, out), of cpu_rows.h and rows.cuh, reduces
// at each node what formula(node, first, values, weight) gives for its edges: a row as in terms.h,
// from channel `first` on, where `values` are the edge's and have type T. This is the plain
// formula.
template <class T>
struct Product {
  HK_FN ScaledRow<T> operator()(int64_t, int64_t, const T* values, Compute<T> weight) const {
    return {values, weight};
  }
  uintptr_t alignment(int64_t /* head_width */) const { return 0; }
};

}  // namespace hk::HK_TARGET
