#include "core/graph/shapes.h"
#include "ops/attention/args.h"

#define HK_ATTENTION_SCHEMA                                                                    \
  "Tensor query, Tensor key, Tensor? value, Tensor? coefficients, Tensor? edge_keys, Tensor? " \
  "edge_values, Tensor? bias, Tensor? dropout, " HK_GRAPH_SCHEMA                               \
  ", int heads, float scale, float negative_slope"
#define HK_ATTENTION_PARAMETERS                                                        \
  const Tensor &query, const Tensor &key, const OptionalTensor &value,                 \
      const OptionalTensor &coefficients, const OptionalTensor &edge_keys,             \
      const OptionalTensor &edge_values, const OptionalTensor &bias,                   \
      const OptionalTensor &dropout, HK_GRAPH_PARAMETERS, int64_t heads, double scale, \
      double negative_slope
#define HK_ATTENTION                                                                              \
  query, key, value, coefficients, edge_keys, edge_values, bias, dropout, HK_GRAPH, heads, scale, \
      negative_slope
#define HK_DENSE_SCHEMA \
  "Tensor query, Tensor key, Tensor value, Tensor? bias, Tensor? dropout, int heads, float scale"
#define HK_DENSE_PARAMETERS                                                                \
  const Tensor &query, const Tensor &key, const Tensor &value, const OptionalTensor &bias, \
      const OptionalTensor &dropout, int64_t heads, double scale
#define HK_DENSE query, key, value, bias, dropout, heads, scale

namespace hk {
namespace {

// The checked arguments, in the forms that the kernels read.
class Operands {
 public:
  explicit Operands(HK_ATTENTION_PARAMETERS)
      : shapes(GraphShapes::of_nodes(HK_GRAPH, query, "query", key)),
        device(query),
        like_(query),
        heads_(heads),
        // The CPU converts each row once, rather than at each of its edges.
        dtype_(device.target == Target::cuda ? floating_dtype(query, "query")
                                             : compute_dtype(floating_dtype(query, "query"))) {
    const int64_t key_width = head_width(query, "query", shapes.receiver),
                  value_width = value ? head_width(*value, "value", shapes.sender) : 0;
    scores = {coefficients ? Term::additive : Term::product,
              key_width,
              rows(query, "query", shapes.receiver, key_width),
              rows(key, "key", shapes.sender, key_width),
              rows(edge_keys, "edge_keys", shapes.edge, key_width),
              rows(coefficients, "coefficients", {}, key_width).data,
              negative_slope,
              scale};
    values = {Term::other,
              value_width,
              {},
              rows(value, "value", shapes.sender, value_width),
              rows(edge_values, "edge_values", shapes.edge, value_width),
              nullptr,
              0,
              1,
              per_head(dropout, "dropout")};
    if (bias) check_alike(*bias, "bias", query, "query");
    bias_data = per_head(bias, "bias");
  }

  // Of a tensor [leading..., heads * width], where it lies if the kernels can read it there.
  Rows rows(const OptionalTensor& given, const char* name, const Shape& leading, int64_t width) {
    if (!given) return {};
    check_alike(*given, name, like_, "query");
    check_shape(*given, name, joined(leading, {heads_ * width}));
    const ScalarType type = scalar_type(dtype_);
    const RowTensor found(device,
                          given->scalar_type() == type ? *given : contiguous(device, *given, type));
    kept_.push_back(found.tensor);
    return found;
  }

  const void* per_head(const OptionalTensor& given, const char* name) {
    if (!given) return nullptr;
    check_per_head(*given, name);
    return kept_.emplace_back(contiguous(device, *given, wide_type())).data_ptr();
  }

  // The same for a dense graph, with no copy of a tensor that has the compute type.
  DenseAttention::PerEdge per_head_in_place(const OptionalTensor& given, const char* name) {
    if (!given) return {};
    check_per_head(*given, name);
    const Tensor& wide = kept_.emplace_back(
        given->scalar_type() == wide_type() ? *given : contiguous(device, *given, wide_type()));
    return {wide.data_ptr(), wide.stride(0), wide.stride(1), wide.stride(2), wide.stride(3)};
  }

