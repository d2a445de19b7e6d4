#pragma once

#include "core/common/device.h"
#include "core/graph/edges.h"

namespace hk {

// Weights [edges, heads] are always in the compute type of `dtype`.
struct Weighted {
  Edges edges;
  DType dtype;
  int heads;
  int64_t head_width;
  const void* weights;
  Rows values;
  bool values_per_edge;  // else per node
};

// At each node of `side`, the weighted sum of its edges' values.
struct WeightedSum : Weighted {
  Side side;
  void* output;
};

// From the gradient of the sums at the receivers. Either result may be null.
struct WeightedSumGrad : Weighted {
  Rows grad;
  void* weights_grad;
  void* edge_values_grad;
};

// Normalises weights over each receiver's edges. With `grad`, gives the gradient of the raw
// weights instead, and `weights` are the normalised ones.
struct NormalizeWeights {
  enum class Mode { mean, softmax } mode;
  Edges edges;
  DType dtype;
  int heads;
  const void* weights;
  const void* grad;
  void* output;
};

HK_KERNEL(WeightedSum)
HK_KERNEL(WeightedSumGrad)
HK_KERNEL(NormalizeWeights)

}  // namespace hk
