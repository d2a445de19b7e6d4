#include "core/graph/shapes.h"
#include "ops/aggregate/args.h"

#define HK_WEIGHTED_OPTIONS HK_GRAPH_SCHEMA ", str? normalize"
#define HK_WEIGHTED_WANTS ", bool want_weights, bool want_values) -> (Tensor, Tensor)"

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

Tensor divided(const Tensor& dividend, const Tensor& divisor) {
  StableIValue stack[] = {torch::stable::detail::from(dividend),
                          torch::stable::detail::from(divisor)};
  TORCH_ERROR_CODE_CHECK(torch_call_dispatcher("aten::div", "Tensor", stack, TORCH_ABI_VERSION));
  return torch::stable::detail::to<Tensor>(stack[0]);
}

GraphShapes shapes_of(HK_GRAPH_PARAMETERS, const OptionalTensor& weights, const Tensor& values,
                      const char* name, bool per_edge) {
  if (table) return GraphShapes::packed(HK_GRAPH, values, name);
  if (!weights) {
    HK_CHECK(values.dim() == 3 + per_edge, name, ": expected shape [graphs, ",
             per_edge ? "receivers, " : "", "senders, channels] without a graph, got ",
             describe(values));
    return GraphShapes::dense(values.size(0), values.size(1), values.size(1 + per_edge));
  }
  return GraphShapes::of_weights(HK_GRAPH, *weights, "weights");
}

// The checked and prepared arguments that the forward and backward passes share.
struct Operands {
  const char* const name;  // of the values
  const GraphShapes shapes;
  std::optional<Mode> mode;
  const DeviceScope device;
  const Tensor& given_values;
  std::optional<RowTensor> values;
  OptionalTensor weights;
  ScalarType compute_type;
  Shape output_shape;
  Weighted args;

  Operands(const OptionalTensor& raw_weights, const Tensor& raw_values, HK_GRAPH_PARAMETERS,
           const OptionalString& normalize, bool per_edge, bool reads_values = true)
      : name(per_edge ? "messages" : "senders"),
        shapes(shapes_of(HK_GRAPH, raw_weights, raw_values, name, per_edge)),
        mode(mode_named(normalize)),
        device(raw_values),
        given_values(raw_values) {
    const DType dtype =
        floating_dtype(raw_weights.value_or(raw_values), raw_weights ? "weights" : name);
    compute_type = scalar_type(compute_dtype(dtype));
    int64_t heads = 1;
    if (raw_weights) {
      check_alike(raw_values, name, *raw_weights, "weights");
      heads = heads_of(*raw_weights, "weights", shapes.edge);
      weights = contiguous(device, *raw_weights, compute_type);
    } else if (mode) {
      mode = Mode::mean;  // which a softmax of equal weights is too
    }
    const int64_t width = channels_of(raw_values, name, per_edge ? shapes.edge : shapes.sender);
    HK_CHECK(width % heads == 0, name, ": expected channels that divide among the weights' ", heads,
             " heads, got ", width);
    output_shape = joined(shapes.receiver, {width});
    args = {shapes.edges,
            dtype,
            static_cast<int>(heads),
            width / heads,
            weights ? weights->data_ptr() : nullptr,
            reads_values ? Rows(values.emplace(device, raw_values)) : Rows{},
            per_edge};
  }

  void normalize_weights() {
    if (!mode) return;
    weights = normalized(nullptr);
    args.weights = weights->data_ptr();
  }

  Tensor new_weights() const {
    return empty(device, weights ? shape_of(*weights) : shapes.edge, compute_type);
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
    Tensor output = new_weights();
    dispatch(device, NormalizeWeights{*mode, args.edges, args.dtype, args.heads, args.weights, grad,
                                      output.data_ptr()});
    return output;
  }

  // Here and below, a gradient that is not wanted has no elements, and so a null address.
  void differentiate_sums(const Tensor& raw_grad, const Tensor& weights_grad,
                          const Tensor& values_grad) const {
    check_alike(raw_grad, "grad", given_values, name);
    const RowTensor grad(device, raw_grad);
    void *const by_weights = address(weights_grad), *const by_values = address(values_grad);
    void* const by_edges = args.values_per_edge ? by_values : nullptr;
    if (by_weights && !args.values_per_edge && needs_transposed_values()) {
      multiply_by_transposed_values(grad.tensor, weights_grad);
    } else if (by_weights || by_edges) {
      dispatch(device, WeightedSumGrad{args, grad, by_weights, by_edges});
    }
    if (!by_values || by_edges) return;
    WeightedSum reversed{args, Side::sender, by_values};
    reversed.values = grad;
    dispatch(device, reversed);
  }

