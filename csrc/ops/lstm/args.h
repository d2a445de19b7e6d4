#pragma once

#include "core/common/device.h"

namespace hk {

// One time step of `rows` sequences. Gates are [rows, 4 width], in torch's order: input, forget,
// candidate, output. `previous_cell` is null where sequences start afresh.
struct LstmStep {
  DType dtype;
  int64_t rows, width;
  const void* previous_cell;
  void* gates;
  void* cell;
};

// `gates` comes in holding the previous hidden state's share, and goes out activated.
struct LstmForward : LstmStep {
  const void* inputs;
  void* hidden;
};

// The first `carried` rows go on to the next step, which has left their gradients in the carries.
struct LstmBackward : LstmStep {
  const void *hidden_grad, *cell_grad;
  int64_t carried;
  void *hidden_carry, *cell_carry;
  void* gates_grad;
};

HK_KERNEL(LstmForward)
HK_KERNEL(LstmBackward)

}  // namespace hk
