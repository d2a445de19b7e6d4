// DTW pair by pair on the CPU. A thread owns a pair, with lanes along its anti-diagonals (see
// pair.h), or threads share the strips of a few long pairs (see cpu_relay.h). Bound by arithmetic.
#include "core/common/for_size.h"

#include <atomic>

#include "ops/dtw/cpu_slope_sums.h"
#include "ops/dtw/cpu_strips.h"
#include "ops/dtw/pair_stages.h"

namespace hk::HK_TARGET {
namespace {

int strips_together(const Recurrence& rule) {
  return kRegisters < 32 && rule.gamma ? 2 : kMostTogether;
}

// Strips [first, end). Whoever sweeps a pair's last strip also does what follows.
template <class S>
__attribute__((noinline)) void sweep_pair(const Pair<S>& pair, Relay& relay, int first, int end) {
  if (first == 0 && !pair.chunk.pass.again) pair.faults() = 0;
  S total;
  with_forward_cells(pair.chunk, [&](auto kind) {
    using Cells = typename decltype(kind)::type;
    // In a narrow band, few strips have cells on one diagonal.
    const bool narrow = lesser(pair.band.high - pair.band.low, pair.columns) < 6 * kSide<S>;
    total = narrow || strips_together(pair.args) == 2
                ? sweep_down<Cells, 2>(pair, relay, first, end)
                : sweep_down<Cells, kMostTogether>(pair, relay, first, end);
  });
  if (end < pair.strips() || relay.interrupt.requested(0)) return;
  pair.finish(total);
  if (!pair.chunk.has_tables || !pair.has_alignment()) return;
  if (pair.args.direction) sweep_down<ChangeCells<S>, 2>(pair, relay, 0, end);
  with_flow_cells(pair.chunk, [&](auto kind) { sweep_up<typename decltype(kind)::type>(pair); });
}

template <class S>
struct Runner {
  Interrupt interrupt;

  void lay_out(PairChunk<S>& chunk) const {
    const auto pitch_for = [](int time) {  // off a power of two
      return (round_up(time, kSide<S>) + 2 * SeriesRange<S>::kMargin) | 16;
    };
    chunk.x.pitch = pitch_for(chunk.args.x.time);
    chunk.y.pitch = pitch_for(chunk.args.y.time);
    // Past this, sweeping twice takes no longer than filling fresh memory.
    chunk.fit_record(int64_t{1024} * chunk.diagonals());
    chunk.lay_out(0);
  }

  // Enough pairs to even out the threads, and few enough to stay in cache.
  int64_t bytes_wanted(int64_t each) const {
    return thread_count() * greater<int64_t>(1 << 20, thread_count() > 1 ? 2 * each : each);
  }

  template <class Stage>
  void each(const Stage& shared, int64_t work) const {
    parallel_for(shared.count(), ceil_div(1 << 15, work), [&](int64_t begin, int64_t end) {
      const Stage stage = shared;  // a local copy cannot alias the stores
      for (int64_t index = begin; index < end; ++index) stage(index);
    });
  }

  void take(const PairChunk<S>& chunk, bool of_y, bool finite_only = false) const {
    const DtwPairs& args = chunk.args;
    if (!args.channels) return;
    each(FillPlanes<S>{of_y ? args.y : args.x, of_y ? chunk.y : chunk.x, args.channels, of_y,
                       finite_only},
         4 * args.channels + 16);
  }

  bool sweep(const PairChunk<S>& shared) {
    const Pass pass = shared.pass;
    const int64_t slots = shared.slots();
    const double work = 1.0 * slots * work_of_pair(shared, shared.args.channels + 8);
    const int threads = clamp<double>(work / (1 << 15), 1, thread_count());
    const bool relayed = slots < threads && shared.tiles >= 4 * Relay::kLeg;
    for (int64_t slot = 0; relayed && slot < slots; ++slot)
      std::fill_n(Pair<S>::in_slot(shared, slot).progress(pass.first), pass.count, 0);
    const int height = relayed ? strips_together(shared.args) : pass.count;
    const int64_t tasks = slots * ceil_div(pass.count, height);

    std::atomic<int64_t> next{0};
    const auto any_left = [&] { return next < tasks && !interrupt.requested(0); };
    parallel_for(threads, 1, [&](int64_t, int64_t) {
      const PairChunk<S> chunk = shared;
      Relay relay(interrupt);
      for (int64_t task; (task = next++) < tasks;) {
        const int turn = quotient(task, slots), first = pass.first + turn * height;
        const auto pair = Pair<S>::in_slot(chunk, task - turn * slots);
        const int end = lesser(lesser(first + height, pass.first + pass.count), pair.strips());
        if (first >= end || !pair.needs_sweep()) continue;
        const auto sweep_some = [&] { sweep_pair(pair, relay, first, end); };
        relayed ? relay.take_turn(sweep_some, any_left) : sweep_some();
      }
    });
    return !interrupt.requested(0);
  }

  // Threads share the channels of a pair if there are too few pairs.
  void sum_slopes(const PairChunk<S>& chunk) const {
    // Past an open end, y may have infinite frames that no path meets.
    if (chunk.args.open()) take(chunk, true, true);
    const int shares = ceil_div(thread_count(), chunk.slots());
    const int share = round_up(ceil_div(chunk.args.channels, shares), 16);
    each(SumSlopes<S>{chunk, share}, work_of_pair(chunk, lesser(share, chunk.args.channels)));
  }

  static int64_t work_of_pair(const PairChunk<S>& chunk, int64_t of_step) {
    return int64_t{chunk.strips} * chunk.tiles * kSide<S> * of_step;
  }
};

}  // namespace

void run(const Device& device, const DtwPairs& args) {
  with_compute_type(args.dtype, [&](auto scalar) {
    Runner<decltype(scalar)> runner;
    run_chunks<decltype(scalar)>(device, args, runner);
  });
}

}  // namespace hk::HK_TARGET