  void differentiate_extremes(const Tensor& grad, const Tensor& raw_extremes,
                              const Tensor& weights_grad, const Tensor& values_grad) const {
    check_shape(raw_extremes, "extremes", output_shape);
    const Tensor extremes = contiguous(device, raw_extremes, compute_type),
                 winners = empty(device, output_shape, compute_type);
    dispatch(device, CountWinners{args, extremes.data_ptr(), winners.data_ptr()});
    // A NaN has no winners, and so gives NaN to all its edges, as in torch.
    const Tensor shares = contiguous(
        device, allocating(device, [&] { return divided(grad, winners); }), compute_type);
    dispatch(device, WeightedExtremeGrad{args, extremes.data_ptr(), shares.data_ptr(),
                                         address(weights_grad), address(values_grad)});
  }

  // Gives the two results to differentiate(weights_grad, values_grad) to fill.
  template <class Differentiate>
  std::tuple<Tensor, Tensor> gradients(const Tensor& grad, bool want_weights, bool want_values,
                                       const Differentiate& differentiate) {
    check_shape(grad, "grad", output_shape);
    normalize_weights();
    const ScalarType type = scalar_type(args.dtype);
    Tensor weights_grad = want_weights ? new_weights() : empty(device, {0}, type);
    const Tensor values_grad = empty(device, want_values ? shape_of(given_values) : Shape{0}, type);
    differentiate(weights_grad, values_grad);
    if (want_weights && mode) weights_grad = normalized(weights_grad.data_ptr());
    return {contiguous(device, weights_grad, type), values_grad};
  }

  static void* address(const Tensor& tensor) {
    return tensor.numel() ? tensor.data_ptr() : nullptr;
  }
};

template <bool PerEdge>
Tensor sums(const OptionalTensor& weights, const Tensor& values, HK_GRAPH_PARAMETERS,
            const OptionalString& normalize) {
  Operands in(weights, values, HK_GRAPH, normalize, PerEdge);
  const bool mean = in.mode == Mode::mean;
  if (!mean) in.normalize_weights();
  Tensor output = empty(in.device, in.output_shape, values.scalar_type());
  dispatch(in.device, WeightedSum{in.args, Side::receiver, output.data_ptr(), mean});
  return output;
}

template <bool PerEdge>
std::tuple<Tensor, Tensor> sums_backward(const Tensor& grad, const OptionalTensor& weights,
                                         const Tensor& values, HK_GRAPH_PARAMETERS,
                                         const OptionalString& normalize, bool want_weights,
                                         bool want_values) {
  Operands in(weights, values, HK_GRAPH, normalize, PerEdge, /*reads_values=*/want_weights);
  return in.gradients(grad, want_weights, want_values,
                      [&](const auto&... results) { in.differentiate_sums(grad, results...); });
}

// In the compute type, as the backward pass must compare with them exactly.
Tensor extremes(const OptionalTensor& weights, const Tensor& values, HK_GRAPH_PARAMETERS,
                const OptionalString& normalize, bool per_edge, bool largest) {
  Operands in(weights, values, HK_GRAPH, normalize, per_edge);
  in.normalize_weights();
  Tensor output = empty(in.device, in.output_shape, in.compute_type);
  dispatch(in.device, WeightedExtreme{in.args, largest, output.data_ptr()});
  return output;
}

std::tuple<Tensor, Tensor> extremes_backward(const Tensor& grad, const Tensor& extremes,
                                             const OptionalTensor& weights, const Tensor& values,
                                             HK_GRAPH_PARAMETERS, const OptionalString& normalize,
                                             bool per_edge, bool want_weights, bool want_values) {
  Operands in(weights, values, HK_GRAPH, normalize, per_edge);
  return in.gradients(grad, want_weights, want_values, [&](const auto&... results) {
    in.differentiate_extremes(grad, extremes, results...);
  });
}

void implement(Library& m) {
  m.impl("aggregate", TORCH_BOX(&sums<true>));
  m.impl("aggregate_backward", TORCH_BOX(&sums_backward<true>));
  m.impl("propagate", TORCH_BOX(&sums<false>));
  m.impl("propagate_backward", TORCH_BOX(&sums_backward<false>));
  m.impl("extremes", TORCH_BOX(&extremes));
  m.impl("extremes_backward", TORCH_BOX(&extremes_backward));
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def("aggregate(Tensor? weights, Tensor messages, " HK_WEIGHTED_OPTIONS ") -> Tensor");
  m.def("aggregate_backward(Tensor grad, Tensor? weights, Tensor messages, " HK_WEIGHTED_OPTIONS
            HK_WEIGHTED_WANTS);
  m.def("propagate(Tensor? weights, Tensor senders, " HK_WEIGHTED_OPTIONS ") -> Tensor");
  m.def("propagate_backward(Tensor grad, Tensor? weights, Tensor senders, " HK_WEIGHTED_OPTIONS
            HK_WEIGHTED_WANTS);
  m.def("extremes(Tensor? weights, Tensor features, " HK_WEIGHTED_OPTIONS
        ", bool per_edge, bool largest) -> Tensor");
  m.def(
      "extremes_backward(Tensor grad, Tensor extremes, Tensor? weights, Tensor "
      "features, " HK_WEIGHTED_OPTIONS ", bool per_edge" HK_WEIGHTED_WANTS);
}

HK_IMPLEMENT(implement)

}  // namespace hk
