// All rounds of GPNN. Everything that is linear in a state comes from one product with merged
// weights. The link's first layer is p_v + q_w + e_vw in the first round, and after that
// p_v + q_w + A_vw (p'_v + q'_w + e'_vw), with A, p' and q' from the round before.
#pragma once

#include "ops/gpnn/update.h"
#include "ops/mlp/args.h"

namespace hk::HK_TARGET {

// LinkTensors, with their shapes.
template <class S>
struct LinkBlocks {
  Block<S> node_weight, receiver_weight, receiver_bias, sender_weight, first_weight, message_weight;
  Block<S> mlp[4];

  LinkBlocks(const RoundsOperands& args, const LinkTensors& data)
      : node_weight(Block<S>::of(data.node_weight, args.part_width, args.state_width)),
        receiver_weight(Block<S>::of(data.receiver_weight, args.link_width, args.state_width)),
        receiver_bias(Block<S>::of(data.receiver_bias, 1, args.link_width)),
        sender_weight(Block<S>::of(data.sender_weight, args.link_width, args.state_width)),
        first_weight(Block<S>::of(data.first_weight, args.link_width, args.edge_width)),
        message_weight(Block<S>::of(data.message_weight, args.link_width, 3 * args.part_width)),
        mlp{Block<S>::of(data.weight, args.units, args.link_width),
            Block<S>::of(data.bias, 1, args.units), Block<S>::of(data.readout, 1, args.units),
            Block<S>::of(data.readout_bias, 1, 1)} {}

  // The columns for n_v, n_w or the projected edge.
  Block<S> of_message(int third) const {
    return message_weight.some_columns(third * node_weight.rows, node_weight.rows);
  }
};

// The merged projections of states, and then the other half of the GRU's gates. Those with a bias
// come last, so that one product finds their gradients.
struct Merged {
  struct Range {
    int64_t first, count;
    int64_t end() const { return first + count; }
    template <class S>
    Block<S> rows_of(Block<S> block) const {
      return block.some_rows(first, count);
    }
    template <class S>
    Block<S> columns_of(Block<S> block) const {
      return block.some_columns(first, count);
    }
  };
  Range senders, nodes, receivers, from_state, from_input, projected, biased;

  explicit Merged(const RoundsOperands& args)
      : senders{0, args.link_width},
        nodes{senders.end(), args.part_width},
        receivers{nodes.end(), args.link_width},
        from_state{receivers.end(), 3 * args.state_width},
        from_input{from_state.end(), 3 * args.state_width},
        projected{0, from_state.end()},
        biased{receivers.first, from_input.end() - receivers.first} {}
};

// What all rounds compute at the nodes, or its gradients.
template <class S>
struct NodeValues {
  Block<S> merged, gated;  // the second is p' beside q', from all rounds but the last
  Activations<S> update;

  template <class Memory>
  NodeValues(const RoundsOperands& args, Memory& memory) {
    const Merged parts(args);
    const int64_t nodes = args.edges.receivers;
    merged = memory.take(args.rounds * nodes, parts.from_input.end());
    gated = memory.take((args.rounds - 1) * nodes, 2 * args.link_width);
    update = Activations<S>::beside(
        {parts.from_input.columns_of(merged), parts.from_state.columns_of(merged)}, args, memory);
  }
};

template <class S>
struct Saved {
  // The weights that give the merged projections, p' beside q', and e'.
  Block<S> state_weight, gated_weight, later_weight;
  Block<S> first_term, later_term, states;
  NodeValues<S> at_nodes;
  Block<S> adjacencies;

