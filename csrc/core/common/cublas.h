#pragma once

#include "core/common/dtype.h"

namespace hk {

// Matrices are row-major, with rows `stride` values apart.
struct CublasFactor {
  const void* data;
  int64_t stride;
  bool transposed;
};

struct CublasResult {
  void* data;
  int64_t rows, columns, stride;
};

// out = left * right, or with `adds`, out += left * right, on torch's current stream. Factors of
// float16 give float32, by the tensor cores. Those of float32 are never rounded to TF32.
void cublas_product(DType dtype, CublasFactor left, CublasFactor right, int64_t depth,
                    CublasResult out, bool adds = false);

}  // namespace hk
