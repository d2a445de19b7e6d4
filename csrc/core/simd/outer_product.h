// The step of a matrix product whose tile of the result stays in registers.
#pragma once

#include "core/simd/pack.h"

namespace hk::HK_TARGET {

// sums[r][p] += column[r * row_stride] * row[p * pack_stride]
template <class V, int Rows, int Packs>
HK_FN void add_outer_product(V (&sums)[Rows][Packs], const Scalar<V>* column, int64_t row_stride,
                             const V* row, int64_t pack_stride) {
  HK_UNROLL
  for (int r = 0; r < Rows; ++r) {
    HK_UNROLL
    for (int p = 0; p < Packs; ++p) sums[r][p] += row[p * pack_stride] * column[r * row_stride];
  }
}

}  // namespace hk::HK_TARGET
