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

struct EdgeSum : EdgeOperands {
  bool relu;
  void* output;
};

// `features_grad` is null unless there are both a ReLU and features.
struct EdgeSumGrad : EdgeOperands {
  bool relu;
  Rows grad;
  void *receivers_grad, *senders_grad, *features_grad;
};

// Sums columns [first, first + width) of per-edge rows at one side's nodes.
struct SumEdgeRows {
  Edges edges;
  DType dtype;
  Side side;
  Rows rows;
  int64_t first, width;
  void* output;
};

struct BoxPairs {
  static constexpr int kFeatures = 36;
  static constexpr int kGradients = 8;  // the receiver's box, then the sender's

  RecordMap map;
  bool backward;
};

HK_KERNEL(EdgeConcat)
HK_KERNEL(EdgeSum)
HK_KERNEL(EdgeSumGrad)
HK_KERNEL(SumEdgeRows)
HK_KERNEL(BoxPairs)

}  // namespace hk
