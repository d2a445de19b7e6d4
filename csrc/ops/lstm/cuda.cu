// A thread owns one channel of one row. The products between steps take the time.
#include "core/common/launch.cuh"
#include "ops/lstm/math.h"

namespace hk::cuda {
namespace {

template <class S, class Args>
__global__ void cell_kernel(Args args) {
  const int64_t row = quotient(global_thread(), args.width);
  if (row < args.rows) apply<S>(args, row, global_thread() - row * args.width);
}

template <class Args>
void each_cell(const Device& device, const Args& args) {
  with_compute_type(args.dtype, [&](auto scalar) {
    launch(device, cell_kernel<decltype(scalar), Args>, grid_covering(args.rows * args.width),
           args);
  });
}

}  // namespace

void run(const Device& device, const LstmForward& args) { each_cell(device, args); }
void run(const Device& device, const LstmBackward& args) { each_cell(device, args); }

}  // namespace hk::cuda
