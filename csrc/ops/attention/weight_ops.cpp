// Attention's steps as ops of their own. They are the kernels behind a weighted sum's derivatives.
#include "core/graph/shapes.h"
#include "ops/aggregate/args.h"

namespace hk {
namespace {

using OptionalHeads = std::optional<int64_t>;

struct DotOperands {
  const GraphShapes shapes;
  const DeviceScope device;
  const RowTensor receivers, senders;
  Shape scores_shape;
  Weighted of_senders;  // with no weights yet

  DotOperands(const Tensor& raw_receivers, const Tensor& raw_senders, HK_GRAPH_PARAMETERS,
              OptionalHeads given_heads)
      : shapes(GraphShapes::of_nodes(HK_GRAPH, raw_receivers, "receivers", raw_senders)),
        device(raw_receivers),
        receivers(device, raw_receivers),
        senders(device, raw_senders) {
    const DType dtype = floating_dtype(raw_receivers, "receivers");
    const int64_t width = channels_of(raw_receivers, "receivers", shapes.receiver),
                  heads = given_heads.value_or(1);
    check_alike(raw_senders, "senders", raw_receivers, "receivers");
    check_shape(raw_senders, "senders", joined(shapes.sender, {width}));
    HK_CHECK(heads > 0 && heads <= INT_MAX && width % heads == 0,
             "heads: expected a divisor of the ", width, " channels, got ", heads);
    scores_shape = given_heads ? joined(shapes.edge, {heads}) : shapes.edge;
    of_senders = {shapes.edges, dtype, static_cast<int>(heads), width / heads, nullptr,
                  senders,      false};
  }

  ScalarType compute_type() const { return scalar_type(compute_dtype(of_senders.dtype)); }
};

Tensor edge_dot(const Tensor& receivers, const Tensor& senders, HK_GRAPH_PARAMETERS,
                OptionalHeads heads) {
  const DotOperands in(receivers, senders, HK_GRAPH, heads);
  const Tensor scores = empty(in.device, in.scores_shape, in.compute_type());
  dispatch(in.device, WeightedSumGrad{in.of_senders, in.receivers, scores.data_ptr(), nullptr});
  return contiguous(in.device, scores, receivers.scalar_type());
}

// A gradient that is not wanted comes back with no elements.
std::tuple<Tensor, Tensor> edge_dot_backward(const Tensor& raw_grad, const Tensor& receivers,
                                             const Tensor& senders, HK_GRAPH_PARAMETERS,
                                             OptionalHeads heads, bool want_receivers,
                                             bool want_senders) {
  const DotOperands in(receivers, senders, HK_GRAPH, heads);
  check_alike(raw_grad, "grad", receivers, "receivers");
  check_shape(raw_grad, "grad", in.scores_shape);
  const Tensor grad = contiguous(in.device, raw_grad, in.compute_type());
  const auto sum = [&](bool wanted, Side side, const Tensor& own, const Rows& other) {
    const Tensor output = empty(in.device, wanted ? shape_of(own) : Shape{0}, own.scalar_type());
    WeightedSum args{in.of_senders, side, output.data_ptr()};
    args.weights = grad.data_ptr(), args.values = other;
    if (wanted) dispatch(in.device, args);
    return output;
  };
  return {sum(want_receivers, Side::receiver, receivers, in.senders),
          sum(want_senders, Side::sender, senders, in.receivers)};
}

// The softmax, or with `grad` the gradient of the scores.
Tensor softmax_or_gradient(const OptionalTensor& grad, const Tensor& scores, HK_GRAPH_PARAMETERS) {
  const GraphShapes shapes = GraphShapes::of_weights(HK_GRAPH, scores, "scores");
  const DeviceScope device(scores);
  const DType dtype = floating_dtype(scores, "scores");
  const int heads = heads_of(scores, "scores", shapes.edge);
  const ScalarType type = scalar_type(compute_dtype(dtype));
  const auto normalized = [&](const Tensor& weights, const void* grad_data) {
    const Tensor output = empty(device, shape_of(scores), type);
    dispatch(device, NormalizeWeights{NormalizeWeights::Mode::softmax, shapes.edges, dtype, heads,
                                      weights.data_ptr(), grad_data, output.data_ptr()});
    return output;
  };
  Tensor output = normalized(contiguous(device, scores, type), nullptr);
  if (grad) {
    check_alike(*grad, "grad", scores, "scores");
    check_shape(*grad, "grad", shape_of(scores));
    output = normalized(output, contiguous(device, *grad, type).data_ptr());
  }
  return contiguous(device, output, scores.scalar_type());
}

Tensor edge_softmax(const Tensor& scores, HK_GRAPH_PARAMETERS) {
  return softmax_or_gradient(std::nullopt, scores, HK_GRAPH);
}

Tensor edge_softmax_backward(const Tensor& grad, const Tensor& scores, HK_GRAPH_PARAMETERS) {
  return softmax_or_gradient(grad, scores, HK_GRAPH);
}

void implement(Library& m) {
  m.impl("edge_dot", TORCH_BOX(&edge_dot));
  m.impl("edge_dot_backward", TORCH_BOX(&edge_dot_backward));
  m.impl("edge_softmax", TORCH_BOX(&edge_softmax));
  m.impl("edge_softmax_backward", TORCH_BOX(&edge_softmax_backward));
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def("edge_dot(Tensor receivers, Tensor senders, " HK_GRAPH_SCHEMA ", int? heads) -> Tensor");
  m.def("edge_dot_backward(Tensor grad, Tensor receivers, Tensor senders, " HK_GRAPH_SCHEMA
        ", int? heads, bool want_receivers, bool want_senders) -> (Tensor, Tensor)");
  m.def("edge_softmax(Tensor scores, " HK_GRAPH_SCHEMA ") -> Tensor");
  m.def("edge_softmax_backward(Tensor grad, Tensor scores, " HK_GRAPH_SCHEMA ") -> Tensor");
}

HK_IMPLEMENT(implement)

}  // namespace hk
