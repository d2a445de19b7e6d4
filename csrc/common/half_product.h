#pragma once

#include "common/device.h"

namespace hk {

// out[rows, columns] = a[first_row + rows, depth] * b[columns, depth]^T on the tensor cores,
// through torch's cuBLAS. a and b are float16; the sums and `out` are float32.
void half_product(const Allocation& a, int64_t first_row, int64_t rows, const Allocation& b,
                  int64_t columns, int64_t depth, const Allocation& out);

}  // namespace hk
