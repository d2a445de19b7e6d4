#include "core/graph/shapes.h"

namespace hk {
namespace {

const int32_t* indices(const OptionalTensor& tensor, int dimensions, const Tensor& operand,
                       const char* name) {
  HK_CHECK(
      tensor && tensor->dim() == dimensions && tensor->size(0) > 0 &&
          tensor->scalar_type() == ScalarType::Int && tensor->is_contiguous(),
      "graph: expected a Graph made by Graph.complete, Graph.bipartite or Graph.from_edge_index");
  check_same_device(*tensor, "graph", operand, name);
  return static_cast<const int32_t*>(tensor->data_ptr());
}

std::optional<int64_t> row_spacing(const Tensor& tensor) {
  const auto sizes = tensor.sizes(), strides = tensor.strides();
  if (sizes.empty() || (sizes.back() > 1 && strides.back() != 1)) return std::nullopt;
  int64_t spacing = sizes.back(), rows = 1;
  for (size_t axis = sizes.size() - 1; axis-- > 0; rows *= sizes[axis]) {
    if (sizes[axis] == 1) continue;
    if (rows == 1) spacing = strides[axis];
    if (strides[axis] != rows * spacing) return std::nullopt;
  }
  return spacing;
}

}  // namespace

RowTensor::RowTensor(const Device& device, const Tensor& given) : tensor(given) {
  const std::optional<int64_t> spacing = row_spacing(given);
  if (!spacing) tensor = contiguous(device, given);
  data = tensor.data_ptr();
  stride = spacing ? *spacing : (tensor.dim() ? tensor.sizes().back() : 0);
}

GraphShapes GraphShapes::dense(int64_t graphs, int64_t rows, int64_t columns) {
  const Edges edges{graphs * rows * columns, graphs * rows, graphs * columns, rows, columns};
  return {edges, {graphs, rows}, {graphs, columns}, {graphs, rows, columns}};
}

GraphShapes GraphShapes::packed(HK_GRAPH_PARAMETERS, const Tensor& operand, const char* name) {
  Edges edges{};
  edges.packed = true;
  edges.table = indices(table, 2, operand, name);
  edges.receiver_offsets = indices(receiver_offsets, 1, operand, name);
  edges.sender_offsets = indices(sender_offsets, 1, operand, name);
  edges.count = table->size(1);
  edges.receivers = receiver_offsets->size(0) - 1;
  edges.senders = sender_offsets->size(0) - 1;
  check_shape(*table, "graph", {Edges::kTableRows, edges.count});
  return {edges, {edges.receivers}, {edges.senders}, {edges.count}};
}

GraphShapes GraphShapes::of_nodes(HK_GRAPH_PARAMETERS, const Tensor& receivers,
                                  const char* receivers_name, const Tensor& senders) {
  if (table) return packed(HK_GRAPH, receivers, receivers_name);
  HK_CHECK(receivers.dim() == 3, receivers_name,
           ": expected shape [graphs, nodes, channels] without a graph, got ", describe(receivers));
  HK_CHECK(senders.dim() == 3,
           "senders: expected shape [graphs, nodes, channels] without a graph, got ",
           describe(senders));
  return dense(receivers.size(0), receivers.size(1), senders.size(1));
}

GraphShapes GraphShapes::of_weights(HK_GRAPH_PARAMETERS, const Tensor& weights, const char* name) {
  if (table) return packed(HK_GRAPH, weights, name);
  HK_CHECK(weights.dim() == 3 || weights.dim() == 4, name,
           ": expected shape [graphs, receivers, senders], or with a trailing head dimension, "
           "without a graph, got ",
           describe(weights));
  return dense(weights.size(0), weights.size(1), weights.size(2));
}

int64_t channels_of(const Tensor& tensor, const char* name, const Shape& leading) {
  const auto sizes = tensor.sizes();
  if (sizes.size() != leading.size() + 1 ||
      !std::equal(leading.begin(), leading.end(), sizes.begin())) {
    std::string expected = describe(leading);
    expected.insert(expected.size() - 1, ", channels");
    throw std::invalid_argument(
        message(name, ": expected shape ", expected, ", got ", describe(tensor)));
  }
  return sizes.back();
}

int heads_of(const Tensor& weights, const char* name, const Shape& edges) {
  if (weights.dim() <= static_cast<int64_t>(edges.size())) {
    check_shape(weights, name, edges);
    return 1;
  }
  const int64_t heads = channels_of(weights, name, edges);
  HK_CHECK(heads > 0 && heads <= INT_MAX, name, ": expected 1 to ", INT_MAX, " heads, got ", heads);
  return heads;
}

}  // namespace hk
