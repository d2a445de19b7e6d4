#include "core/graph/shapes.h"
#include "ops/aggregate/args.h"
#include "ops/edge/args.h"

#define HK_EDGE_SCHEMA "Tensor receivers, Tensor senders, Tensor? edges, " HK_GRAPH_SCHEMA

namespace hk {
namespace {

using OptionalString = std::optional<std::string>;

using Kind = Activation::Kind;

Activation activation_named(const OptionalString& name, double negative_slope) {
  if (!name) return {Kind::none};
  if (*name == "relu") return {Kind::leaky_relu, 0};
  if (*name == "leaky_relu") return {Kind::leaky_relu, negative_slope};
  HK_CHECK(*name == "silu", "activation: expected None, 'relu', 'leaky_relu' or 'silu', got '",
           *name, "'");
  return {Kind::silu};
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

  // Of the columns from `first` on.
  Tensor sum_rows(const RowTensor& rows, Side side, int64_t first) const {
    Tensor output = new_node_rows(side);
    const Rows columns{rows.row<char>(0) + first * rows.tensor.element_size(), rows.stride};
    dispatch(device, WeightedSum::of_edge_rows(args.edges, args.dtype, side, columns,
                                               output.sizes().back(), output.data_ptr()));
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
                HK_GRAPH_PARAMETERS, const OptionalString& name, double negative_slope) {
  const Operands in(receivers, senders, edges, HK_GRAPH);
  in.check_equal_widths();
  const Activation activation = activation_named(name, negative_slope);
  Tensor output = in.new_rows(in.shapes.edge, in.args.receiver_width);
  dispatch(in.device, EdgeSum{in.args, activation, output.data_ptr()});
  return output;
}

// The checked arguments of the ops that multiply per-edge rows by the activation's derivative.
struct ChainOperands : Operands {
  std::optional<RowTensor> factor;
  EdgeSumGrad chain;

  ChainOperands(const OptionalTensor& raw_factor, const Tensor& receivers, const Tensor& senders,
                const OptionalTensor& edges, HK_GRAPH_PARAMETERS, Activation activation,
                int64_t order)
      : Operands(receivers, senders, edges, HK_GRAPH),
        chain{args, activation, static_cast<int>(order)} {
    check_equal_widths();
    HK_CHECK(order == 1 || (order == 2 && activation.kind == Kind::silu),
             "order: expected 1, or 2 for 'silu', got ", order);
    if (!raw_factor) return;
    check_shape(*raw_factor, "grad", joined(shapes.edge, {args.receiver_width}));
    chain.grad = factor.emplace(alike(*raw_factor, "grad"));
  }

  // The products' sums at the receivers and at the senders, and the products. What is not asked for
  // has no elements.
  std::tuple<Tensor, Tensor, Tensor> run(bool at_nodes, bool at_edges) {
    const Tensor nothing = new_rows({}, 0);
    const bool fused =
        at_nodes && (chain.activation.kind == Kind::none || chain.activation.is_relu());
    const Tensor by_receivers = at_nodes ? new_node_rows(Side::receiver) : new_rows({}, 0),
                 by_senders = at_nodes ? new_node_rows(Side::sender) : new_rows({}, 0),
                 products =
                     at_edges || !fused ? new_rows(shapes.edge, args.receiver_width) : nothing;
    chain.at_nodes = at_nodes;
    chain.receivers_grad = by_receivers.data_ptr(), chain.senders_grad = by_senders.data_ptr();
    chain.features_grad = products.numel() ? products.data_ptr() : nullptr;
    dispatch(device, chain);
    return {by_receivers, by_senders, at_edges ? products : nothing};
  }
};

// `factor` times the activation's derivative of this order.
Tensor edge_sum_derivative(const Tensor& factor, const Tensor& receivers, const Tensor& senders,
                           const OptionalTensor& edges, HK_GRAPH_PARAMETERS,
                           const std::string& name, double negative_slope, int64_t order) {
  ChainOperands in(factor, receivers, senders, edges, HK_GRAPH,
                   activation_named(name, negative_slope), order);
  return std::get<2>(in.run(false, true));
}

// With no activation the gradient of `edges` is `grad` itself, and is not given.
std::tuple<Tensor, Tensor, Tensor> edge_sum_backward(
    const Tensor& grad, const Tensor& receivers, const Tensor& senders, const OptionalTensor& edges,
    HK_GRAPH_PARAMETERS, const OptionalString& name, double negative_slope, int64_t order,
    bool want_edges) {
  ChainOperands in(grad, receivers, senders, edges, HK_GRAPH,
                   activation_named(name, negative_slope), order);
  return in.run(true, want_edges && name);
}

// For SiLU. Without `grad`, the third result is the tangent of edge_sum. With it, the three are
// those of edge_sum_backward while `grad` stays.
std::tuple<Tensor, Tensor, Tensor> edge_silu_tangents(
    const OptionalTensor& grad, const Tensor& receivers, const Tensor& senders,
    const OptionalTensor& edges, HK_GRAPH_PARAMETERS, const Tensor& receivers_tangent,
    const Tensor& senders_tangent, const OptionalTensor& edges_tangent) {
  ChainOperands in(grad, receivers, senders, edges, HK_GRAPH, {Kind::silu}, grad ? 2 : 1);
  check_alike(receivers_tangent, "receivers_tangent", receivers, "receivers");
  check_shape(receivers_tangent, "receivers_tangent", shape_of(receivers));
  check_shape(senders_tangent, "senders_tangent", shape_of(senders));
  const Operands tangents(receivers_tangent, senders_tangent, edges_tangent, HK_GRAPH);
  tangents.check_equal_widths();
  in.chain.tangents = &tangents.args;
  return in.run(grad.has_value(), true);
}

void implement(Library& m) {
  m.impl("edge_concat", TORCH_BOX(&edge_concat));
  m.impl("edge_concat_backward", TORCH_BOX(&edge_concat_backward));
  m.impl("edge_sum", TORCH_BOX(&edge_sum));
  m.impl("edge_sum_derivative", TORCH_BOX(&edge_sum_derivative));
  m.impl("edge_silu_tangents", TORCH_BOX(&edge_silu_tangents));
  m.impl("edge_sum_backward", TORCH_BOX(&edge_sum_backward));
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def("edge_concat(" HK_EDGE_SCHEMA ") -> Tensor");
  m.def("edge_concat_backward(Tensor grad, Tensor receivers, Tensor senders, " HK_GRAPH_SCHEMA
        ") -> (Tensor, Tensor)");
  m.def("edge_sum(" HK_EDGE_SCHEMA ", str? activation, float negative_slope) -> Tensor");
  m.def("edge_sum_derivative(Tensor factor, " HK_EDGE_SCHEMA
        ", str activation, float negative_slope, int order) -> Tensor");
  m.def("edge_sum_backward(Tensor grad, " HK_EDGE_SCHEMA
        ", str? activation, float negative_slope, int order, bool want_edges) -> (Tensor, Tensor, "
        "Tensor)");
  m.def("edge_silu_tangents(Tensor? grad, " HK_EDGE_SCHEMA
        ", Tensor receivers_tangent, Tensor senders_tangent, Tensor? edges_tangent) -> (Tensor, "
        "Tensor, Tensor)");
}

HK_IMPLEMENT(implement)

}  // namespace hk
