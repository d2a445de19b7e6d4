// reduce_rows (see values.h) on the CPU: threads take runs of nodes, and pieces of hubs.
#pragma once

#include <numeric>

#include "ops/aggregate/cpu_node_run.h"

namespace hk::HK_TARGET {

// Rows that mostly fit in an L2 cache are read faster with no prefetching.
constexpr int64_t kCachedBytes = 3 << 19;
// Runs are short, so that each pass over one finds in cache what the last has brought.
constexpr int64_t kRunNodes = 128, kDenseRunEdges = 2048;

// Cuts one side of a graph into runs of nodes.
template <class T, class Formula, class Reduction, class Out>
class RowReducer {
  using S = Compute<T>;
  using Run = NodeRun<T, Formula, Reduction, Out>;

 public:
  RowReducer(const Device& device, const Weighted& args, Side side, Formula formula,
             Reduction reduction, Out* out)
      : device_(device),
        args_(args),
        hubs_(hubs_of(args.edges, side)),
        formula_(formula),
        reduction_(reduction),
        out_(out) {
    if (args.edges.packed) return;
    const int64_t degree = lesser(args.edges.edges_before(side, 1), hubs_.span);
    dense_nodes_ =
        clamp<int64_t>(kDenseRunEdges / (degree + 1), 1,
                       lesser(kRunNodes, greater<int64_t>(args.edges.nodes_per_graph(side), 1)));
    for (int node = 0; node <= dense_nodes_; ++node) dense_offsets_[node] = node * degree;
    const int64_t size = dense_nodes_ * degree + kMostEdgesAhead;
    int32_t* const counting = counting_.emplace(device, size * sizeof(int32_t)).as<int32_t>();
    std::iota(counting, counting + size, 0);
  }

  void run() const {
    const int64_t width = args_.heads * args_.head_width;
    if (width == 0) return;
    const PieceScratch<S> partial(device_, hubs_, width);
    parallel_for_node_runs(
        hubs_, width, [&](int64_t first, int64_t last) { reduce_nodes(first, last); },
        [&](const Star& star, int64_t piece) {
          const int32_t offsets[] = {0, static_cast<int32_t>(star.degree)};
          Run run = run_from(star, 1, offsets);
          run.partial = partial.data() + piece * width;
          run.reduce();
        });
    combine_pieces(hubs_, reduction_, partial.data(), width, out_);
  }

 private:
  void reduce_nodes(int64_t node, int64_t last) const {
    const Edges& edges = args_.edges;
    while (node < last) {
      const Star star = edges.star(hubs_.side, node);
      int64_t nodes = lesser(last - node, kRunNodes);
      if (hubs_.is_hub(star)) {
        nodes = 1;
      } else if (edges.packed) {
        const int32_t* offsets =
            (hubs_.side == Side::receiver ? edges.receiver_offsets : edges.sender_offsets) + node;
        nodes = nodes_before_hub(offsets, nodes);
        run_from(star, nodes, offsets).reduce();
      } else {
        const int64_t per_graph = edges.nodes_per_graph(hubs_.side);
        nodes = lesser(lesser(nodes, dense_nodes_), per_graph - node % per_graph);
        run_from(star, nodes, dense_offsets_).reduce();
      }
      node += nodes;
    }
  }

  int64_t nodes_before_hub(const int32_t* offsets, int64_t nodes) const {
    for (int64_t node = 0; offsets[nodes] - offsets[node] > hubs_.span; ++node) {
      if (offsets[node + 1] - offsets[node] > hubs_.span) return node;
    }
    return nodes;
  }

  // They are if the edges came sorted by this side's nodes. A few are not worth the test.
  static bool are_consecutive(const int32_t* ids, int32_t count) {
    using Ids = Mask<Pack<float>>;
    if (count < kLanes<Ids> || ids[count - 1] - ids[0] != count - 1) return false;
    const Ids first = cast_lanes<Ids>(counting_from<Pack<float>>(0)) + ids[0];
    const auto gaps_at = [&](int32_t k) { return load_bytes<Ids>(ids + k) ^ (first + k); };
    Ids gaps = gaps_at(count - kLanes<Ids>);
    for (int32_t k = 0; k < count - kLanes<Ids>; k += kLanes<Ids>) {
      __builtin_prefetch(ids + k + 256, 0, 0);
      gaps |= gaps_at(k);
    }
    return all_lanes(gaps == 0);
  }

  // The run that starts with this star.
  Run run_from(const Star& star, int64_t nodes, const int32_t* offsets) const {
    static constexpr S kOne = 1;
    const Edges& edges = args_.edges;
    const Rows& values = args_.values;
    const Side other = hubs_.side == Side::receiver ? Side::sender : Side::receiver;
    const int64_t row_count = args_.values_per_edge ? edges.count : edges.nodes(other);
    const int64_t width = args_.heads * args_.head_width;
    const int64_t count = offsets[nodes] - offsets[0];

    Run run{star.node, offsets, offsets + nodes};
    run.following = edges.packed ? edges.count - edges.edges_before(hubs_.side, star.node + nodes)
                                 : kMostEdgesAhead;
    run.rows =
        args_.values_per_edge ? by_id(star, values.row<T>(0), values.stride) : by_other(star);
    run.weights = args_.weights ? by_id(star, static_cast<const S*>(args_.weights), args_.heads)
                                : Gather<S>{&kOne, run.rows.indices, 0, 0};
    run.rows.indices -= offsets[0], run.weights.indices -= offsets[0];
    run.heads = args_.heads, run.width = args_.head_width, run.row_width = width;
    run.prefetches_rows = row_count * width * int64_t{sizeof(T)} > kCachedBytes;
    run.weights_in_order =
        Run::kTuned && (!edges.packed || !args_.weights || are_consecutive(star.ids, count));
    run.formula = formula_, run.reduction = reduction_;
    run.out = out_ + star.node * width;
    return run;
  }

  template <class X>
  Gather<X> by_id(const Star& star, const X* data, int64_t stride) const {
    if (args_.edges.packed) return {data, star.ids, stride * int64_t{sizeof(X)}, 0};
    const int64_t to_next_node = args_.edges.shifted(hubs_.side, {}, 1).id;
    return dense(star, data + star.first_id * stride, star.id_step * stride, to_next_node * stride);
  }

  Gather<T> by_other(const Star& star) const {
    const Rows& values = args_.values;
    if (args_.edges.packed)
      return {values.row<T>(0), star.others, values.stride * int64_t{sizeof(T)}, 0};
    return dense(star, values.row<T>(star.first_other), values.stride, 0);
  }

  // The indices count on through the run, which each step to the next node takes back.
  template <class X>
  Gather<X> dense(const Star& star, const X* first, int64_t edge_step, int64_t node_step) const {
    return {first, counting_->as<int32_t>(), edge_step * int64_t{sizeof(X)},
            node_step - star.degree * edge_step};
  }

  const Device& device_;
  const Weighted& args_;
  const Hubs hubs_;
  const Formula formula_;
  const Reduction reduction_;
  Out* const out_;
  // Dense: the most nodes in a run, and the offsets and indices (0, 1, 2, ...) of every run.
  int64_t dense_nodes_ = 0;
  int32_t dense_offsets_[kRunNodes + 1];
  std::optional<Allocation> counting_;
};

template <class T, class Formula, class Reduction, class Out>
void reduce_rows(const Device& device, const Weighted& args, Side side, Formula formula,
                 Reduction reduction, Out* out) {
  RowReducer<T, Formula, Reduction, Out>(device, args, side, formula, reduction, out).run();
}

}  // namespace hk::HK_TARGET
