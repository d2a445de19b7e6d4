// reduce_rows (see values.h) on the CPU: threads take runs of nodes, and pieces of hubs.
#pragma once

#include <numeric>

#include "ops/aggregate/cpu_node_run.h"

namespace hk::HK_TARGET {

// Rows that mostly fit in an L2 cache are read faster with no prefetching.
constexpr int64_t kCachedBytes = 3 << 19;
// Runs are short, so that each pass over one finds in cache what the last has brought.
constexpr int64_t kRunNodes = 64;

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
    const int64_t size = lesser(args.edges.edges_before(side, 1), hubs_.span) + kMostEdgesAhead;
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
        const int64_t before = run.offsets[0], after = run.offsets[run.nodes];
        run.rows.indices -= before, run.weights.indices -= before;
        run.following = edges.count - after;
        run.seems_sorted = before < after && run.weights.is_evenly_spaced(before, after);
      } else {
        run.nodes = lesser(run.nodes, per_graph - node % per_graph);
      }
      run.reduce();
      node += run.nodes;
    }
  }

  // A run of this star alone.
  Run run_from(const Star& star) const {
    static constexpr S kOne = 1;
    const Edges& edges = args_.edges;
    const Rows& values = args_.values;
    const Side other = hubs_.side == Side::receiver ? Side::sender : Side::receiver;
    const int64_t row_count = args_.values_per_edge ? edges.count : edges.nodes(other);
    const int64_t width = args_.heads * args_.head_width;

    Run run{star.node, 1, nullptr, star.degree, hubs_.span};
    run.following = edges.packed ? edges.count - edges.edges_before(hubs_.side, star.node + 1)
                                 : kMostEdgesAhead;
    run.rows =
        args_.values_per_edge ? by_id(star, values.row<T>(0), values.stride) : by_other(star);
    run.weights = args_.weights ? by_id(star, static_cast<const S*>(args_.weights), args_.heads)
                                : Gather<S>{&kOne, run.rows.indices, 0, 0};
    run.heads = args_.heads, run.width = args_.head_width;
    run.prefetches_rows = row_count * width * int64_t{sizeof(T)} > kCachedBytes;
    run.seems_sorted = true;
    run.formula = formula_, run.reduction = reduction_;
    run.out = out_ + star.node * width;
    return run;
  }

  template <class X>
  Gather<X> by_id(const Star& star, const X* data, int64_t stride) const {
    if (args_.edges.packed) return {data, star.ids, stride, 0};
    const int64_t to_next_node = args_.edges.shifted(hubs_.side, {}, 1).id;
    return {data + star.first_id * stride, counting_->as<int32_t>(), star.id_step * stride,
            to_next_node * stride};
  }

  Gather<T> by_other(const Star& star) const {
    const int32_t* indices = args_.edges.packed ? star.others : counting_->as<int32_t>();
    return {args_.values.row<T>(star.first_other), indices, args_.values.stride, 0};
  }

  const Device& device_;
  const Weighted& args_;
  const Hubs hubs_;
  const Formula formula_;
  const Reduction reduction_;
  Out* const out_;
  // Dense: 0, 1, 2, ..., which stand for the indices of every node's edges.
  std::optional<Allocation> counting_;
};

template <class T, class Formula, class Reduction, class Out>
void reduce_rows(const Device& device, const Weighted& args, Side side, Formula formula,
                 Reduction reduction, Out* out) {
  RowReducer<T, Formula, Reduction, Out>(device, args, side, formula, reduction, out).run();
}

}  // namespace hk::HK_TARGET
