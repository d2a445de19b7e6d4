#pragma once

#include "core/common/device.h"
#include "core/graph/edges.h"

namespace hk {

// Each struct of pointers holds contiguous tensors or, in the same shapes, their gradients.

// h_v = GRU(sum over w of A_vw [n_v, n_w, edge_weight e_vw], h_v), with torch's GRUCell.
struct UpdateTensors {
  void *states, *edges, *edge_weight, *weight_ih, *weight_hh, *bias_ih, *bias_hh;
};

// A and n, where the caller gives them.
struct MessageTensors {
  void *adjacency, *nodes;
};

// What makes A and n in each round: n_v = node_weight h_v, and the layers of the link function.
struct LinkTensors {
  void *node_weight, *receiver_weight, *receiver_bias, *sender_weight, *first_weight,
      *message_weight, *weight, *bias, *readout, *readout_bias;
};

struct UpdateOperands {
  Edges edges;
  DType dtype;
  int64_t state_width, edge_width, part_width;  // of h, of e, and of each third of a message
  UpdateTensors update;
  void* saved;  // saved_size() values that the forward pass leaves for the backward pass

  // At each node: the sums of edges and of messages, and both halves of the GRU's gates.
  int64_t saved_size() const {
    return edges.receivers * (edge_width + 3 * part_width + 6 * state_width);
  }
};

struct GpnnUpdate : UpdateOperands {
  MessageTensors messages;
  void* output;
};

struct GpnnUpdateGrad : UpdateOperands {
  MessageTensors messages;
  void* grad;
  UpdateTensors update_grad;  // those of `states` and `edges` are null if not wanted
  MessageTensors messages_grad;
};

struct RoundsOperands : UpdateOperands {
  // Columns after each state, whose ones let a product add a bias. So many keep rows aligned.
  static constexpr int64_t kOnes = 16;

  int64_t rounds, link_width, units;
  LinkTensors link;
  uint32_t* masks;  // those of the edge MLP, for each round

  // Of a state's merged projections: to a sender's term, n, a receiver's term, and the GRU's gates.
  int64_t projected_width() const { return 2 * link_width + part_width + 3 * state_width; }
  // As Saved in rounds.h lays them out.
  int64_t saved_size() const {
    const int64_t padded = state_width + kOnes, nodes = edges.receivers;
    const int64_t weights = projected_width() * padded + link_width * (2 * part_width + edge_width);
    const int64_t round =
        UpdateOperands::saved_size() + nodes * (padded + part_width + 2 * link_width) + edges.count;
    return weights + rounds * round + 2 * link_width * (edges.count + (rounds - 1) * nodes);
  }
};

// The output is the last states, and then the last logits of A.
struct GpnnRounds : RoundsOperands {
  void* output;
};

struct GpnnRoundsGrad : RoundsOperands {
  void* grad;
  UpdateTensors update_grad;
  LinkTensors link_grad;
};

HK_KERNEL(GpnnUpdate)
HK_KERNEL(GpnnUpdateGrad)
HK_KERNEL(GpnnRounds)
HK_KERNEL(GpnnRoundsGrad)

}  // namespace hk
