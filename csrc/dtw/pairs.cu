// A block owns a pair, with threads along its anti-diagonals and a barrier between them (see
// diagonals.h). The last few diagonals sit in shared memory if they fit. Few channels are bound by
// the latency of a step, many by loads from L1.
#include "common/launch.cuh"
#include "common/warp.cuh"

namespace hk::cuda {

template <class T, class Like>
using Lanes = T;

HK_FN int8_t low_bytes(int32_t word) { return word; }
HK_FN double widened(double value, int) { return value; }
template <class S>
HK_FN S narrowed(const double* halves) {
  return halves[0];
}

}  // namespace hk::cuda

#include "dtw/pair_stages.h"

namespace hk::cuda {
namespace {

constexpr int kMostThreads = 512, kSharedBytes = 48 * 1024;

struct Block {
  int rank, size;

  __device__ void sync() const { __syncthreads(); }
  __device__ bool stopped(int64_t) const { return false; }
};

template <class Sweep, class S>
__global__ void __launch_bounds__(kMostThreads)
    sweep_pairs(const __grid_constant__ PairChunk<S> chunk) {
  const Pair<S> pair(chunk, blockIdx.x);
  if (pair.skipped()) return;
  char* state =
      chunk.state_bytes <= kSharedBytes ? reinterpret_cast<char*>(shared_memory) : pair.state();
  Sweep(pair, state).run(Block{static_cast<int>(threadIdx.x), static_cast<int>(blockDim.x)});
}

template <class Stage>
__global__ void run_stage(const __grid_constant__ Stage stage) {
  if (global_thread() < stage.count()) stage(global_thread());
}

struct Runner {
  const Device& device;

  int64_t bytes_wanted(int64_t) const { return int64_t{1} << 33; }

  template <class Stage>
  void each(const Stage& stage, int64_t) const {
    launch(device, run_stage<Stage>, grid_covering(stage.count()), stage);
  }

  template <class Sweep, class S>
  bool sweep(const PairChunk<S>& chunk) const {
    const int threads = lesser<int64_t>(kMostThreads, round_up(chunk.width + 1, kWarp));
    const int shared = chunk.state_bytes <= kSharedBytes ? chunk.state_bytes : 0;
    launch(device, sweep_pairs<Sweep, S>, {chunk.slots(), threads, shared}, chunk);
    return true;
  }
};

}  // namespace

void run(const Device& device, const DtwPairs& args) {
  Runner runner{device};
  with_compute_type(args.dtype,
                    [&](auto scalar) { run_chunks<decltype(scalar)>(device, args, runner); });
}

}  // namespace hk::cuda
