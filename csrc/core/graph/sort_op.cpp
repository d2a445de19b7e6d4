// Builds a graph's table (see edges.h): on the CPU by counting, and on CUDA around torch's sort.
#include <atomic>

#include "core/common/tensor.h"
#include "core/graph/edges.h"
#include "core/graph/sort.h"

namespace hk {
namespace {

// A thread takes one side of one run of edges, and has a counter of its own for each node.
class CountingSort {
 public:
  CountingSort(const Device& device, const EdgeTable& args)
      : args_(args),
        most_nodes_(greater(args.nodes[0], args.nodes[1])),
        runs_(clamp<int64_t>(args.count / greater(2 * most_nodes_, kEdgesPerThread), 1,
                             ceil_div(thread_count(), 2))),
        counters_(device, 2 * runs_ * most_nodes_ * sizeof(int32_t)) {}

  void run() const {
    std::atomic<bool> valid = true;
    in_parallel(2 * runs_, [&](int64_t task) {
      if (copy_ends(task % 2, task / 2)) return count(task % 2, task / 2);
      valid = false;
    });
    if (!valid) complain();
    in_parallel(2, [&](int side) { find_starts(side); });
    in_parallel(2 * runs_, [&](int64_t task) { place(task % 2, task / 2); });
    in_parallel(2 * runs_, [&](int64_t task) { gather_others(task % 2, task / 2); });
  }

 private:
  static constexpr int64_t kEdgesPerThread = 1 << 14;

  template <class Body>
  void in_parallel(int64_t tasks, const Body& body) const {
    parallel_for(tasks, args_.count < kEdgesPerThread ? tasks : 1, [&](int64_t task, int64_t end) {
      for (; task < end; ++task) body(task);
    });
  }
  int64_t first_edge(int64_t run) const { return args_.count * run / runs_; }
  int32_t* counters(int side, int64_t run) const {
    return counters_.as<int32_t>() + (side * runs_ + run) * most_nodes_;
  }

  // False if any is no node.
  bool copy_ends(int side, int64_t run) const {
    const int64_t *const given = args_.given_ends[side], last_node = args_.nodes[side] - 1;
    const int64_t last = first_edge(run + 1), last_given = lesser(last, args_.given);
    int32_t* const ends = args_.ends(side);
    uint64_t signs = 0;  // in place of comparisons, which the baseline cannot do in vectors
    int64_t id = first_edge(run);
    for (; id < last_given; ++id) {
      signs |= given[id] | (uint64_t(last_node) - given[id]);
      ends[id] = given[id];
    }
    for (; id < last; ++id) ends[id] = args_.given_end(side, id);
    return signs >> 63 == 0;
  }

  void count(int side, int64_t run) const {
    const int32_t* const ends = args_.ends(side);
    int32_t* const counts = counters(side, run);
    std::fill_n(counts, args_.nodes[side], 0);
    for (int64_t id = first_edge(run), last = first_edge(run + 1); id < last; ++id)
      ++counts[ends[id]];
  }

  void complain() const {
    for (int64_t id = 0; id < args_.count; ++id) {
      for (int side = 0; side < 2; ++side) {
        const int64_t node = args_.given_end(side, id);
        HK_CHECK(args_.has_node(side, node), "edge_index: expected ",
                 side ? "senders" : "receivers", " from 0 to ", args_.nodes[side] - 1, ", got ",
                 node);
      }
    }
  }

  // Turns each counter into the place of its first edge.
  void find_starts(int side) const {
    int32_t start = 0;
    for (int64_t node = 0; node < args_.nodes[side]; ++node) {
      args_.offsets[side][node] = start;
      for (int64_t run = 0; run < runs_; ++run)
        start += std::exchange(counters(side, run)[node], start);
    }
    args_.offsets[side][args_.nodes[side]] = start;
  }

