// Lanes run across channels and threads across rows. The products between steps take the time.
#include "core/simd/channels.h"

#include "ops/lstm/math.h"

namespace hk::HK_TARGET {
namespace {

template <class Args>
void each_cell(const Args& shared_args) {
  with_compute_type(shared_args.dtype, [&](auto scalar) {
    parallel_for(
        shared_args.rows, ceil_div(8192, shared_args.width), [&](int64_t row, int64_t end) {
          const Args args = shared_args;  // a local copy cannot alias the stores
          for (; row < end; ++row) {
            for_channels<decltype(scalar)>(
                args.width, [&](int64_t c, auto lanes) { apply<decltype(lanes)>(args, row, c); });
          }
        });
  });
}

}  // namespace

void run(const Device&, const LstmForward& args) { each_cell(args); }
void run(const Device&, const LstmBackward& args) { each_cell(args); }

}  // namespace hk::HK_TARGET
