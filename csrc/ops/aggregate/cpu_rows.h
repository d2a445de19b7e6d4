// Sums, or takes the largest of, the weighted rows at each node. Threads take runs of nodes, and
// lanes take channels. One pass over a run holds a block of each node's totals in registers, and
// prefetches past the end of the node. Bound by reading the rows, from the last-level cache or from
// memory; for narrow ones, by the instructions of an edge, which is why this is no term of loops.h.
#pragma once

#include <numeric>

#include "core/graph/loops.h"
#include "ops/aggregate/args.h"

namespace hk::HK_TARGET {

// How far to prefetch, and from what size on the rows are too many for the L2 cache.
constexpr int kLinesAhead = 128, kMostEdgesAhead = 32;
constexpr int64_t kCachedRowBytes = 3 << 19;
// Runs are short, so that each pass over one finds in cache what the last has brought.
constexpr int64_t kRunNodes = 64;

// Where the rows, or the weights, of one node's edges lie.
template <class X>
struct Gather {
  const X* data;
  const int32_t* indices;
  int64_t stride;
  int64_t node_step;  // moves `data` from one node to the next

  HK_FN const X* operator[](int64_t k) const { return data + indices[k] * stride; }
};

// Consecutive nodes. A node's edges are a range of places in the gathers' indices.
template <class T, class Reduction, class Out>
struct NodeRun {
  using S = Compute<T>;
  static constexpr bool kSums = !std::is_same_v<Reduction, Largest>;
  static constexpr int kMostPacks = kSums ? kRegisters / 2 : 8;

  int64_t nodes;
  const int32_t* offsets;  // if null, every node's range is from 0 to `degree`
  int64_t degree, hub_degree, index_count;
  Gather<T> rows;
  Gather<S> weights;
  int heads;
  int64_t width;  // of a head
  bool prefetches;
  Reduction reduction;
  Out* out;
  S* partial;  // if not null, the one node is a piece of a hub, whose raw totals go here

  void reduce() const {
    constexpr int kPart = kLanes<Part<S>>, kPack = kLanes<Pack<S>>;
    if (width < kPart) return reduce_by_blocks<kSums ? kPart - 1 : 1, S>();
    if (width < kPack) return reduce_by_blocks<kPack / kPart, Part<S>>();
    reduce_by_blocks<kMostPacks, Pack<S>>();
  }