  void place(int side, int64_t run) const {
    const int32_t* own = args_.ends(side);
    int32_t *next = counters(side, run), *ids = args_.sorted_ids(side);
    for (int64_t id = first_edge(run), last = first_edge(run + 1); id < last; ++id)
      ids[next[own[id]]++] = id;
  }

  // In a pass of its own, since scattered reads cost less than scattered writes.
  void gather_others(int side, int64_t run) const {
    const int32_t *ids = args_.sorted_ids(side), *other = args_.ends(1 - side);
    int32_t* others = args_.sorted_others(side);
    for (int64_t place = first_edge(run), last = first_edge(run + 1); place < last; ++place)
      others[place] = other[ids[place]];
  }

  const EdgeTable args_;
  const int64_t most_nodes_, runs_;
  const Allocation counters_;
};

// Gives the sorted values, and in `order` where each came from.
Tensor stable_sort(const Tensor& values, Tensor& order) {
  using torch::stable::detail::from;
  using torch::stable::detail::to;
  StableIValue stack[] = {from(values), from(std::optional(true)), from(int64_t{0}), from(false)};
  TORCH_ERROR_CODE_CHECK(torch_call_dispatcher("aten::sort", "stable", stack, TORCH_ABI_VERSION));
  order = to<Tensor>(stack[1]);
  return to<Tensor>(stack[0]);
}

void sort_on_gpu(const Device& device, const EdgeTable& args, const Tensor& table) {
  cuda::run(device, CopyEnds{args});
  FinishTable finish{args};
  Tensor sorted[2], orders[2];
  for (int side = 0; side < 2; ++side) {
    const Tensor ends = torch::stable::select(table, 0, side);
    sorted[side] = allocating(device, [&] { return stable_sort(ends, orders[side]); });
    finish.sorted_ends[side] = static_cast<const int32_t*>(sorted[side].data_ptr());
    finish.orders[side] = static_cast<const int64_t*>(orders[side].data_ptr());
  }
  cuda::run(device, finish);
}

std::tuple<Tensor, Tensor, Tensor> sort_edges(const Tensor& receivers, const Tensor& senders,
                                              int64_t num_receivers, int64_t num_senders,
                                              bool self_loops) {
  const DeviceScope device(receivers);
  const int64_t given = receivers.numel(), fewest = lesser(num_receivers, num_senders),
                most = greater(num_receivers, num_senders), count = given + self_loops * fewest;
  check_shape(senders, "senders", {given});
  HK_CHECK(fewest >= 0 && most <= INT_MAX, "num_nodes: expected 0 to ", INT_MAX, " nodes, got ",
           fewest < 0 ? fewest : most);
  HK_CHECK(count <= INT_MAX, "edge_index: expected 0 to ", INT_MAX, " edges, got ", count);
  const Tensor ends[] = {contiguous(device, receivers, ScalarType::Long),
                         contiguous(device, senders, ScalarType::Long)};
  const Tensor table = empty(device, {Edges::kTableRows, count}, ScalarType::Int);
  const Tensor offsets[] = {empty(device, {num_receivers + 1}, ScalarType::Int),
                            empty(device, {num_senders + 1}, ScalarType::Int)};
  EdgeTable args{
      {}, given, count, {num_receivers, num_senders}, static_cast<int32_t*>(table.data_ptr())};
  for (int side = 0; side < 2; ++side) {
    args.given_ends[side] = static_cast<const int64_t*>(ends[side].data_ptr());
    args.offsets[side] = static_cast<int32_t*>(offsets[side].data_ptr());
  }
  device.target == Target::cuda ? sort_on_gpu(device, args, table)
                                : CountingSort(device, args).run();
  return {table, offsets[0], offsets[1]};
}

void implement(Library& m) { m.impl("sort_edges", TORCH_BOX(&sort_edges)); }

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def(
      "sort_edges(Tensor receivers, Tensor senders, SymInt num_receivers, SymInt num_senders, "
      "bool self_loops) -> (Tensor, Tensor, Tensor)");
}

HK_IMPLEMENT(implement)

}  // namespace hk