  Tensor new_per_head(bool wanted = true) const {
    return empty(device, wanted ? joined(shapes.edge, {heads_}) : Shape{0}, wide_type());
  }
  Tensor new_rows(const Shape& leading, const EdgeTerms& terms, bool wanted = true) const {
    return empty(device, wanted ? joined(leading, {heads_ * terms.width}) : Shape{0},
                 scalar_type(dtype_));
  }
  Tensor narrowed(const Tensor& result) const {
    return contiguous(device, result, like_.scalar_type());
  }

  // Sums that have nowhere to go are left out.
  void run(Side side, const EdgeSoftmax& softmax, std::initializer_list<NodeSum> sums) const {
    AttentionPass pass{shapes.edges, side, dtype_, static_cast<int>(heads_), softmax};
    for (const NodeSum& sum : sums) {
      if (sum.output) pass.sums[pass.sum_count++] = sum;
    }
    if (shapes.edges.nodes(side) && (softmax.output || pass.sum_count)) dispatch(device, pass);
  }

  const GraphShapes shapes;
  const DeviceScope device;
  EdgeTerms scores, values;
  const void* bias_data;

 private:
  ScalarType wide_type() const { return scalar_type(compute_dtype(dtype_)); }

  void check_per_head(const Tensor& given, const char* name) const {
    floating_dtype(given, name);
    check_same_device(given, name, like_, "query");
    check_shape(given, name, joined(shapes.edge, {heads_}));
  }

  int64_t head_width(const Tensor& tensor, const char* name, const Shape& leading) const {
    const int64_t channels = channels_of(tensor, name, leading);
    HK_CHECK(heads_ > 0 && heads_ <= INT_MAX && channels % heads_ == 0,
             "heads: expected a divisor of the ", channels, " channels of ", name, ", got ",
             heads_);
    return channels / heads_;
  }

  const Tensor like_;
  const int64_t heads_;
  const DType dtype_;
  std::vector<Tensor> kept_;
};

void* data_of(const Tensor& tensor) { return tensor.numel() ? tensor.data_ptr() : nullptr; }

// Gives the result, and for the backward pass the softmax, in the compute type. With no `value`,
// the result is the softmax too.
std::tuple<Tensor, Tensor> attend(HK_ATTENTION_PARAMETERS) {
  const Operands in(HK_ATTENTION);
  const Tensor output = in.new_rows(in.shapes.receiver, in.values), softmax = in.new_per_head();
  in.run(Side::receiver, {in.scores, in.bias_data, nullptr, data_of(softmax)},
         {{in.values, data_of(softmax), data_of(output)}});
  if (value) return {in.narrowed(output), softmax};
  Tensor copy = empty(in.device, shape_of(softmax), query.scalar_type());
  return {torch::stable::copy_(copy, softmax), softmax};
}

// The gradients of the first seven arguments. `wanted` has a bit for each, and the others may come
// back with no elements. That of `coefficients` has a row for each receiver, to be added up, and
// that of `bias` is in the compute type. Precondition: where the gradient of edge features is
// wanted, so is that of `key` or `value`.
std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor> attend_backward(
    const Tensor& grad, const Tensor& softmax, HK_ATTENTION_PARAMETERS, int64_t wanted) {
  enum { kQuery = 1, kKey = 2, kValue = 4, kCoefficients = 8, kEdgeKeys = 16, kEdgeValues = 32 };
  Operands in(HK_ATTENTION);
  const GraphShapes& shapes = in.shapes;
  const Rows grad_rows = value ? in.rows(grad, "grad", shapes.receiver, in.values.width) : Rows{};
  const void* softmax_grad = value ? nullptr : in.per_head(grad, "grad");
  const void* weights = in.per_head(softmax, "softmax");
  const Tensor by_query = in.new_rows(shapes.receiver, in.scores, wanted & kQuery),
               by_key = in.new_rows(shapes.sender, in.scores, wanted & kKey),
               by_value = in.new_rows(shapes.sender, in.values, wanted & kValue),
               by_coefficients = in.new_rows(shapes.receiver, in.scores, wanted & kCoefficients),
               by_edge_keys = in.new_rows(shapes.edge, in.scores, wanted & kEdgeKeys),
               by_edge_values = in.new_rows(shapes.edge, in.values, wanted & kEdgeValues),
               by_logits = in.new_per_head();

  EdgeTerms softmax_terms = in.values, query_terms = in.scores, coefficient_terms = in.scores;
  softmax_terms.term = Term::product, softmax_terms.own = grad_rows;
  query_terms.term = coefficients ? Term::additive_slope : Term::other;
  coefficient_terms.coefficients = nullptr;
  in.run(Side::receiver, {softmax_terms, softmax_grad, weights, data_of(by_logits)},
         {{query_terms, data_of(by_logits), data_of(by_query)},
          {coefficient_terms, data_of(by_logits), data_of(by_coefficients)}});

  EdgeTerms key_terms = query_terms, value_terms = in.values;
  std::swap(key_terms.own, key_terms.other);
  if (!coefficients) key_terms.edge = {};
  value_terms.other = grad_rows, value_terms.edge = {};
  in.run(Side::sender, {},
         {{key_terms, data_of(by_logits), data_of(by_key), data_of(by_edge_keys)},
          {value_terms, weights, data_of(by_value), data_of(by_edge_values)}});
  return {in.narrowed(by_query),
          in.narrowed(by_key),
          in.narrowed(by_value),
          in.narrowed(by_coefficients),
          in.narrowed(by_edge_keys),
          in.narrowed(by_edge_values),
          by_logits};
}

// The operands of attend_densely, which leaves the bias and the dropout where they lie.
struct DenseOperands : Operands {
  DenseAttention args;

