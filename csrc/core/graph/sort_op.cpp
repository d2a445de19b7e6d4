// Builds a graph's table (see edges.h) on the CPU by counting, where torch would compare.
#include <numeric>

#include "core/common/tensor.h"
#include "core/graph/edges.h"

namespace hk {
namespace {

// Precondition: the table's first two rows are filled.
void sort_side(int32_t* table, int64_t count, int side, int64_t nodes, int32_t* offsets) {
  const int32_t *own = table + side * count, *other = table + (1 - side) * count;
  int32_t *ids = table + (2 + 2 * side) * count, *others = ids + count;
  std::fill_n(offsets, nodes + 1, 0);
  for (int64_t id = 0; id < count; ++id) ++offsets[own[id]];
  std::partial_sum(offsets, offsets + nodes + 1, offsets);
  // From the back, so that each node's end moves to its start and its edges keep their order.
  for (int64_t id = count; id-- > 0;) ids[--offsets[own[id]]] = id;
  for (int64_t place = 0; place < count; ++place) others[place] = other[ids[place]];
}

std::tuple<Tensor, Tensor, Tensor> sort_edges(const Tensor& receivers, const Tensor& senders,
                                              int64_t num_receivers, int64_t num_senders) {
  const Device device{Target::baseline, aoti_torch_device_type_cpu(), -1, nullptr};
  const int64_t count = receivers.numel(), nodes[] = {num_receivers, num_senders};
  check_shape(senders, "senders", {count});
  HK_CHECK(
      lesser(nodes[0], nodes[1]) >= 0 && greater(count, greater(nodes[0], nodes[1])) <= INT_MAX,
      "graph: expected 0 to ", INT_MAX, " nodes and edges");
  const Tensor table = empty(device, {Edges::kTableRows, count}, ScalarType::Int);
  const Tensor offsets[] = {empty(device, {nodes[0] + 1}, ScalarType::Int),
                            empty(device, {nodes[1] + 1}, ScalarType::Int)};
  int32_t* const rows = static_cast<int32_t*>(table.data_ptr());
  for (int side = 0; side < 2; ++side) {
    const Tensor ends = contiguous(device, side ? senders : receivers, ScalarType::Long);
    const int64_t* const given = static_cast<const int64_t*>(ends.data_ptr());
    for (int64_t id = 0; id < count; ++id) {
      const int64_t node = given[id];
      HK_CHECK(node >= 0 && node < nodes[side], "graph: expected nodes from 0 to ", nodes[side] - 1,
               ", got ", node);
      rows[side * count + id] = node;
    }
  }
  int32_t* const starts[] = {static_cast<int32_t*>(offsets[0].data_ptr()),
                             static_cast<int32_t*>(offsets[1].data_ptr())};
  parallel_for(2, count < 1 << 14 ? 2 : 1, [&](int64_t side, int64_t end) {
    for (; side < end; ++side) sort_side(rows, count, side, nodes[side], starts[side]);
  });
  return {table, offsets[0], offsets[1]};
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def(
      "sort_edges(Tensor receivers, Tensor senders, int num_receivers, int num_senders) -> "
      "(Tensor, Tensor, Tensor)");
}

STABLE_TORCH_LIBRARY_IMPL(hoikernels, CPU, m) { m.impl("sort_edges", TORCH_BOX(&sort_edges)); }

}  // namespace hk
