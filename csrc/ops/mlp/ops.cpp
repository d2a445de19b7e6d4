#include "core/graph/shapes.h"
#include "ops/mlp/args.h"

#define HK_MLP_SCHEMA                                                             \
  "Tensor receivers, Tensor senders, Tensor? edges, Tensor weight, Tensor bias, " \
  "Tensor readout, Tensor readout_bias, Tensor? gate, Tensor? gated_receivers, "  \
  "Tensor? gated_senders, " HK_GRAPH_SCHEMA
#define HK_MLP_PARAMETERS                                                                          \
  const Tensor &receivers, const Tensor &senders, const OptionalTensor &edges,                     \
      const Tensor &weight, const Tensor &bias, const Tensor &readout, const Tensor &readout_bias, \
      const OptionalTensor &gate, const OptionalTensor &gated_receivers,                           \
      const OptionalTensor &gated_senders, HK_GRAPH_PARAMETERS
#define HK_MLP                                                                           \
  receivers, senders, edges, weight, bias, readout, readout_bias, gate, gated_receivers, \
      gated_senders, HK_GRAPH

namespace hk {

void check_mlp_widths(int64_t width, int64_t units) {
  constexpr int64_t kMaxWidth = 1 << 14;
  HK_CHECK(lesser(width, units) > 0 && greater(width, units) <= kMaxWidth, "weight: expected 1 to ",
           kMaxWidth, " units and channels, got ", units, " and ", width);
}

namespace {

// The checked and prepared arguments that the forward and backward passes share.
class Operands {
 public:
  const GraphShapes shapes;
  const DeviceScope device;
  MlpOperands args{};

  explicit Operands(HK_MLP_PARAMETERS)
      : shapes(GraphShapes::of_nodes(HK_GRAPH, receivers, "receivers", senders)),
        device(receivers),
        first_(receivers) {
    args.edges = shapes.edges;
    args.dtype = floating_dtype(receivers, "receivers");
    const int64_t width = args.width = channels_of(receivers, "receivers", shapes.receiver);
    HK_CHECK(weight.dim() == 2, "weight: expected shape [units, ", width, "], got ",
             describe(weight));
    const int64_t units = args.units = weight.size(0);
    check_mlp_widths(width, units);
    HK_CHECK(gated_receivers.has_value() == gated_senders.has_value() && (gate || !gated_senders),
             "gated_receivers: expected it with gated_senders and gate, got only some of them");

    args.receivers = rows(receivers, "receivers", shapes.receiver);
    args.senders = rows(senders, "senders", shapes.sender);
    args.gated_receivers = rows(gated_receivers, "gated_receivers", shapes.receiver);
    args.gated_senders = rows(gated_senders, "gated_senders", shapes.sender);
    args.features = rows(edges, "edges", shapes.edge);
    args.gates = data(gate, "gate", shapes.edge);
    args.weight = data(weight, "weight", {units, width});
    args.bias = data(bias, "bias", {units});
    args.readout = data(readout, "readout", {1, units});
    args.readout_bias = data(readout_bias, "readout_bias", {1});
  }

  const void* data(const OptionalTensor& tensor, const char* name, const Shape& shape) {
    if (!tensor) return nullptr;
    check_alike(*tensor, name, first_, "receivers");
    check_shape(*tensor, name, shape);
    return kept_.emplace_back(contiguous(device, *tensor)).data_ptr();
  }

  Tensor fresh(const Shape& shape) const { return empty(device, shape, first_.scalar_type()); }
  Shape mask_shape() const { return {args.edges.count, args.mask_words()}; }

 private:
  // Columns of a wider matrix are read where they lie, so one product can make several operands.
  Rows rows(const OptionalTensor& tensor, const char* name, const Shape& leading) {
    if (!tensor) return {};
    check_alike(*tensor, name, first_, "receivers");
    check_shape(*tensor, name, joined(leading, {args.width}));
    const RowTensor rows(device, *tensor);
    kept_.push_back(rows.tensor);
    return rows;
  }

  const Tensor& first_;
  std::vector<Tensor> kept_;
};

std::tuple<Tensor, Tensor> forward(HK_MLP_PARAMETERS) {
  Operands in(HK_MLP);
  Tensor output = in.fresh(in.shapes.edge),
         masks = empty(in.device, in.mask_shape(), ScalarType::Int);
  in.args.masks = static_cast<uint32_t*>(masks.data_ptr());
  dispatch(in.device, EdgeMlp{in.args, output.data_ptr()});
  return {output, masks};
}

using Gradients = std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor>;

Gradients backward(const Tensor& grad, HK_MLP_PARAMETERS, const Tensor& masks) {
  Operands in(HK_MLP);
  check_same_device(masks, "masks", receivers, "receivers");
  check_shape(masks, "masks", in.mask_shape());
  const Tensor words = contiguous(in.device, masks, ScalarType::Int);
  in.args.masks = static_cast<uint32_t*>(words.data_ptr());
  const int64_t width = in.args.width, units = in.args.units;
  const Shape node_rows{(gated_receivers ? 2 : 1) * width};
  const Tensor by_receivers = in.fresh(joined(in.shapes.receiver, node_rows)),
               by_senders = in.fresh(joined(in.shapes.sender, node_rows)),
               by_edges = in.fresh(joined(in.shapes.edge, {width})),
               by_gate = in.fresh(gate ? in.shapes.edge : Shape{0}),
               by_weight = in.fresh({units, width}), by_bias = in.fresh({units}),
               by_readout = in.fresh({1, units}), by_readout_bias = in.fresh({1});
  const EdgeMlpGrad args{in.args,
                         in.data(grad, "grad", in.shapes.edge),
                         by_receivers.data_ptr(),
                         by_senders.data_ptr(),
                         by_edges.data_ptr(),
                         by_gate.data_ptr(),
                         by_weight.data_ptr(),
                         by_bias.data_ptr(),
                         by_readout.data_ptr(),
                         by_readout_bias.data_ptr(),
                         gated_receivers.has_value()};
  dispatch(in.device, args);
  return {by_receivers, by_senders, by_edges,        by_weight,
          by_bias,      by_readout, by_readout_bias, by_gate};
}

void implement(Library& m) {
  m.impl("edge_mlp", TORCH_BOX(&forward));
  m.impl("edge_mlp_backward", TORCH_BOX(&backward));
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def("edge_mlp(" HK_MLP_SCHEMA ") -> (Tensor, Tensor)");
  m.def("edge_mlp_backward(Tensor grad, " HK_MLP_SCHEMA
        ", Tensor masks) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)");
}

HK_IMPLEMENT(implement)

}  // namespace hk
