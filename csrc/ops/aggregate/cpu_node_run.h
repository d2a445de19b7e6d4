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

// Where the rows, or the weights, of one node's edges lie.
template <class X>
struct Gather {
  const X* data;
  const int32_t* indices;
  int64_t stride;
  int64_t node_step;  // moves `data` from one node to the next

  HK_FN const X* operator[](int64_t k) const { return data + indices[k] * stride; }
  // Precondition: the range is not empty. The answer is sure within one node, whose indices rise.
  HK_FN bool is_evenly_spaced(int64_t begin, int64_t end) const {
    return stride == 0 || indices[end - 1] - indices[begin] == end - 1 - begin;
  }
};

// Consecutive nodes. A node's edges are a range of places in the gathers' indices.
template <class T, class Formula, class Reduction, class Out>
struct NodeRun {
  using S = Compute<T>;
  // Other formulas get blocks of fewer sizes, to keep the library small.
  static constexpr bool kTuned = std::is_same_v<Formula, Product<T>>;
  static constexpr int kMostPacks = kTuned ? kRegisters / 2 : kRegisters / 4;

  int64_t first_node, nodes;
  const int32_t* offsets;  // if null, every node's range is from 0 to `degree`
  int64_t degree, hub_degree;
  int64_t following;  // how many indices there are past the last node's
  Gather<T> rows;
  Gather<S> weights;
  int heads;
  int64_t width;  // of a head
  bool prefetches_rows;
  bool seems_sorted;  // whether each node's weights are likely to be evenly spaced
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

  // Among the gathers, a CPU's own prefetcher falls behind on the indices and on sorted weights.
  HK_FN void prefetch_in_order(int64_t place) const {
    for (int64_t ahead = 256; ahead < 288; ahead += 16) {
      __builtin_prefetch(rows.indices + place + ahead, 0, 0);
      __builtin_prefetch(weights.indices + place + ahead, 0, 0);
      __builtin_prefetch(weights.data + (place + ahead) * weights.stride, 0, 0);
    }
  }

  // Count vectors from channel `first` on, in each of Heads heads. The last ones may overlap.
  template <int Heads, int Count, class V>
  __attribute__((noinline)) void reduce_block(int head, int64_t first) const {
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
    const Formula formula = this->formula;  // local copies cannot alias the stores
    Gather<T> rows = this->rows;
    Gather<S> weights = this->weights;
    rows.data += first, weights.data += head;
    const int64_t ahead = lesser(kAhead, following), row_width = heads * width;
    const bool prefetches_rows = this->prefetches_rows;
    Out* target = out + first;
    for (int64_t node = 0; node < nodes; ++node, target += row_width) {
      int64_t begin = 0, end = degree;
      if (__builtin_expect(offsets != nullptr, true)) {
        begin = offsets[node], end = offsets[node + 1];
      } else if (node) {
        rows.data += rows.node_step, weights.data += weights.node_step;
      }
      if (end - begin > hub_degree) continue;
      if (prefetches_rows) prefetch_in_order(end);
      const int64_t own = first_node + node;
      V totals[kVectors];
      HK_UNROLL
      for (V& total : totals) total = Reduction::template identity<V>();
      const auto add = [&](int64_t k, const S* weight) __attribute__((always_inline)) {
        if (prefetches_rows) {
          HK_UNROLL
          for (int index = 0; index < kVectors; index += kLineVectors)
            __builtin_prefetch(rows[k + ahead] + columns[index]);
        }
        const T* values = rows[k];
        HK_UNROLL
        for (int index = 0; index < kVectors; ++index) {
          const auto row = formula(own, first, values, weight[index / Count]);
          totals[index] = Reduction::combine(totals[index], value_of<V>(row, columns[index]));
        }
      };
      if (kTuned && seems_sorted && begin < end && weights.is_evenly_spaced(begin, end)) {
        const S* weight = weights[begin];
        HK_ROLLED
        for (int64_t k = begin; k < end; ++k, weight += weights.stride) add(k, weight);
      } else {
        HK_ROLLED
        for (int64_t k = begin; k < end; ++k) {
          __builtin_prefetch(weights[k + ahead]);
          add(k, weights[k]);
        }
      }
      if (partial) {
        HK_UNROLL
        for (int index = 0; index < kVectors; ++index)
          store(partial + first + columns[index], totals[index]);
        return;
      }
      HK_UNROLL
      for (V& total : totals) total = reduction.finish(total, end - begin);
      HK_UNROLL
      for (int index = 0; index < kVectors; ++index) store(target + columns[index], totals[index]);
    }
  }
};

}  // namespace hk::HK_TARGET
