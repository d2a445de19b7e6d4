#pragma once

#include "core/common/device.h"

namespace hk {

// output [rows, columns] = left [rows, depth] right [depth, columns], in float32 on the CPU.
struct MatrixProduct {
  struct Strided {
    const float* data;
    int64_t row_stride, column_stride;
  } left, right;
  int64_t rows, depth, columns;
  float* output;
};

HK_KERNEL(MatrixProduct)

}  // namespace hk