 private:
  // Blocks come in few sizes, to keep the library small.
  static constexpr int next_smaller(int count) {
    return !kSums ? count / 2 : count > 8 ? count - 4 : count > 4 ? count - 2 : count - 1;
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
    constexpr int kHeads = !kSums || kIsScalar<V> ? 1 : Count <= 2 ? 4 : Count == 4 ? 2 : 1;
    int head = 0;
    for (; head + kHeads <= heads; head += kHeads) reduce_block<kHeads, Count, V>(head, first);
    for (; head < heads; ++head) reduce_block<1, Count, V>(head, first);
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
    Gather<T> rows = this->rows;
    Gather<S> weights = this->weights;
    rows.data += first, weights.data += head;
    for (int64_t node = 0; node < nodes;
         ++node, rows.data += rows.node_step, weights.data += weights.node_step) {
      const int64_t begin = offsets ? offsets[node] : 0, end = offsets ? offsets[node + 1] : degree;
      if (end - begin > hub_degree) continue;
      V totals[kVectors];
      HK_UNROLL
      for (V& total : totals) total = Reduction::template identity<V>();
      const int64_t ahead = lesser(kAhead, index_count - end);
      const bool prefetches = this->prefetches;
      HK_ROLLED
      for (int64_t k = begin; k < end; ++k) {
        if (prefetches) {
          HK_UNROLL
          for (int index = 0; index < kVectors; index += kLineVectors)
            __builtin_prefetch(rows[k + ahead] + columns[index]);
        }
        const T* row = rows[k];
        const S* weight = weights[k];
        HK_UNROLL
        for (int index = 0; index < kVectors; ++index) {
          const V value = load<V>(row + columns[index]) * reduction.factor(weight[index / Count]);
          totals[index] = Reduction::combine(totals[index], value);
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
      Out* const target = out + node * heads * width + first;
      HK_UNROLL
      for (int index = 0; index < kVectors; ++index) store(target + columns[index], totals[index]);
    }
  }
};

// Cuts one side of a graph into runs of nodes.
template <class T, class Reduction, class Out>
class RowReducer {
  using S = Compute<T>;

 public:
  RowReducer(const Device& device, const Weighted& args, Side side, Reduction reduction, Out* out)
      : device_(device),
        args_(args),
        hubs_(hubs_of(args.edges, side)),
        reduction_(reduction),
        out_(out) {
    if (args.edges.packed) return;
    counting_size_ = lesser(args.edges.edges_before(side, 1), hubs_.span) + kMostEdgesAhead;
    int32_t* const counting =
        counting_.emplace(device, counting_size_ * sizeof(int32_t)).as<int32_t>();
    std::iota(counting, counting + counting_size_, 0);
  }

  void run() const {
    const int64_t width = args_.heads * args_.head_width;
    if (width == 0) return;
    const PieceScratch<S> partial(device_, hubs_, width);
    parallel_for_node_runs(
        hubs_, width, [&](int64_t first, int64_t last) { reduce_nodes(first, last); },
        [&](const Star& star, int64_t piece) {
          auto run = run_from(star);
          run.partial = partial.data() + piece * width;
          run.reduce();
        });
    combine_pieces(hubs_, reduction_, partial.data(), width, out_);
  }

 private:
  void reduce_nodes(int64_t node, int64_t last) const {
    const Edges& edges = args_.edges;
    const int64_t per_graph = edges.nodes_per_graph(hubs_.side);
    while (node < last) {
      auto run = run_from(edges.star(hubs_.side, node));
      run.nodes = lesser<int64_t>(last - node, kRunNodes);
      if (edges.packed) {
        run.offsets =
            (hubs_.side == Side::receiver ? edges.receiver_offsets : edges.sender_offsets) + node;
        const int64_t before = *run.offsets;
        run.rows.indices -= before, run.weights.indices -= before, run.index_count += before;
      } else {
        run.nodes = lesser(run.nodes, per_graph - node % per_graph);
      }
      run.reduce();
      node += run.nodes;
    }
  }

  // A run of this star alone.
  NodeRun<T, Reduction, Out> run_from(const Star& star) const {
    static constexpr S kOne = 1;
    const Edges& edges = args_.edges;
    const int32_t* const counting = counting_ ? counting_->as<int32_t>() : nullptr;
    const int64_t next_id = edges.packed ? 0 : edges.shifted(hubs_.side, {}, 1).id;
    const auto by_id = [&](auto* data, int64_t stride) -> Gather<std::decay_t<decltype(*data)>> {
      if (edges.packed) return {data, star.ids, stride, 0};
      return {data + star.first_id * stride, counting, star.id_step * stride, next_id * stride};
    };
    const Rows& values = args_.values;
    const Gather<T> by_other{values.row<T>(star.first_other), edges.packed ? star.others : counting,
                             values.stride, 0};
    const S* const weights = static_cast<const S*>(args_.weights);
    const Gather<T> rows =
        args_.values_per_edge ? by_id(values.row<T>(0), values.stride) : by_other;
    const int64_t index_count =
        edges.packed ? star.degree + edges.count - edges.edges_before(hubs_.side, star.node + 1)
                     : counting_size_;
    const Side other = hubs_.side == Side::receiver ? Side::sender : Side::receiver;
    const int64_t row_count = args_.values_per_edge ? edges.count : edges.nodes(other);
    const int64_t width = args_.heads * args_.head_width;
    return {1,
            nullptr,
            star.degree,
            hubs_.span,
            index_count,
            rows,
            weights ? by_id(weights, args_.heads) : Gather<S>{&kOne, rows.indices, 0, 0},
            args_.heads,
            args_.head_width,
            row_count * width * int64_t{sizeof(T)} > kCachedRowBytes,
            reduction_,
            out_ + star.node * width};
  }

  const Device& device_;
  const Weighted& args_;
  const Hubs hubs_;
  const Reduction reduction_;
  Out* const out_;
  // Dense: 0, 1, 2, ..., which stand for the indices of every node's edges.
  std::optional<Allocation> counting_;
  int64_t counting_size_ = 0;
};

template <class T, class Reduction, class Out>
void reduce_rows(const Device& device, const Weighted& args, Side side, Reduction reduction,
                 Out* out) {
  RowReducer<T, Reduction, Out>(device, args, side, reduction, out).run();
}

}  // namespace hk::HK_TARGET
