// The kernels before and after torch's radix sort. A thread takes one edge, and afterwards one node
// too. Launches bound them.
#undef NDEBUG  // the check of the indices is an assertion, as in torch's own indexing
#include <cassert>

#include "core/common/launch.cuh"
#include "core/graph/sort.h"

namespace hk::cuda {
namespace {

__global__ void copy_ends(CopyEnds args) {
  const int64_t id = global_thread();
  if (id >= args.count) return;
  HK_UNROLL
  for (int side = 0; side < 2; ++side) {
    const int64_t node = args.given_end(side, id);
    assert(args.has_node(side, node) && "edge_index: expected nodes from 0 to num_nodes - 1");
    args.ends(side)[id] = node;
  }
}

__device__ int64_t count_below(const int32_t* sorted, int64_t count, int64_t value) {
  int64_t low = 0;
  while (low < count) {
    const int64_t middle = (low + count) / 2;
    sorted[middle] < value ? low = middle + 1 : count = middle;
  }
  return low;
}

__global__ void finish_table(FinishTable args) {
  const int64_t index = global_thread();
  HK_UNROLL
  for (int side = 0; side < 2; ++side) {
    if (index < args.count) {
      const int64_t id = args.orders[side][index];
      args.sorted_ids(side)[index] = id;
      args.sorted_others(side)[index] = args.ends(1 - side)[id];
    }
    if (index <= args.nodes[side])
      args.offsets[side][index] = count_below(args.sorted_ends[side], args.count, index);
  }
}

}  // namespace

void run(const Device& device, const CopyEnds& args) {
  launch(device, copy_ends, grid_covering(args.count), args);
}

void run(const Device& device, const FinishTable& args) {
  const int64_t threads = greater(args.count, greater(args.nodes[0], args.nodes[1]) + 1);
  launch(device, finish_table, grid_covering(threads), args);
}

}  // namespace hk::cuda
