#include "core/graph/shapes.h"
#include "ops/aggregate/args.h"

namespace hk {
namespace {

using OptionalString = std::optional<std::string>;
using Mode = NormalizeWeights::Mode;

std::optional<Mode> mode_named(const OptionalString& name) {
  if (!name) return std::nullopt;
  HK_CHECK(*name == "mean" || *name == "softmax",
           "normalize: expected None, 'mean' or 'softmax', got '", *name, "'");
  return *name == "mean" ? Mode::mean : Mode::softmax;
}

GraphShapes shapes_of(HK_GRAPH_PARAMETERS, const Tensor& weights) {
  if (table) return GraphShapes::packed(HK_GRAPH, weights, "weights");
  HK_CHECK(weights.dim() == 3 || weights.dim() == 4,
           "weights: expected shape [graphs, receivers, senders], or with a trailing head "
           "dimension, without a graph, got ",
           describe(weights));
  return GraphShapes::dense(weights.size(0), weights.size(1), weights.size(2));
}

// The checked and prepared arguments that the forward and backward passes share.
struct Operands {
  const GraphShapes shapes;
  const std::optional<Mode> mode;
  const DeviceScope device;
  OptionalTensor weights;
  std::optional<RowTensor> values;
  Shape output_shape;
  Weighted args;

  Operands(const Tensor& raw_weights, const Tensor& raw_values, HK_GRAPH_PARAMETERS,
           const OptionalString& normalize, bool per_edge)
      : shapes(shapes_of(HK_GRAPH, raw_weights)), mode(mode_named(normalize)), device(raw_weights) {
    const char* name = per_edge ? "messages" : "senders";
    const DType dtype = floating_dtype(raw_weights, "weights");
    check_alike(raw_values, name, raw_weights, "weights");
    int64_t heads = 1;
    if (raw_weights.dim() > static_cast<int64_t>(shapes.edge.size())) {
      heads = channels_of(raw_weights, "weights", shapes.edge);
    } else {
      check_shape(raw_weights, "weights", shapes.edge);
    }
    const int64_t width = channels_of(raw_values, name, per_edge ? shapes.edge : shapes.sender);
    HK_CHECK(heads > 0 && heads <= INT_MAX && width % heads == 0, name,
             ": expected channels that divide among the weights' ", heads, " heads, got ", width);
    output_shape = joined(shapes.receiver, {width});

    weights = contiguous(device, raw_weights, scalar_type(compute_dtype(dtype)));
    values.emplace(device, raw_values);
    args = {shapes.edges, dtype,   static_cast<int>(heads), width / heads, nullptr,
            *values,      per_edge};
    if (mode) weights = normalized(nullptr);
    args.weights = weights->data_ptr();
  }

  Tensor empty_like(const Tensor& tensor) const {
    return empty(device, shape_of(tensor), tensor.scalar_type());
  }

  // The CPU transposes as it multiplies.
  bool needs_transposed_values() const {
    return device.target == Target::cuda && !args.edges.packed && args.heads == 1 &&
           args.dtype == compute_dtype(args.dtype) &&
           lesser(args.edges.rows, args.edges.columns) >= 32;
  }

  // grad values^T is itself a dense weighted sum, whose tiles beat a dot product per edge.
  void multiply_by_transposed_values(const Tensor& raw_grad, const Tensor& output) const {
    const Tensor grad = contiguous(device, raw_grad);
    const Tensor transposed = contiguous(device, torch::stable::transpose(values->tensor, 1, 2));
    const Edges edges = GraphShapes::dense(grad.size(0), args.edges.rows, args.head_width).edges;
    const Weighted product{edges,
                           args.dtype,
                           1,
                           args.edges.columns,
                           grad.data_ptr(),
                           {transposed.data_ptr(), args.edges.columns},
                           false};
    dispatch(device, WeightedSum{product, Side::receiver, output.data_ptr()});
  }

  Tensor normalized(const void* grad) const {
    Tensor output = empty_like(*weights);
    dispatch(device, NormalizeWeights{*mode, args.edges, args.dtype, args.heads,
                                      weights->data_ptr(), grad, output.data_ptr()});
    return output;
  }
};

template <bool PerEdge>
Tensor forward(const Tensor& weights, const Tensor& values, HK_GRAPH_PARAMETERS,
               const OptionalString& normalize) {
  const Operands in(weights, values, HK_GRAPH, normalize, PerEdge);
  Tensor output = empty(in.device, in.output_shape, values.scalar_type());
  dispatch(in.device, WeightedSum{in.args, Side::receiver, output.data_ptr()});
  return output;
}

// A gradient that is not wanted comes back with no elements.
template <bool PerEdge>
std::tuple<Tensor, Tensor> backward(const Tensor& raw_grad, const Tensor& weights,
                                    const Tensor& values, HK_GRAPH_PARAMETERS,
                                    const OptionalString& normalize, bool want_weights,
                                    bool want_values) {
  const Operands in(weights, values, HK_GRAPH, normalize, PerEdge);
  check_alike(raw_grad, "grad", weights, "weights");
  check_shape(raw_grad, "grad", in.output_shape);
  const RowTensor grad(in.device, raw_grad);
  const auto nothing = [&] { return empty(in.device, {0}, values.scalar_type()); };
  Tensor weights_grad = want_weights ? in.empty_like(*in.weights) : nothing();
  Tensor values_grad = want_values ? in.empty_like(values) : nothing();

  if (want_weights && !PerEdge && in.needs_transposed_values()) {
    in.multiply_by_transposed_values(grad.tensor, weights_grad);
  } else if (want_weights || (want_values && PerEdge)) {
    dispatch(in.device,
             WeightedSumGrad{in.args, grad, want_weights ? weights_grad.data_ptr() : nullptr,
                             want_values && PerEdge ? values_grad.data_ptr() : nullptr});
  }
  if (want_values && !PerEdge) {
    WeightedSum reversed{in.args, Side::sender, values_grad.data_ptr()};
    reversed.values = grad;
    dispatch(in.device, reversed);
  }
  if (want_weights && in.mode) weights_grad = in.normalized(weights_grad.data_ptr());
  return {contiguous(in.device, weights_grad, weights.scalar_type()), values_grad};
}

void implement(Library& m) {
  m.impl("aggregate", TORCH_BOX(&forward<true>));
  m.impl("aggregate_backward", TORCH_BOX(&backward<true>));
  m.impl("propagate", TORCH_BOX(&forward<false>));
  m.impl("propagate_backward", TORCH_BOX(&backward<false>));
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def("aggregate(Tensor weights, Tensor messages, " HK_GRAPH_SCHEMA
        ", str? normalize) -> Tensor");
  m.def("aggregate_backward(Tensor grad, Tensor weights, Tensor messages, " HK_GRAPH_SCHEMA
        ", str? normalize, bool want_weights, bool want_values) -> (Tensor, Tensor)");
  m.def("propagate(Tensor weights, Tensor senders, " HK_GRAPH_SCHEMA ", str? normalize) -> Tensor");
  m.def("propagate_backward(Tensor grad, Tensor weights, Tensor senders, " HK_GRAPH_SCHEMA
        ", str? normalize, bool want_weights, bool want_values) -> (Tensor, Tensor)");
}

HK_IMPLEMENT(implement)

}  // namespace hk
