#pragma once

#include "core/common/device.h"
#include "core/graph/edges.h"

namespace hk {

// Weights [edges, heads] are always in the compute type of `dtype`. Null stands for ones.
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
  bool mean;

  // The plain sum of the first `width` columns of per-edge rows.
  static WeightedSum of_edge_rows(const Edges& edges, DType dtype, Side side, Rows rows,
                                  int64_t width, void* output) {
    return {{edges, dtype, 1, width, nullptr, rows, true}, side, output};
  }
};

// At each receiver, the largest or the smallest weighted value, in the compute type.
struct WeightedExtreme : Weighted {
  bool largest;
  void* output;
};

// How many edges tie for each extreme. Both are contiguous, in the compute type.
struct CountWinners : Weighted {
  const void* extremes;
  void* output;
};

// `shares` is the gradient of the extremes over that count, laid out alike. Either result may be
// null.
struct WeightedExtremeGrad : Weighted {
  const void *extremes, *shares;
  void *weights_grad, *values_grad;
};

// From the gradient of the sums at the receivers. Either result may be null.
struct WeightedSumGrad : Weighted {
  Rows grad;
  void* weights_grad;
  void* edge_values_grad;
};

// Normalises weights over each receiver's edges. With `grad`, gives the gradient of the raw
// weights instead, and `weights` are the normalised ones. For a mean, null weights are ones.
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
HK_KERNEL(WeightedExtreme)
HK_KERNEL(CountWinners)
HK_KERNEL(WeightedExtremeGrad)
HK_KERNEL(NormalizeWeights)

}  // namespace hk