  Saved(const RoundsOperands& args, Blocks<S> memory)
      : state_weight(memory.take(args.projected_width(), args.state_width + args.kOnes)),
        gated_weight(memory.take(2 * args.link_width, args.part_width)),
        later_weight(memory.take(args.link_width, args.edge_width)),
        first_term(memory.take(args.edges.count, args.link_width)),
        later_term(memory.take(args.edges.count, args.link_width)),
        states(memory.take(args.rounds * args.edges.receivers, state_weight.columns)),
        at_nodes(args, memory),
        adjacencies(memory.take(args.rounds, args.edges.count)) {}
};

template <class S>
class Rounds {
 public:
  Rounds(const Device& device, const RoundsOperands& args)
      : device_(device),
        args_(args),
        nodes_(args.edges.receivers),
        parts_(args),
        update_{device, {args, args.update}},
        link_(args, args.link),
        saved_(args, Blocks<S>(args.saved)) {}

  void forward(void* output) {
    const auto last_states = Block<S>::of(output, nodes_, args_.state_width);
    const Block<S> edges = update_.in.edges;
    merge_weights();
    multiply<S>(device_, {saved_.later_weight, link_.of_message(2), update_.in.edge_weight});
    multiply<S>(device_, {saved_.first_term, edges, transposed(link_.first_weight)});
    multiply<S>(device_, {saved_.later_term, edges, transposed(saved_.later_weight)});

    const Block<S> weight = saved_.state_weight.some_columns(0, args_.state_width + 1);
    for (int64_t round = 0; round < args_.rounds && !interrupted(); ++round) {
      const bool last = round == args_.rounds - 1;
      multiply<S>(device_, {parts_.projected.columns_of(in_round(round, saved_.at_nodes.merged)),
                            in_round(round, saved_.states).some_columns(0, weight.columns),
                            transposed(weight)});
      run(device_, EdgeMlp{link_mlp(round), last_states[nodes_], saved_.adjacencies[round]});
      update_.forward(messages(round), states(round), in_round(round, saved_.at_nodes.update),
                      last ? last_states : states(round + 1));
      if (last) break;
      multiply<S>(device_, {in_round(round, saved_.at_nodes.gated), messages(round).nodes,
                            transposed(saved_.gated_weight)});
    }
  }

  void backward(const GpnnRoundsGrad& args) {
    Gradients by(device_, args);
    for (int64_t round = args.rounds - 1; round >= 0; --round) {
      if (interrupted()) return;
      round_backward(round, Block<S>::of(args.grad, nodes_, args.state_width), by);
    }
    update_.finish_backward(args.edges, saved_.adjacencies, saved_.at_nodes.update,
                            by.at_nodes.update, by.update);
    edge_terms_backward(by);
    merged_weights_backward(by);
  }

 private:
  struct Gradients {
    UpdateBlocks<S> update;
    LinkBlocks<S> link;
    Scratch<S> scratch;
    NodeValues<S> at_nodes;
    // `first_layer` is that of the round last done, and so in the end that of e.
    Block<S> states, first_layer, later_term, logits, gates;
    Block<S> mlp;  // a row for each round: the four tensors of LinkBlocks::mlp, one after the other

    Gradients(const Device& device, const GpnnRoundsGrad& args)
        : update(args, args.update_grad),
          link(args, args.link_grad),
          scratch(device),
          at_nodes(args, scratch),
          states(scratch.present(update.states)),
          first_layer(scratch.take(args.edges.count, args.link_width)),
          later_term(scratch.take(args.edges.count, args.link_width)),
          logits(scratch.take(1, args.edges.count)),
          gates(scratch.take(1, args.edges.count)),
          mlp(scratch.take(args.rounds, args.units * (args.link_width + 2) + 1)) {}
  };

  bool interrupted() { return interrupt_.requested(args_.edges.count * args_.link_width); }

  template <class Stacked>
  Stacked in_round(int64_t round, const Stacked& all) const {
    return all.some_rows(round * nodes_, nodes_);
  }
  Block<S> states(int64_t round) const {
    return in_round(round, saved_.states).some_columns(0, args_.state_width);
  }
  Messages<S> messages(int64_t round) const {
    return {args_.edges, saved_.adjacencies[round],
            parts_.nodes.columns_of(in_round(round, saved_.at_nodes.merged)), update_.in.edges};
  }

