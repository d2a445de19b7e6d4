#pragma once

#include "core/broadcast/args.h"
#include "core/common/device.h"
#include "core/graph/edges.h"

namespace hk {

struct EdgeOperands {
  Edges edges;
  DType dtype;
  Rows receivers, senders;
  Rows features;  // per edge; may be null
  int64_t receiver_width, sender_width, feature_width;
};

struct EdgeConcat : EdgeOperands {
  void* output;
};

struct Activation {
  enum class Kind { none, leaky_relu, silu } kind;
  double slope;  // below zero; a ReLU has 0

  bool is_relu() const { return kind == Kind::leaky_relu && slope == 0; }
};

struct EdgeSum : EdgeOperands {
  Activation activation;
  void* output;
};

// Multiplies `grad` by the activation's derivative of this order, which is 1, or for SiLU 1 or 2.
// `features_grad` gets the products, and with `at_nodes` the others get their sums. It is null with
// no activation, and may be so with a ReLU and `at_nodes`.
struct EdgeSumGrad : EdgeOperands {
  Activation activation;
  int order;
  Rows grad;
  bool at_nodes;
  void *receivers_grad, *senders_grad, *features_grad;
  // For SiLU, or else null: tangents of the operands, whose sum is one more factor. `grad` may then
  // be null, and stands for ones.
  const EdgeOperands* tangents;
};

struct BoxPairs {
  static constexpr int kFeatures = 36;
  static constexpr int kGradients = 8;  // the receiver's box, then the sender's

  RecordMap map;
  bool backward;
  bool along_tangent;  // of the two boxes, which follow the other inputs
};

HK_KERNEL(EdgeConcat)
HK_KERNEL(EdgeSum)
HK_KERNEL(EdgeSumGrad)
HK_KERNEL(BoxPairs)

}  // namespace hk
