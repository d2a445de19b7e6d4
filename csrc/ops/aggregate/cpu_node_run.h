// One thread reduces the rows at a run of nodes, with lanes across the channels. A pass over the
// run holds a block of each node's totals in registers, and prefetches past the end of the node.
// Bound by reading the rows, from the last-level cache or from memory. Narrow rows are bound by the
// instructions of an edge, which is why this is no term of core/graph/loops.h.
#pragma once

#include "core/graph/loops.h"
#include "ops/aggregate/values.h"

namespace hk::HK_TARGET {

// How far ahead rows are prefetched.
constexpr int kLinesAhead = 128, kMostEdgesAhead = 32;

template <class X>
HK_FN const X* moved(const X* data, int64_t bytes) {
  return reinterpret_cast<const X*>(reinterpret_cast<const char*>(data) + bytes);
}

// Where the rows, or the weights, of one node's edges lie.
template <class X>
struct Gather {
  const X* data;
  const int32_t* indices;
  int64_t bytes;      // from one index to the next
  int64_t node_step;  // moves `data` from one node to the next

  HK_FN const X* from(const X* base, int64_t k) const { return moved(base, indices[k] * bytes); }
};

// Consecutive nodes, none of them a hub. `offsets` cuts the gathers' indices into their edges.
template <class T, class Formula, class Reduction, class Out>
struct NodeRun {
  using S = Compute<T>;
  // Other formulas get blocks of fewer sizes, to keep the library small.
  static constexpr bool kTuned = std::is_same_v<Formula, Product<T>>;
  static constexpr int kMostPacks = kTuned ? kRegisters / 2 : kRegisters / 4;

  int64_t first_node;
  const int32_t *offsets, *last_offset;
  int64_t following;  // how many indices there are past the last node's
  Gather<T> rows;
  Gather<S> weights;
  int heads;
  int64_t width, row_width;  // of a head, and of all
  bool prefetches_rows;
  bool weights_in_order;  // so that their indices need not be read
  Formula formula;
  Reduction reduction;
  Out* out;
  S* partial;  // if not null, the one node is a piece of a hub, whose raw totals go here

  void reduce() const {
    constexpr int kPart = kLanes<Part<S>>, kPack = kLanes<Pack<S>>;
    if (width < kPart) return reduce_by_blocks<kTuned ? kPart - 1 : 1, S>();
    if (width < kPack) return reduce_by_blocks<kPack / kPart, Part<S>>();
    reduce_by_blocks<kMostPacks, Pack<S>>();
  }

 private:
  static constexpr int next_smaller(int count) {
    return !kTuned ? count / 2 : count > 8 ? count - 4 : count > 4 ? count - 2 : count - 1;
  }

  template <int Count, class V>
  void reduce_by_blocks() const {
    for (int64_t first = 0; first < width; first += Count * kLanes<V>)
      reduce_smallest_block<Count, V>(first);
  }

  // With the smallest block of at most Count vectors that reaches the end of a head, if one does.
  template <int Count, class V>
  HK_FN void reduce_smallest_block(int64_t first) const {
    if constexpr (Count > 1) {
      if (first + next_smaller(Count) * kLanes<V> >= width)
        return reduce_smallest_block<next_smaller(Count), V>(first);
    }
    constexpr int kHeads = !kTuned || kIsScalar<V> ? 1 : Count <= 2 ? 4 : Count == 4 ? 2 : 1;
    int head = 0;
    for (; head + kHeads <= heads; head += kHeads) reduce_block<kHeads, Count, V>(head, first);
    for (; head < heads; ++head) reduce_block<1, Count, V>(head, first);
  }

  template <int Heads, int Count, class V>
  HK_FN void reduce_block(int head, int64_t first) const {
    if constexpr (kTuned && !kIsScalar<V>) {
      if (weights_in_order) return pass<true, Heads, Count, V>(head, first);
    }
    pass<false, Heads, Count, V>(head, first);
  }

  // Count vectors from channel `first` on, in each of Heads heads. The last ones may overlap.
  // The end of a node is mostly mispredicted, and each step after it then adds to the time. So what
  // the next node needs must stay in registers, and there are none to spare.
  template <bool InOrder, int Heads, int Count, class V>
  __attribute__((noinline)) void pass(int head, int64_t first) const {
    constexpr int kVectors = Heads * Count;
    constexpr int kLineVectors = kLineBytes / (kLanes<V> * sizeof(T));
    constexpr int64_t kAhead = clamp(kLinesAhead * kLineVectors / kVectors, 4, kMostEdgesAhead);
    first = lesser(first, width - kLanes<V>);
    int64_t columns[kVectors];
    HK_UNROLL
    for (int index = 0; index < kVectors; ++index) {
      const int v = index % Count;
      const bool may_overlap = v && v >= next_smaller(Count);
      columns[index] =
          index / Count * width +
          (may_overlap ? lesser<int64_t>(v * kLanes<V>, width - kLanes<V> - first) : v * kLanes<V>);
    }
    first += head * width;
    const int64_t ahead = lesser(kAhead, following);
    const int32_t* offset = offsets;
    int64_t k = *offset;
    const T* row_base = rows.data + first;
    const S* weight_base =
        (InOrder && k < *last_offset ? weights.from(weights.data, k) : weights.data) + head;
    Out* target = out + first;
    do {
      const int64_t end = *++offset;
      if (InOrder && prefetches_rows) {
        // Among the gathers, a CPU's own prefetcher falls behind on these.
        __builtin_prefetch(rows.indices + k + 256, 0, 0),
            __builtin_prefetch(rows.indices + k + 272, 0, 0);
        __builtin_prefetch(weight_base + 256, 0, 0), __builtin_prefetch(weight_base + 272, 0, 0);
      }
      V totals[kVectors];
      HK_UNROLL
      for (V& total : totals) total = Reduction::template identity<V>();
      HK_ROLLED
      for (; k < end; ++k) {
        if (prefetches_rows) {
          HK_UNROLL
          for (int index = 0; index < kVectors; index += kLineVectors)
            __builtin_prefetch(rows.from(row_base, k + ahead) + columns[index]);
        }
        if constexpr (!InOrder) __builtin_prefetch(weights.from(weight_base, k + ahead));
        const S* weight = InOrder ? weight_base : weights.from(weight_base, k);
        const int64_t own = first_node + (offset - offsets - 1);
        HK_UNROLL
        for (int index = 0; index < kVectors; ++index) {
          const auto row = formula(own, first, rows.from(row_base, k), weight[index / Count]);
          totals[index] = Reduction::combine(totals[index], value_of<V>(row, columns[index]));
        }
        if constexpr (InOrder) weight_base = moved(weight_base, weights.bytes);
      }
      if (__builtin_expect(partial != nullptr, false)) {
        HK_UNROLL
        for (int index = 0; index < kVectors; ++index)
          store(partial + first + columns[index], totals[index]);
        return;
      }
      HK_UNROLL
      for (V& total : totals) total = reduction.finish(total, offset[0] - offset[-1]);
      HK_UNROLL
      for (int index = 0; index < kVectors; ++index) store(target + columns[index], totals[index]);
      target += row_width, row_base += rows.node_step, weight_base += weights.node_step;
    } while (offset != last_offset);
  }
};

}  // namespace hk::HK_TARGET