  MlpOperands link_mlp(int64_t round) {
    const auto rows = [](Block<S> block, int64_t first = 0) {
      return Rows{block.data + first, block.stride};
    };
    const Block<S> merged = in_round(round, saved_.at_nodes.merged);
    MlpOperands mlp{args_.edges,
                    args_.dtype,
                    args_.link_width,
                    args_.units,
                    rows(merged, parts_.receivers.first),
                    rows(merged, parts_.senders.first)};
    mlp.features = rows(round ? saved_.later_term : saved_.first_term);
    if (round) {
      const Block<S> gated = in_round(round - 1, saved_.at_nodes.gated);
      mlp.gated_receivers = rows(gated), mlp.gated_senders = rows(gated, args_.link_width);
      mlp.gates = saved_.adjacencies[round - 1];
    }
    mlp.weight = args_.link.weight, mlp.bias = args_.link.bias;
    mlp.readout = args_.link.readout, mlp.readout_bias = args_.link.readout_bias;
    mlp.masks = args_.masks + round * args_.edges.count * mlp.mask_words();
    mlp.prepared_weights = &prepared_weights_;
    return mlp;
  }

  // Calls pair(a part of the merged weights, the weight that it stands for).
  template <class Pair>
  void pair_weights(Block<S> of_states, Block<S> gated, const UpdateBlocks<S>& update,
                    const LinkBlocks<S>& link, const Pair& pair) const {
    pair(parts_.senders.rows_of(of_states), link.sender_weight);
    pair(parts_.nodes.rows_of(of_states), link.node_weight);
    pair(parts_.receivers.rows_of(of_states), link.receiver_weight);
    pair(parts_.from_state.rows_of(of_states), update.weight_hh);
    for (int end = 0; end < 2; ++end)
      pair(gated.some_rows(end * args_.link_width, args_.link_width), link.of_message(end));
  }

  void merge_weights() const {
    const int64_t width = args_.state_width;
    Copies<S> copies;
    pair_weights(saved_.state_weight.some_columns(0, width), saved_.gated_weight, update_.in, link_,
                 [&](Block<S> part, Block<S> weight) { copies.add(part, weight); });
    const Block<S> biases = saved_.state_weight.some_columns(width, args_.kOnes);
    copies.fill(biases.some_rows(0, parts_.receivers.first), 0);
    copies.fill(parts_.receivers.rows_of(biases), 0, link_.receiver_bias.data);
    copies.fill(parts_.from_state.rows_of(biases), 0);  // the GRU adds its own
    copies.add(states(0), update_.in.states);
    copies.fill(saved_.states.some_columns(width, args_.kOnes), 1);
    copy(device_, copies);
  }

  // `grad` is that of the output: of the last states, with the logits' in the row after them.
  void round_backward(int64_t round, Block<S> grad, const Gradients& by) {
    const bool last = round == args_.rounds - 1;
    const Activations<S> update = in_round(round, by.at_nodes.update);
    update_.backward(last ? grad : by.states, states(round),
                     in_round(round, saved_.at_nodes.update), update, by.states);
    update_.adjacency_grad({messages(round), update.summed, update.edge_sums, by.logits.data, true,
                            last ? nullptr : by.gates.data, last ? grad[nodes_] : nullptr});

    Blocks<S> layers(by.mlp[round]);
    const auto layer = [&](int k) {
      return layers.take(by.link.mlp[k].rows, by.link.mlp[k].columns).data;
    };
    run(device_, EdgeMlpGrad{link_mlp(round), by.logits.data, nullptr, nullptr, by.first_layer.data,
                             by.gates.data, layer(0), layer(1), layer(2), layer(3), round > 0,
                             /*stops_at_first_layer=*/true});

    const Block<S> merged = in_round(round, by.at_nodes.merged);
    const Block<S> nodes = parts_.nodes.columns_of(merged);
    TermsGrad<S> terms{{args_.edges, saved_.adjacencies[round], update.summed, nodes},
                       by.first_layer,
                       parts_.receivers.columns_of(merged),
                       parts_.senders.columns_of(merged)};
    if (round) {
      terms.gates = saved_.adjacencies[round - 1];
      terms.gated = in_round(round - 1, by.at_nodes.gated);
      terms.edge_term = by.later_term, terms.adds = !last;
    }
    each_node<S>(device_, nodes_, greater(args_.link_width, args_.part_width), terms);
    if (!last)
      multiply<S>(device_, {nodes, in_round(round, by.at_nodes.gated), saved_.gated_weight, true});
    if (round == 0 && !by.update.states.data) return;
    multiply<S>(device_, {by.states, parts_.projected.columns_of(merged),
                          saved_.state_weight.some_columns(0, args_.state_width), true});
  }

