#include "core/graph/shapes.h"
#include "ops/gpnn/args.h"
#include "ops/mlp/args.h"

#define HK_UPDATE_SCHEMA                                                                  \
  "Tensor states, Tensor edges, Tensor edge_weight, Tensor weight_ih, Tensor weight_hh, " \
  "Tensor bias_ih, Tensor bias_hh, "
#define HK_UPDATE_PARAMETERS                                                                     \
  const Tensor &states, const Tensor &edges, const Tensor &edge_weight, const Tensor &weight_ih, \
      const Tensor &weight_hh, const Tensor &bias_ih, const Tensor &bias_hh
#define HK_UPDATE states, edges, edge_weight, weight_ih, weight_hh, bias_ih, bias_hh

#define HK_LINK_SCHEMA                                                                       \
  "Tensor node_weight, Tensor receiver_weight, Tensor receiver_bias, Tensor sender_weight, " \
  "Tensor first_weight, Tensor message_weight, Tensor weight, Tensor bias, Tensor readout, " \
  "Tensor readout_bias, "
#define HK_LINK_PARAMETERS                                                                   \
  const Tensor &node_weight, const Tensor &receiver_weight, const Tensor &receiver_bias,     \
      const Tensor &sender_weight, const Tensor &first_weight, const Tensor &message_weight, \
      const Tensor &weight, const Tensor &bias, const Tensor &readout, const Tensor &readout_bias
#define HK_LINK                                                                             \
  node_weight, receiver_weight, receiver_bias, sender_weight, first_weight, message_weight, \
      weight, bias, readout, readout_bias

namespace hk {
namespace {

constexpr int kUpdateTensors = 9, kRoundsTensors = 17;

Shape shape_of_weight(const Tensor& weight, const char* name) {
  HK_CHECK(weight.dim() == 2, name, ": expected shape [outputs, inputs], got ", describe(weight));
  return shape_of(weight);
}

// Checks the arguments of either op, in either pass, in the order of the schema.
class Operands {
 public:
  const GraphShapes shapes;
  const DeviceScope device;
  UpdateOperands args{};

  Operands(HK_UPDATE_PARAMETERS, HK_GRAPH_PARAMETERS)
      : shapes(GraphShapes::of_nodes(HK_GRAPH, states, "states", states)),
        device(states),
        first_(states) {
    args.edges = shapes.edges;
    args.dtype = floating_dtype(states, "states");
    HK_CHECK(args.dtype == compute_dtype(args.dtype), "states: expected float32 or float64, got ",
             describe(states.scalar_type()));
    HK_CHECK(shapes.receiver == shapes.sender,
             "graph: expected the same nodes to send and receive, got ", args.edges.senders,
             " senders and ", args.edges.receivers, " receivers");
    const int64_t width = args.state_width = shape_of_weight(weight_hh, "weight_hh")[1];
    const int64_t part = args.part_width = shape_of_weight(edge_weight, "edge_weight")[0];
    args.edge_width = edge_weight.size(1);
    args.update = {take(states, "states", joined(shapes.receiver, {width})),
                   take(edges, "edges", joined(shapes.edge, {args.edge_width})),
                   take(edge_weight, "edge_weight", {part, args.edge_width}),
                   take(weight_ih, "weight_ih", {3 * width, 3 * part}),
                   take(weight_hh, "weight_hh", {3 * width, width}),
                   take(bias_ih, "bias_ih", {3 * width}),
                   take(bias_hh, "bias_hh", {3 * width})};
  }

  MessageTensors take_messages(const Tensor& adjacency, const Tensor& nodes) {
    return {take(adjacency, "adjacency", shapes.edge),
            take(nodes, "nodes", joined(shapes.receiver, {args.part_width}))};
  }

  RoundsOperands take_link(HK_LINK_PARAMETERS, int64_t rounds) {
    HK_CHECK(rounds >= 2, "rounds: expected at least 2, got ", rounds);
    const int64_t width = shape_of_weight(receiver_weight, "receiver_weight")[0];
    const int64_t units = shape_of_weight(weight, "weight")[0], part = args.part_width;
    check_mlp_widths(width, units);
    return {args,
            rounds,
            width,
            units,
            {take(node_weight, "node_weight", {part, args.state_width}),
             take(receiver_weight, "receiver_weight", {width, args.state_width}),
             take(receiver_bias, "receiver_bias", {width}),
             take(sender_weight, "sender_weight", {width, args.state_width}),
             take(first_weight, "first_weight", {width, args.edge_width}),
             take(message_weight, "message_weight", {width, 3 * part}),
             take(weight, "weight", {units, width}), take(bias, "bias", {units}),
             take(readout, "readout", {1, units}), take(readout_bias, "readout_bias", {1})}};
  }

  void* take(const Tensor& tensor, const char* name, const Shape& shape) {
    check_alike(tensor, name, first_, "states");
    check_shape(tensor, name, shape);
    return taken_.emplace_back(contiguous(device, tensor)).data_ptr();
  }

  // Allocates the gradient of the next tensor that was taken. One not wanted has no elements.
  void* gradient(bool wanted = true) {
    const Shape shape = wanted ? shape_of(taken_[gradients_.size()]) : Shape{0};
    void* data = gradients_.emplace_back(fresh(shape)).data_ptr();
    return wanted ? data : nullptr;
  }
  UpdateTensors update_gradients(bool of_states, bool of_edges) {
    return {gradient(of_states), gradient(of_edges), gradient(), gradient(),
            gradient(),          gradient(),         gradient()};
  }

