#pragma once

#include "core/common/cublas.h"

namespace hk {

// out[rows, columns] = a[rows, depth] * b[columns, depth]^T on the tensor cores, with float32 sums,
// on torch's current stream.
inline void half_product(const Half* a, int64_t rows, const Half* b, int64_t columns, int64_t depth,
                         float* out) {
  cublas_product(DType::float16, {a, depth, false}, {b, depth, true}, depth,
                 {out, rows, columns, columns});
}

}  // namespace hk
