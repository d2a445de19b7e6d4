// Sums the messages and updates the states, in terms of what each device's source defines first:
// multiply(device, product), and each_row, each_node or each_edge(device, rows, widest, step).
#pragma once

#include "ops/gpnn/args.h"
#include "ops/gpnn/steps.h"

namespace hk::HK_TARGET {

template <class S>
void copy(const Device& device, const Copies<S>& copies) {
  each_row<S>(device, copies.rows, copies.widest, copies);
}

// UpdateTensors, with their shapes.
template <class S>
struct UpdateBlocks {
  Block<S> states, edges, edge_weight, weight_ih, weight_hh, bias_ih, bias_hh;

  UpdateBlocks(const UpdateOperands& args, const UpdateTensors& data)
      : states(Block<S>::of(data.states, args.edges.receivers, args.state_width)),
        edges(Block<S>::of(data.edges, args.edges.count, args.edge_width)),
        edge_weight(Block<S>::of(data.edge_weight, args.part_width, args.edge_width)),
        weight_ih(Block<S>::of(data.weight_ih, 3 * args.state_width, 3 * args.part_width)),
        weight_hh(Block<S>::of(data.weight_hh, 3 * args.state_width, args.state_width)),
        bias_ih(Block<S>::of(data.bias_ih, 1, 3 * args.state_width)),
        bias_hh(Block<S>::of(data.bias_hh, 1, 3 * args.state_width)) {}
};

// What updates compute at the nodes, or its gradients. Rounds lie one below the other, so that one
// product finds a weight's gradient for all of them.
template <class S>
struct Activations {
  Block<S> edge_sums, summed;
  Gates<S> gates;

  template <class Memory>
  static Activations beside(const Gates<S>& gates, const UpdateOperands& args, Memory& memory) {
    const int64_t rows = gates.from_input.rows;
    return {memory.take(rows, args.edge_width), memory.take(rows, 3 * args.part_width), gates};
  }
  Activations some_rows(int64_t first, int64_t count) const {
    return {edge_sums.some_rows(first, count),
            summed.some_rows(first, count),
            {gates.from_input.some_rows(first, count), gates.from_state.some_rows(first, count)}};
  }
  Block<S> from_edges() const {
    return summed.some_columns(summed.columns / 3 * 2, summed.columns / 3);
  }
};

// The part of an update that does not depend on how the states are projected.
template <class S>
struct Update {
  const Device& device;
  UpdateBlocks<S> in;

  // Precondition: found.gates.from_state is filled.
  void forward(const Messages<S>& messages, Block<S> states, const Activations<S>& found,
               Block<S> out) const {
    each_node<S>(device, out.rows, greater(in.edge_weight.rows, in.edge_weight.columns),
                 SumMessages<S>{messages, found.summed, found.edge_sums});
    multiply<S>(device, {found.from_edges(), found.edge_sums, transposed(in.edge_weight)});
    multiply<S>(device, {found.gates.from_input, found.summed, transposed(in.weight_ih)});
    each_row<S>(device, out.rows, out.columns,
                Gru<S>{found.gates, in.bias_ih.data, in.bias_hh.data, states, out});
  }

  void backward(Block<S> grad, Block<S> states, const Activations<S>& found,
                const Activations<S>& by, Block<S> states_grad) const {
    each_row<S>(device, grad.rows, grad.columns,
                GruGrad<S>{found.gates, by.gates, states, grad, states_grad});
    multiply<S>(device, {by.summed, by.gates.from_input, in.weight_ih});
    multiply<S>(device, {by.edge_sums, by.from_edges(), in.edge_weight});
  }

  void adjacency_grad(const AdjacencyGrad<S>& step) const {
    each_edge<S>(device, in.edges.rows, in.edges.columns + 2 * in.edge_weight.rows, step);
  }

  // The gradients of the edges and of the weights that are not applied to states, for all rounds.
  void finish_backward(const Edges& graph, Block<S> adjacencies, const Activations<S>& found,
                       const Activations<S>& by, const UpdateBlocks<S>& out) const {
    multiply<S>(device, {out.weight_ih, transposed(by.gates.from_input), found.summed});
    multiply<S>(device, {out.edge_weight, transposed(by.from_edges()), found.edge_sums});
    if (!out.edges.data) return;
    each_edge<S>(device, graph.count, in.edges.columns,
                 EdgesGrad<S>{graph, adjacencies, by.edge_sums, out.edges});
  }
};

// One update, with messages that the caller gives.
template <class S>
class GivenMessages {
 public:
  GivenMessages(const Device& device, const UpdateOperands& args, const MessageTensors& given)
      : device_(device),
        args_(args),
        update_{device, {args, args.update}},
        messages_{args.edges, static_cast<S*>(given.adjacency), at_nodes(given.nodes),
                  update_.in.edges},
        found_(take_activations(Blocks<S>(args.saved))) {}

  void forward(void* output) const {
    const Block<S> states = update_.in.states;
    multiply<S>(device_, {found_.gates.from_state, states, transposed(update_.in.weight_hh)});
    update_.forward(messages_, states, found_, Block<S>::of(output, states.rows, states.columns));
  }

  void backward(const GpnnUpdateGrad& args) const {
    const UpdateBlocks<S> in = update_.in, out(args, args.update_grad);
    const int64_t nodes = in.states.rows;
    Scratch<S> scratch(device_);
    const Activations<S> by = take_activations(scratch);
    update_.backward(Block<S>::of(args.grad, nodes, args.state_width), in.states, found_, by,
                     scratch.present(out.states));
    if (out.states.data)
      multiply<S>(device_, {out.states, by.gates.from_state, in.weight_hh, true});
    update_.adjacency_grad(
        {messages_, by.summed, by.edge_sums, static_cast<S*>(args.messages_grad.adjacency)});
    each_node<S>(device_, nodes, args.part_width,
                 NodesGrad<S>{args.edges, messages_.adjacency, by.summed,
                              at_nodes(args.messages_grad.nodes)});

    const auto adjacency = Block<S>::of(args.messages.adjacency, 1, args.edges.count);
    update_.finish_backward(args.edges, adjacency, found_, by, out);
    multiply<S>(device_, {out.weight_hh, transposed(by.gates.from_state), in.states});
    const Block<S> ones = scratch.take(1, nodes);
    Copies<S> filling;
    filling.fill(ones, 1);
    copy(device_, filling);
    multiply<S>(device_, {out.bias_ih, ones, by.gates.from_input});
    multiply<S>(device_, {out.bias_hh, ones, by.gates.from_state});
  }

 private:
  Block<S> at_nodes(void* data) const {
    return Block<S>::of(data, args_.edges.receivers, args_.part_width);
  }
  template <class Memory>
  Activations<S> take_activations(Memory&& memory) const {
    const int64_t nodes = args_.edges.receivers, gates = 3 * args_.state_width;
    return Activations<S>::beside({memory.take(nodes, gates), memory.take(nodes, gates)}, args_,
                                  memory);
  }

  const Device& device_;
  const UpdateOperands& args_;
  Update<S> update_;
  Messages<S> messages_;
  Activations<S> found_;
};

void run(const Device& device, const GpnnUpdate& args) {
  with_compute_type(args.dtype, [&](auto scalar) {
    GivenMessages<decltype(scalar)>(device, args, args.messages).forward(args.output);
  });
}

void run(const Device& device, const GpnnUpdateGrad& args) {
  with_compute_type(args.dtype, [&](auto scalar) {
    GivenMessages<decltype(scalar)>(device, args, args.messages).backward(args);
  });
}

}  // namespace hk::HK_TARGET
