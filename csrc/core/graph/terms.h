// Graph kernels are two loops (loops.h on the CPU, loops.cuh on CUDA) over small "terms", which
// hold the formulas for both devices. A term's channels come in `parts`: heads, or the segments of
// a concatenation. `term.row(edge, part)` gives one edge's pointers. Its value at channel c is
// row.emit(c, row.fetch<V>(c)), where only emit may store, so that a GPU can batch the loads.
//
// sum_at_nodes(edges, side, term, out): out[node, part, c] = the sum of its edges' values.
//   row.data is the row that the value mainly reads.
//   kSameRowForAllNodes: the value is a factor times a row of `other`, which stays in cache.
//   On CUDA, reduce_at_nodes is the same with any of reductions.h.
// for_each_edge(edges, term) finds every value once.
//   kSumsChannels: it then calls term.finish(edge, part, the sum of the edge's values).
// sum_at_both_ends (both_ends.cuh) is sum_at_nodes for both sides.
//   kEdgesInFlight: how many edges' fetched vectors a thread has registers for.
//
// `term.alignment()` is the bitwise or of its addresses and its row sizes in bytes.
#pragma once

#include "core/graph/hubs.h"
#include "core/graph/reductions.h"

namespace hk::HK_TARGET {

// Set for a term whose aligned input goes elsewhere, so that no kernel is built for it.
template <class Term>
constexpr bool kNeverAligned = false;

template <class... Pointers>
uintptr_t address_bits(Pointers... pointers) {
  return (reinterpret_cast<uintptr_t>(pointers) | ...);
}

template <class T, class... Widths>
uintptr_t width_bits(Widths... widths) {
  return ((widths * sizeof(T)) | ...);
}

template <class T, class... Sources>
uintptr_t row_bits(const Sources&... rows) {
  return address_bits(rows.data...) | width_bits<T>(rows.stride...);
}

template <class T>
struct ScaledRow {
  const T* data;
  Compute<T> factor;
  template <class V>
  HK_FN V fetch(int64_t c) const {
    return load<V>(data + c);
  }
  template <class V>
  HK_FN V emit(int64_t, V value) const {
    return value * factor;
  }
};

// The plain sum of rows of a per-edge tensor, which may be a slice of wider rows.
template <class T>
struct EdgeRows {
  static constexpr bool kSameRowForAllNodes = false;
  static constexpr int parts = 1, kEdgesInFlight = 8;
  Rows values;
  int64_t width;

  struct Row {
    const T* data;
    template <class V>
    HK_FN V fetch(int64_t c) const {
      return load<V>(data + c);
    }
    template <class V>
    HK_FN V emit(int64_t, V value) const {
      return value;
    }
  };
  HK_FN Row row(const Edge& edge, int) const { return {values.row<T>(edge.id)}; }
  uintptr_t alignment() const { return row_bits<T>(values) | width_bits<T>(width); }
};

}  // namespace hk::HK_TARGET