  // A tuple, as `torch.autograd.functional.jacobian` cannot batch an op that gives a list.
  template <size_t... Index>
  auto gradients(std::index_sequence<Index...>) const {
    return std::make_tuple(gradients_[Index]...);
  }

  Tensor fresh(const Shape& shape) const { return empty(device, shape, first_.scalar_type()); }

 private:
  const Tensor& first_;
  std::vector<Tensor> taken_, gradients_;
};

std::tuple<Tensor, Tensor> update(HK_UPDATE_PARAMETERS, const Tensor& adjacency,
                                  const Tensor& nodes, HK_GRAPH_PARAMETERS) {
  Operands in(HK_UPDATE, HK_GRAPH);
  const MessageTensors messages = in.take_messages(adjacency, nodes);
  const Tensor output = in.fresh(shape_of(states)), saved = in.fresh({in.args.saved_size()});
  in.args.saved = saved.data_ptr();
  dispatch(in.device, GpnnUpdate{in.args, messages, output.data_ptr()});
  return {output, saved};
}

auto update_backward(const Tensor& grad, HK_UPDATE_PARAMETERS, const Tensor& adjacency,
                     const Tensor& nodes, HK_GRAPH_PARAMETERS, const Tensor& saved,
                     bool states_grad, bool edges_grad) {
  Operands in(HK_UPDATE, HK_GRAPH);
  const MessageTensors messages = in.take_messages(adjacency, nodes);
  in.args.saved = in.take(saved, "saved", {in.args.saved_size()});
  dispatch(in.device, GpnnUpdateGrad{in.args,
                                     messages,
                                     in.take(grad, "grad", shape_of(states)),
                                     in.update_gradients(states_grad, edges_grad),
                                     {in.gradient(), in.gradient()}});
  return in.gradients(std::make_index_sequence<kUpdateTensors>{});
}

Shape output_shape(const RoundsOperands& args) {
  return {args.edges.receivers * args.state_width + args.edges.count};
}

Shape mask_shape(const RoundsOperands& args) {
  return {args.rounds, args.edges.count, ceil_div(args.units, MlpOperands::kMaskBits)};
}

std::tuple<Tensor, Tensor, Tensor> all_rounds(HK_UPDATE_PARAMETERS, HK_LINK_PARAMETERS,
                                              HK_GRAPH_PARAMETERS, int64_t rounds) {
  Operands in(HK_UPDATE, HK_GRAPH);
  RoundsOperands args = in.take_link(HK_LINK, rounds);
  const Tensor output = in.fresh(output_shape(args)), saved = in.fresh({args.saved_size()}),
               masks = empty(in.device, mask_shape(args), ScalarType::Int);
  args.saved = saved.data_ptr(), args.masks = static_cast<uint32_t*>(masks.data_ptr());
  dispatch(in.device, GpnnRounds{args, output.data_ptr()});
  return {output, saved, masks};
}

auto all_rounds_backward(const Tensor& grad, HK_UPDATE_PARAMETERS, HK_LINK_PARAMETERS,
                         HK_GRAPH_PARAMETERS, int64_t rounds, const Tensor& saved,
                         const Tensor& masks, bool states_grad, bool edges_grad) {
  Operands in(HK_UPDATE, HK_GRAPH);
  RoundsOperands args = in.take_link(HK_LINK, rounds);
  check_same_device(masks, "masks", states, "states");
  check_shape(masks, "masks", mask_shape(args));
  const Tensor words = contiguous(in.device, masks, ScalarType::Int);
  args.saved = in.take(saved, "saved", {args.saved_size()});
  args.masks = static_cast<uint32_t*>(words.data_ptr());
  dispatch(in.device, GpnnRoundsGrad{args,
                                     in.take(grad, "grad", output_shape(args)),
                                     in.update_gradients(states_grad, edges_grad),
                                     {in.gradient(), in.gradient(), in.gradient(), in.gradient(),
                                      in.gradient(), in.gradient(), in.gradient(), in.gradient(),
                                      in.gradient(), in.gradient()}});
  return in.gradients(std::make_index_sequence<kRoundsTensors>{});
}

void implement(Library& m) {
  m.impl("gpnn_update", TORCH_BOX(&update));
  m.impl("gpnn_update_backward", TORCH_BOX(&update_backward));
  m.impl("gpnn_rounds", TORCH_BOX(&all_rounds));
  m.impl("gpnn_rounds_backward", TORCH_BOX(&all_rounds_backward));
}

}  // namespace

#define HK_GIVEN_SCHEMA HK_UPDATE_SCHEMA "Tensor adjacency, Tensor nodes, " HK_GRAPH_SCHEMA
#define HK_ROUNDS_SCHEMA HK_UPDATE_SCHEMA HK_LINK_SCHEMA HK_GRAPH_SCHEMA ", int rounds"

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  const auto define = [&](std::string schema, int tensors) {
    for (int k = 0; k < tensors; ++k) schema += k ? ", Tensor" : " -> (Tensor";
    m.def((schema + ")").c_str());
  };
  define("gpnn_update(" HK_GIVEN_SCHEMA ")", 2);
  define("gpnn_update_backward(Tensor grad, " HK_GIVEN_SCHEMA
         ", Tensor saved, bool states_grad, bool edges_grad)",
         kUpdateTensors);
  define("gpnn_rounds(" HK_ROUNDS_SCHEMA ")", 3);
  define("gpnn_rounds_backward(Tensor grad, " HK_ROUNDS_SCHEMA
         ", Tensor saved, Tensor masks, bool states_grad, bool edges_grad)",
         kRoundsTensors);
}

HK_IMPLEMENT(implement)

}  // namespace hk