  void edge_terms_backward(Gradients& by) const {
    const Block<S> edges = update_.in.edges;
    const Block<S> later_weight = by.scratch.take(args_.link_width, args_.edge_width);
    multiply<S>(device_, {by.link.first_weight, transposed(by.first_layer), edges});
    multiply<S>(device_, {later_weight, transposed(by.later_term), edges});
    multiply<S>(device_, {by.link.of_message(2), later_weight, transposed(update_.in.edge_weight)});
    multiply<S>(device_,
                {by.update.edge_weight, transposed(link_.of_message(2)), later_weight, true});
    if (!by.update.edges.data) return;
    multiply<S>(device_, {by.update.edges, by.first_layer, link_.first_weight, true});
    multiply<S>(device_, {by.update.edges, by.later_term, saved_.later_weight, true});
  }

  void merged_weights_backward(Gradients& by) const {
    const int64_t width = args_.state_width;
    const Block<S> merged = by.at_nodes.merged, gated = by.at_nodes.gated;
    const Block<S> state_weight = by.scratch.take(parts_.projected.count, width);
    const Block<S> gated_weight = by.scratch.take(gated.columns, args_.part_width);
    const Block<S> biases = by.scratch.take(1, merged.columns);
    multiply<S>(device_, {state_weight, transposed(parts_.projected.columns_of(merged)),
                          saved_.states.some_columns(0, width)});
    multiply<S>(device_,
                {gated_weight, transposed(gated),
                 parts_.nodes.columns_of(saved_.at_nodes.merged.some_rows(0, gated.rows))});
    multiply<S>(device_,
                {parts_.biased.columns_of(biases), transposed(saved_.states.some_columns(width, 1)),
                 parts_.biased.columns_of(merged)});

    Copies<S> copies;
    pair_weights(state_weight, gated_weight, by.update, by.link,
                 [&](Block<S> part, Block<S> weight) { copies.add(weight, part); });
    copies.add(by.link.receiver_bias, parts_.receivers.columns_of(biases));
    copies.add(by.update.bias_hh, parts_.from_state.columns_of(biases));
    copies.add(by.update.bias_ih, parts_.from_input.columns_of(biases));
    Blocks<S> layers(by.mlp.data);
    for (const Block<S>& layer : by.link.mlp)
      copies.add(layer, layers.take(layer.rows, layer.columns), args_.rounds, by.mlp.stride);
    copy(device_, copies);
  }

  const Device& device_;
  const RoundsOperands& args_;
  const int64_t nodes_;
  const Merged parts_;
  const Update<S> update_;
  const LinkBlocks<S> link_;
  const Saved<S> saved_;
  std::optional<Allocation> prepared_weights_;
  Interrupt interrupt_;
};

void run(const Device& device, const GpnnRounds& args) {
  with_compute_type(args.dtype, [&](auto scalar) {
    Rounds<decltype(scalar)>(device, args).forward(args.output);
  });
}

void run(const Device& device, const GpnnRoundsGrad& args) {
  with_compute_type(args.dtype,
                    [&](auto scalar) { Rounds<decltype(scalar)>(device, args).backward(args); });
}

}  // namespace hk::HK_TARGET
