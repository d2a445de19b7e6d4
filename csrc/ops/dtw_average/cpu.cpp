// A pair per lane, and threads draw packs of pairs from a counter. Bound by the latency of a cell.
#include <atomic>

#include "core/common/interrupt.h"
#include "ops/dtw_average/lanes.h"

namespace hk::HK_TARGET {
namespace {

constexpr double kWorkPerThread = 1 << 16;

template <class S>
void run_typed(const Device& device, const DtwPathSums& args) {
  using V = Pack<S>;
  using Lanes = PathLanes<V, 1>;
  const int64_t packs = ceil_div(args.x.count, kLanes<V>), cells = Lanes::turns_size(args);
  const int64_t size = Lanes::frames_size(args) + ceil_div(cells * sizeof(Turns), sizeof(V));
  const int64_t most = lesser<int64_t>(args.memory_limit / (size * sizeof(V)), packs);
  const int threads =
      clamp<double>(lesser<double>(1.0 * packs * cells / kWorkPerThread, most), 1, thread_count());
  const Allocation scratch(device, threads * size * sizeof(V));

  Interrupt interrupt;
  std::atomic<int64_t> next{0};
  parallel_for(threads, 1, [&](int64_t thread, int64_t) {
    V* const frames = scratch.as<V>() + thread * size;
    Lanes lanes{args, frames, reinterpret_cast<Turns*>(frames + Lanes::frames_size(args))};
    const int64_t x_size = int64_t{args.x.time} * args.channels,
                  y_size = int64_t{args.y.time} * args.channels;
    for (int64_t pack; (pack = next++) < packs && !interrupt.requested(cells * args.channels);) {
      const int64_t first = pack * kLanes<V>,
                    count = lesser<int64_t>(kLanes<V>, args.x.count - first);
      const S *x[kLanes<V>], *y[kLanes<V>];
      for (int64_t lane = 0; lane < kLanes<V>; ++lane) {
        const int64_t pair = first + lesser(lane, count - 1);
        x[lane] = static_cast<const S*>(args.x.values) + pair * x_size;
        y[lane] = static_cast<const S*>(args.y.values) + pair * y_size;
        lanes.lengths[lane] = start_summary<S>(args.y, pair).length;
      }
      interleave(x, x_size, frames);
      interleave(y, y_size, frames + x_size);
      lanes.sweep();
      for (int lane = 0; lane < count; ++lane) lanes.write_sums(lane, first + lane);
    }
  });
}

}  // namespace

void run(const Device& device, const DtwPathSums& args) {
  with_compute_type(args.dtype, [&](auto scalar) { run_typed<decltype(scalar)>(device, args); });
}

}  // namespace hk::HK_TARGET
