#pragma once

#include <optional>

#include "core/common/device.h"
#include "core/graph/edges.h"

namespace hk {

// first = relu(p_v + q_w + gate_vw (p'_v + q'_w + e_vw)), second = relu(weight first + bias), and
// the result is readout . second + readout_bias. The gate, e, and p' with q' may be null.
struct MlpOperands {
  static constexpr int kMaskBits = 32;

  Edges edges;
  DType dtype;
  int64_t width, units;  // of the first layer and of the second
  Rows receivers, senders, gated_receivers, gated_senders, features;
  const void* gates;
  const void *weight, *bias, *readout, *readout_bias;
  // [edges, mask_words()]: a bit for each open unit of the second layer. With it, the backward
  // pass needs none of that layer's values, and its products have a factor that is 0 or 1.
  uint32_t* masks;
  // If not null, calls of one pass with the same weights keep what they make of them here.
  std::optional<Allocation>* prepared_weights;

  HK_FN int64_t mask_words() const { return ceil_div(units, kMaskBits); }
  HK_FN bool is_open(int64_t edge, int64_t unit) const {
    return masks[edge * mask_words() + unit / kMaskBits] >> unit % kMaskBits & 1;
  }
};

// Throws unless the kernels can take layers of these sizes.
void check_mlp_widths(int64_t width, int64_t units);

struct EdgeMlp : MlpOperands {
  void *output, *sigmoids;  // the second, of the output, may be null
};

struct EdgeMlpGrad : MlpOperands {
  const void* grad;
  // [nodes, 1 or 2, width]: of p or q, and then of p' or q'.
  void *receivers_grad, *senders_grad;
  void *features_grad, *gates_grad;  // the first is also scratch, and so never null
  void *weight_grad, *bias_grad, *readout_grad, *readout_bias_grad;
  bool gated_nodes;  // a null pointer cannot tell, as empty tensors have one too
  // Leaves the first layer's gradient in features_grad, and finds none for the nodes.
  bool stops_at_first_layer;
};

HK_KERNEL(EdgeMlp)
HK_KERNEL(EdgeMlpGrad)

}  // namespace hk
