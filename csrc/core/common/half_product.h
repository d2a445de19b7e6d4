#pragma once

#include "core/common/dtype.h"

namespace hk {

// out[rows, columns] = a[rows, depth] * b[columns, depth]^T on the tensor cores, with float32 sums,
// on torch's current stream.
void half_product(const Half* a, int64_t rows, const Half* b, int64_t columns, int64_t depth,
                  float* out);

}  // namespace hk
