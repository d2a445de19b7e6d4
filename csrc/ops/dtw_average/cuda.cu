// A pair per thread, with a warp's scratch interleaved. Bound by the latency of the caches.
#include "core/common/launch.cuh"
#include "core/common/warp.cuh"
#include "ops/dtw_average/lanes.h"

namespace hk::cuda {
namespace {

template <class S>
__global__ void path_sums_kernel(DtwPathSums args, S* all_frames, Turns* all_turns) {
  using Lanes = PathLanes<S, kWarp>;
  const int64_t warp_start = global_thread() - lane_index();
  S* const frames = all_frames + warp_start * Lanes::frames_size(args) + lane_index();
  Turns* const turns = all_turns + warp_start * Lanes::turns_size(args) + lane_index();
  for (int64_t pair = global_thread(); pair < args.x.count;
       pair += int64_t{gridDim.x} * blockDim.x) {
    const auto copy = [&](const SeriesBatch& side, S* to) {
      const int64_t size = int64_t{side.time} * args.channels;
      for (int64_t i = 0; i < size; ++i)
        to[i * kWarp] = static_cast<const S*>(side.values)[pair * size + i];
      return to + size * kWarp;
    };
    copy(args.y, copy(args.x, frames));
    const Lanes lanes{args, frames, turns, {start_summary<S>(args.y, pair).length}};
    lanes.sweep();
    lanes.write_sums(0, pair);
  }
}

}  // namespace

void run(const Device& device, const DtwPathSums& args) {
  with_compute_type(args.dtype, [&](auto scalar) {
    using S = decltype(scalar);
    const int64_t frame_bytes = kWarp * PathLanes<S, kWarp>::frames_size(args) * sizeof(S);
    const int64_t turn_bytes = kWarp * PathLanes<S, kWarp>::turns_size(args) * sizeof(Turns);
    const int64_t warps = clamp<int64_t>(args.memory_limit / (frame_bytes + turn_bytes), 1,
                                         ceil_div(args.x.count, kWarp));
    const Allocation frames(device, warps * frame_bytes), turns(device, warps * turn_bytes);
    launch(device, path_sums_kernel<S>, {warps, kWarp}, args, frames.as<S>(), turns.as<Turns>());
  });
}

}  // namespace hk::cuda
