#pragma once

#include "common/device.h"

namespace hk {

enum class PoseLayout { rotation, matrix3x4, matrix4x4, tq };

struct LieMap {
  enum class Direction { exp, log } direction;
  PoseLayout layout;
  DType dtype;
  int64_t count;
  const void* input;
  const void* grad;  // null in the forward pass
  void* output;      // the result, or the gradient of the input
};

HK_KERNEL(LieMap)

}  // namespace hk
