// Checks a graph op's tensors against its graph, or against each other when they are dense.
#pragma once

#include "core/common/tensor.h"
#include "core/graph/edges.h"

// The three tensors of a hoikernels.Graph, as a schema and as C++ receive them. None when dense.
#define HK_GRAPH_SCHEMA "Tensor? table, Tensor? receiver_offsets, Tensor? sender_offsets"
#define HK_GRAPH_PARAMETERS                                            \
  const OptionalTensor &table, const OptionalTensor &receiver_offsets, \
      const OptionalTensor &sender_offsets
#define HK_GRAPH table, receiver_offsets, sender_offsets

namespace hk {

struct GraphShapes {
  Edges edges;
  // The leading dimensions of tensors with a row per receiver, per sender and per edge.
  Shape receiver, sender, edge;

  static GraphShapes dense(int64_t graphs, int64_t rows, int64_t columns);
  static GraphShapes packed(HK_GRAPH_PARAMETERS, const Tensor& operand, const char* name);
  // Packed if there is a table; otherwise dense, as the two tensors [B, N, .] and [B, M, .] say.
  static GraphShapes of_nodes(HK_GRAPH_PARAMETERS, const Tensor& receivers,
                              const char* receivers_name, const Tensor& senders);
  // The same, as weights [B, N, M] or [B, N, M, heads] say.
  static GraphShapes of_weights(HK_GRAPH_PARAMETERS, const Tensor& weights, const char* name);
};

// A tensor [..., channels], read where it lies if its rows are evenly spaced, and else a copy.
struct RowTensor : Rows {
  Tensor tensor;
  RowTensor(const Device& device, const Tensor& given);
};

// Checks that `tensor` is [leading..., channels], and returns the channels.
int64_t channels_of(const Tensor& tensor, const char* name, const Shape& leading);
// Checks that `weights` are [edges...] or [edges..., heads], and returns the heads.
int heads_of(const Tensor& weights, const char* name, const Shape& edges);

}  // namespace hk
