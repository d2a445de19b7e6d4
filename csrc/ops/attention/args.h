// Attention and its gradients are passes over the nodes of one side. At each node and head, a pass
//   1. finds a logit for each edge, from a sum over the head's channels;
//   2. takes the softmax of the logits, or the gradient of that softmax;
//   3. adds up the edges' rows, each times a weight, which may be what step 2 has just found.
// The forward pass is one such pass by receiver. The backward pass is another, and then step 3
// alone by sender. Arrays [edges, heads] are in the compute type of `dtype`.
#pragma once

#include "core/common/device.h"
#include "core/graph/edges.h"

namespace hk {

// A function of the node's own row x, and of y: the row at the edge's other end plus the edge's.
enum class Term {
  other,           // y
  product,         // x y
  additive,        // a LeakyReLU(x + y)
  additive_slope,  // its derivative
};

struct EdgeTerms {
  Term term;
  int64_t width;             // of a head
  Rows own, other, edge;     // the last may be null
  const void* coefficients;  // a, as one row; null for ones
  double negative_slope;
  // The term is multiplied by `scale`, and by `dropout` [edges, heads] unless that is null.
  double scale;
  const void* dropout;
  bool aligned;  // set on CUDA: whether the rows can be read several channels at a time
};

// Steps 1 and 2. A logit is the sum of the terms, plus `bias`, which may be null.
struct EdgeSoftmax {
  EdgeTerms terms;
  const void* bias;
  // If not null: the forward pass's softmax, whose gradients the logits then are.
  const void* softmax;
  void* output;  // null to skip both steps
};

// Step 3. `edge_output` may be null, and else gets each edge's share of the sum.
struct NodeSum {
  EdgeTerms terms;
  const void* weights;
  void *output, *edge_output;
};

struct AttentionPass {
  static constexpr int kMostSums = 2;

  Edges edges;
  Side side;
  DType dtype;
  int heads;
  EdgeSoftmax softmax;
  int sum_count;
  NodeSum sums[kMostSums];
};

// On the CPU: dot-product scores on a dense graph that has edges, and no features on them. Nothing
// is kept for each edge, so the backward pass, for which `output` is null, finds the weights again.
struct DenseAttention {
  // A value for each edge and head, at these strides. `data` may be null.
  struct PerEdge {
    const void* data;
    int64_t graph, receiver, sender, head;
  };

  Edges edges;
  DType dtype;
  int heads;
  int64_t key_width, value_width;  // of a head
  double scale;
  Rows query, key, value;
  PerEdge bias, dropout;
  void* output;
  Rows grad;
  void *query_grad, *key_grad, *value_grad, *bias_grad;  // any may be null
};

HK_KERNEL(AttentionPass)
HK_KERNEL(DenseAttention)

}  // namespace hk