  explicit DenseOperands(HK_DENSE_PARAMETERS)
      : Operands(query, key, value, {}, {}, {}, {}, {}, {}, {}, {}, heads, scale, 0) {
    HK_CHECK(shapes.edges.count > 0 && scores.width > 0 && values.width > 0,
             "query: expected nodes and channels, got ", describe(query));
    if (bias) check_alike(*bias, "bias", query, "query");
    args = {shapes.edges,
            compute_dtype(floating_dtype(query, "query")),
            static_cast<int>(heads),
            scores.width,
            values.width,
            scale,
            scores.own,
            scores.other,
            values.other,
            per_head_in_place(bias, "bias"),
            per_head_in_place(dropout, "dropout")};
  }
};

Tensor attend_densely(HK_DENSE_PARAMETERS) {
  DenseOperands in(HK_DENSE);
  const Tensor output = in.new_rows(in.shapes.receiver, in.values);
  in.args.output = output.data_ptr();
  dispatch(in.device, in.args);
  return in.narrowed(output);
}

// The gradients of the first four arguments, which have no elements unless `wanted` has their bit.
std::tuple<Tensor, Tensor, Tensor, Tensor> attend_densely_backward(const Tensor& grad,
                                                                   HK_DENSE_PARAMETERS,
                                                                   int64_t wanted) {
  DenseOperands in(HK_DENSE);
  DenseAttention& args = in.args;
  const Tensor by_query = in.new_rows(in.shapes.receiver, in.scores, wanted & 1),
               by_key = in.new_rows(in.shapes.sender, in.scores, wanted & 2),
               by_value = in.new_rows(in.shapes.sender, in.values, wanted & 4),
               by_bias = in.new_per_head(wanted & 8);
  args.grad = in.rows(grad, "grad", in.shapes.receiver, in.values.width);
  args.query_grad = data_of(by_query), args.key_grad = data_of(by_key);
  args.value_grad = data_of(by_value), args.bias_grad = data_of(by_bias);
  dispatch(in.device, args);
  return {in.narrowed(by_query), in.narrowed(by_key), in.narrowed(by_value), in.narrowed(by_bias)};
}

void implement(Library& m) {
  m.impl("attend", TORCH_BOX(&attend));
  m.impl("attend_backward", TORCH_BOX(&attend_backward));
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def("attend(" HK_ATTENTION_SCHEMA ") -> (Tensor, Tensor)");
  m.def("attend_backward(Tensor grad, Tensor softmax, " HK_ATTENTION_SCHEMA
        ", int wanted) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)");
  m.def("attend_densely(" HK_DENSE_SCHEMA ") -> Tensor");
  m.def("attend_densely_backward(Tensor grad, " HK_DENSE_SCHEMA
        ", int wanted) -> (Tensor, Tensor, Tensor, Tensor)");
}

STABLE_TORCH_LIBRARY_IMPL(hoikernels, CPU, m) {
  m.impl("attend_densely", TORCH_BOX(&attend_densely));
  m.impl("attend_densely_backward", TORCH_BOX(&attend_densely_backward));
}

HK_IMPLEMENT(implement)

}  // namespace hk
