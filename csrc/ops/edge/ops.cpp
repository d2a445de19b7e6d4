#include "core/graph/shapes.h"
#include "ops/edge/args.h"

namespace hk {
namespace {

using OptionalString = std::optional<std::string>;

bool is_relu(const OptionalString& activation) {
  HK_CHECK(!activation || *activation == "relu", "activation: expected None or 'relu', got '",
           *activation, "'");
  return activation.has_value();
}

// The checked arguments of edge_concat and edge_sum.
struct Operands {
  const GraphShapes shapes;
  const DeviceScope device;
  const RowTensor receivers, senders;
  std::optional<RowTensor> features;
  EdgeOperands args;

  Operands(const Tensor& raw_receivers, const Tensor& raw_senders,
           const OptionalTensor& raw_features, HK_GRAPH_PARAMETERS)
      : shapes(GraphShapes::of_nodes(HK_GRAPH, raw_receivers, "receivers", raw_senders)),
        device(raw_receivers),
        receivers(device, raw_receivers),
        senders(alike(raw_senders, "senders")),
        args{shapes.edges,
             floating_dtype(raw_receivers, "receivers"),
             receivers,
             senders,
             {},
             channels_of(raw_receivers, "receivers", shapes.receiver),
             channels_of(raw_senders, "senders", shapes.sender),
             0} {
    if (!raw_features) return;
    args.feature_width = channels_of(*raw_features, "edges", shapes.edge);
    args.features = features.emplace(alike(*raw_features, "edges"));
  }

  RowTensor alike(const Tensor& tensor, const char* name) const {
    check_alike(tensor, name, receivers.tensor, "receivers");
    return {device, tensor};
  }

  void check_equal_widths() const {
    const Shape width{args.receiver_width};
    check_shape(senders.tensor, "senders", joined(shapes.sender, width));
    if (features) check_shape(features->tensor, "edges", joined(shapes.edge, width));
  }

  Tensor new_rows(const Shape& leading, int64_t width) const {
    return empty(device, joined(leading, {width}), scalar_type(args.dtype));
  }

  Tensor new_node_rows(Side side) const {
    return side == Side::receiver ? new_rows(shapes.receiver, args.receiver_width)
                                  : new_rows(shapes.sender, args.sender_width);
  }

  Tensor sum_rows(const Rows& rows, Side side, int64_t first) const {
    Tensor output = new_node_rows(side);
    dispatch(device, SumEdgeRows{args.edges, args.dtype, side, rows, first, output.sizes().back(),
                                 output.data_ptr()});
    return output;
  }
};

Tensor edge_concat(const Tensor& receivers, const Tensor& senders, const OptionalTensor& edges,
                   HK_GRAPH_PARAMETERS) {
  const Operands in(receivers, senders, edges, HK_GRAPH);
  Tensor output = in.new_rows(
      in.shapes.edge, in.args.receiver_width + in.args.sender_width + in.args.feature_width);
  dispatch(in.device, EdgeConcat{in.args, output.data_ptr()});
  return output;
}

// The gradient of `edges` is a slice of `grad`, which the caller takes as a view.
std::tuple<Tensor, Tensor> edge_concat_backward(const Tensor& raw_grad, const Tensor& receivers,
                                                const Tensor& senders, HK_GRAPH_PARAMETERS) {
  const Operands in(receivers, senders, std::nullopt, HK_GRAPH);
  const int64_t nodes_width = in.args.receiver_width + in.args.sender_width;
  HK_CHECK(channels_of(raw_grad, "grad", in.shapes.edge) >= nodes_width, "grad: expected at least ",
           nodes_width, " channels, got ", describe(raw_grad));
  const RowTensor grad = in.alike(raw_grad, "grad");
  return {in.sum_rows(grad, Side::receiver, 0),
          in.sum_rows(grad, Side::sender, in.args.receiver_width)};
}

Tensor edge_sum(const Tensor& receivers, const Tensor& senders, const OptionalTensor& edges,
                HK_GRAPH_PARAMETERS, const OptionalString& activation) {
  const Operands in(receivers, senders, edges, HK_GRAPH);
  in.check_equal_widths();
  const bool relu = is_relu(activation);
  Tensor output = in.new_rows(in.shapes.edge, in.args.receiver_width);
  dispatch(in.device, EdgeSum{in.args, relu, output.data_ptr()});
  return output;
}

// The third result has elements only with both an activation and `edges`. Without an activation,
// the gradient of `edges` is `grad` itself.
std::tuple<Tensor, Tensor, Tensor> edge_sum_backward(const Tensor& raw_grad,
                                                     const Tensor& receivers, const Tensor& senders,
                                                     const OptionalTensor& edges,
                                                     HK_GRAPH_PARAMETERS,
                                                     const OptionalString& activation) {
  const Operands in(receivers, senders, edges, HK_GRAPH);
  in.check_equal_widths();
  check_shape(raw_grad, "grad", joined(in.shapes.edge, {in.args.receiver_width}));
  const RowTensor grad = in.alike(raw_grad, "grad");
  const bool relu = is_relu(activation);
  const bool gated = relu && edges;
  const Tensor by_receivers = in.new_node_rows(Side::receiver),
               by_senders = in.new_node_rows(Side::sender),
               by_edges =
                   gated ? in.new_rows(in.shapes.edge, in.args.receiver_width) : in.new_rows({}, 0);
  dispatch(in.device, EdgeSumGrad{in.args, relu, grad, by_receivers.data_ptr(),
                                  by_senders.data_ptr(), gated ? by_edges.data_ptr() : nullptr});
  return {by_receivers, by_senders, by_edges};
}

void implement(Library& m) {
  m.impl("edge_concat", TORCH_BOX(&edge_concat));
  m.impl("edge_concat_backward", TORCH_BOX(&edge_concat_backward));
  m.impl("edge_sum", TORCH_BOX(&edge_sum));
  m.impl("edge_sum_backward", TORCH_BOX(&edge_sum_backward));
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def("edge_concat(Tensor receivers, Tensor senders, Tensor? edges, " HK_GRAPH_SCHEMA
        ") -> Tensor");
  m.def("edge_concat_backward(Tensor grad, Tensor receivers, Tensor senders, " HK_GRAPH_SCHEMA
        ") -> (Tensor, Tensor)");
  m.def("edge_sum(Tensor receivers, Tensor senders, Tensor? edges, " HK_GRAPH_SCHEMA
        ", str? activation) -> Tensor");
  m.def(
      "edge_sum_backward(Tensor grad, Tensor receivers, Tensor senders, Tensor? "
      "edges, " HK_GRAPH_SCHEMA ", str? activation) -> (Tensor, Tensor, Tensor)");
}

HK_IMPLEMENT(implement)

}  // namespace hk
