// DTW pair by pair on CUDA, in three parts: costs, from tiles over the whole GPU; the sweeps, a
// warp to a strip (see pair.h); and the gradients. All the strips of a pair run at once, each two
// tiles behind its neighbour. With many pairs the sweeps are bound by memory, and with few by the
// latency of a step. Where stored costs would leave room for few strips, each warp makes its own.
#include "core/common/async_copy.cuh"
#include "core/common/progress.cuh"
#include "ops/dtw/pair_stages.h"
#include "ops/dtw/slope_sums.cuh"
#include "ops/dtw/strip.cuh"
#include "ops/dtw/strip_costs.cuh"

namespace hk::cuda {
namespace {

// Strips [first, first + count) of every pair.
struct Panel {
  int first, count;
};

template <class S>
struct ClearProgress {
  PairChunk<S> chunk;

  HK_FN int64_t count() const { return chunk.slots() * chunk.pass.count; }
  HK_FN void operator()(int64_t index) const {
    const int64_t slot = quotient(index, chunk.pass.count);
    const int strip = chunk.pass.first + (index - slot * chunk.pass.count);
    const auto pair = Pair<S>::in_slot(chunk, slot);
    *pair.progress(strip) = 0;
    if (strip == 0 && !chunk.pass.again) pair.faults() = 0;
  }
};

template <class Stage>
__global__ void run_stage(const __grid_constant__ Stage stage) {
  if (global_thread() < stage.count()) stage(global_thread());
}

enum class Source { squares, magnitudes, matrices };

// The table is kCosts, or kChanges for the direction.
template <class S, Source From>
__global__ void __launch_bounds__(kCostThreads)
    fill_tiles(const __grid_constant__ PairChunk<S> chunk, Panel panel, Table table) {
  const unsigned across = ceil_div(chunk.tiles, kCostTiles), row = blockIdx.x / across;
  const auto pair = Pair<S>::in_slot(chunk, row / panel.count);
  const int strip = panel.first + row % panel.count;
  const int first_block = pair.blocks_of(strip).first + blockIdx.x % across * kCostTiles;
  if (!pair.needs_sweep() || strip >= pair.strips() || first_block > pair.blocks_of(strip).last)
    return;
  auto& shared = *reinterpret_cast<typename TileCosts<S>::Shared*>(shared_memory);
  TileCosts<S> costs(pair, strip, first_block);
  S* const tile = pair.tile(table, strip, costs.block());
  if constexpr (From == Source::matrices) {
    const void* matrices = table == kCosts ? chunk.args.x.values : chunk.args.direction;
    costs.write_given(shared, matrices, table == kCosts, tile);
  } else {
    costs.template write_differences<From == Source::magnitudes>(shared, tile);
  }
}

// Counters rise from launch to launch, so that none needs clearing in between.
struct Turns {
  static constexpr int kProgressOfSweep = 1 << 20;  // more than a strip has blocks
  unsigned long long* next_task;
  unsigned long long earlier_tasks;
  int earlier_progress;
};

template <class S, class Cells, bool Upwards>
struct SweepShared {
  S inputs[Cells::kInputs][kTileCells<S>];
  typename Strip<S, Cells, Upwards>::Shared links;
};

template <class Cells, class S>
__device__ __forceinline__ void start_copying(const Pair<S>& pair, int strip, int block,
                                              S* target) {
  constexpr int kStep = kChunkValues<S>;
  HK_UNROLL
  for (int n = 0; n < Cells::kInputs; ++n) {
    const S* source = pair.tile(Cells::reads(n), strip, block) + lane_index() * kStep;
    HK_UNROLL
    for (int cell = 0; cell < kTileCells<S>; cell += kWarp * kStep)
      copy_async(target + n * kTileCells<S> + lane_index() * kStep + cell, source + cell);
  }
  commit_copies();
}

// A block is one warp. Tasks go out strip by strip, so a warp waits only for one that has begun.
template <class S, class Cells, bool Upwards>
__global__ void __launch_bounds__(kWarp)
    sweep_strips(const __grid_constant__ PairChunk<S> chunk, Panel panel, Turns turns) {
  using Walk = Strip<S, Cells, Upwards>;
  constexpr bool kFindsTotal = !Upwards && Cells::kWrites != kChanges;
  const int64_t task = from_first_lane(lane_index() == 0 ? atomicAdd(turns.next_task, 1ULL) : 0) -
                       turns.earlier_tasks;
  const int turn = quotient(task, chunk.slots());
  const int strip = panel.first + (Upwards ? panel.count - 1 - turn : turn);
  const auto pair = Pair<S>::in_slot(chunk, task - turn * chunk.slots());
  if (strip >= pair.strips() || !(kFindsTotal ? pair.needs_sweep() : pair.has_alignment())) return;

  auto& shared = *reinterpret_cast<SweepShared<S, Cells, Upwards>*>(shared_memory);
  Walk walk(pair, strip, shared.links);
  const StripCosts<S> costs(pair, strip);
  const int neighbour = strip - Walk::kDirection;
  const bool follows = turn > 0 && neighbour < pair.strips();
  const Span blocks = pair.blocks_of(strip), ahead = pair.blocks_of(neighbour);
  const auto progress_after = [&](int block) {
    return turns.earlier_progress + (Upwards ? Turns::kProgressOfSweep - block : block + 1);
  };
  const int start = Upwards ? blocks.last : blocks.first;
  for (int block = start; blocks.has(block); block += Walk::kDirection) {
    if (kFindsTotal && Cells::kOutputs < 2 && !chunk.panel) {
      auto& frames = *reinterpret_cast<typename StripCosts<S>::Shared*>(&shared + 1);
      costs.write(block, frames, shared.inputs[0]);
    } else if (!Upwards) {
      start_copying<Cells>(pair, strip, block, shared.inputs[0]);
    }
    if (follows)
      wait_for(pair.progress(neighbour), progress_after(clamp(block, ahead.first, ahead.last)));
    walk.enter(block, block == start);

    auto* const outputs = pair.template tile<typename Cells::Output>(Cells::kWrites, strip, block);
    const int steps = pair.steps_in(block);
    bool crossed = true;
    if constexpr (Upwards) {
      crossed = lanes_where(!walk.cells.idle() || walk.entering.parts[0] != 0);
      if (lane_index() == 0) pair.crossed(strip, block) = crossed;
      if (crossed) start_copying<Cells>(pair, strip, block, shared.inputs[0]);
    }
    if (crossed) {
      wait_for_copies<0>();
      sync_warp();
      for (int n = steps; Upwards && n < kWarp; ++n) outputs[n * kWarp + lane_index()] = 0;
      walk.sweep(steps, shared.inputs[0], outputs, chunk.strips * chunk.strip_cells());
    }
    walk.leave(block, crossed);
    if (lane_index() == 0) publish(pair.progress(strip), progress_after(block));
  }
  if constexpr (kFindsTotal) {
    if (strip * kWarp + lane_index() == pair.last_row())
      pair.finish(walk.cells.total(lane_index()));
  }
}

template <class S>
class Runner {
 public:
  explicit Runner(const Device& device)
      : device_(device),
        counter_(device, sizeof(unsigned long long)),
        turns_{zeroed_counter(device, counter_), 0, 0} {}

  // If no tables hold the costs, as many pairs as possible share the room for them. None are stored
  // if that would leave multiprocessors without a strip.
  void lay_out(PairChunk<S>& chunk) const {
    const DtwPairs& args = chunk.args;
    chunk.fit_record(kMostBytes);
    chunk.lay_out(chunk.has_tables ? chunk.strips : 0);
    const int64_t pairs = args.x.count * (args.all_pairs ? args.y.count : 1);
    const int64_t limit = lesser(args.memory_limit, kMostBytes);
    const int64_t strip_bytes = chunk.strip_cells() * sizeof(S);
    const int64_t most = (limit - chunk.slot_bytes) / strip_bytes;
    if (chunk.has_tables || most < lesser<int64_t>(pairs * chunk.strips, multiprocessors(device_)))
      return;
    const int64_t room = greater(limit / pairs - chunk.slot_bytes, chunk.slot_bytes);
    chunk.lay_out(even_block(chunk.strips, lesser(most, room / strip_bytes)));
  }

  int64_t bytes_wanted(int64_t) const { return kMostBytes; }
  void take(const PairChunk<S>&, bool) const {}

  template <class Stage>
  void each(const Stage& stage, int64_t = 0) const {
    launch(device_, run_stage<Stage>, grid_covering(stage.count()), stage);
  }

  bool sweep(const PairChunk<S>& chunk) {
    each(ClearProgress<S>{chunk});
    turns_.earlier_progress = 0;
    const int end = chunk.pass.first + chunk.pass.count, height = chunk.panel ? chunk.panel : end;
    for (int first = chunk.pass.first; first < end; first += height) {
      const Panel panel{first, lesser(height, end - first)};
      if (chunk.panel) fill(chunk, panel, kCosts);
      with_forward_cells(chunk, [&](auto kind) {
        sweep_panel<typename decltype(kind)::type, false>(chunk, panel);
      });
    }
    if (!chunk.has_tables) return true;
    const Panel whole{0, chunk.strips};
    if (chunk.args.direction) {
      fill(chunk, whole, kChanges);
      sweep_panel<ChangeCells<S>, false>(chunk, whole);
    }
    with_flow_cells(
        chunk, [&](auto kind) { sweep_panel<typename decltype(kind)::type, true>(chunk, whole); });
    return true;
  }

  void sum_slopes(const PairChunk<S>& chunk) const {
    const DtwPairs& args = chunk.args;
    const int x_squares = args.x_grad ? ceil_div(args.x.time, kWarp) : 0;
    const int squares = x_squares + (args.y_grad ? ceil_div(args.y.time, kWarp) : 0);
    const int shares = ceil_div(args.channels, SlopeSquare<S>::kChannels);
    const bool manhattan = args.metric == Metric::manhattan;
    launch(device_, manhattan ? cuda::sum_slopes<S, true> : cuda::sum_slopes<S, false>,
           {chunk.slots() * squares * shares, SlopeSquare<S>::kThreads, sizeof(SlopeSquare<S>)},
           chunk, x_squares, squares, shares);
  }

 private:
  static constexpr int64_t kMostBytes = int64_t{1} << 33;

  void fill(const PairChunk<S>& chunk, Panel panel, Table table) const {
    const Metric metric = table == kCosts ? chunk.args.metric : Metric::given;
    const auto kernel = metric == Metric::given       ? fill_tiles<S, Source::matrices>
                        : metric == Metric::manhattan ? fill_tiles<S, Source::magnitudes>
                                                      : fill_tiles<S, Source::squares>;
    const int64_t blocks = chunk.slots() * panel.count * ceil_div(chunk.tiles, kCostTiles);
    launch(device_, kernel, {blocks, kCostThreads, sizeof(typename TileCosts<S>::Shared)}, chunk,
           panel, table);
  }

  template <class Cells, bool Upwards>
  void sweep_panel(const PairChunk<S>& chunk, Panel panel) {
    Grid grid{chunk.slots() * panel.count, kWarp, sizeof(SweepShared<S, Cells, Upwards>)};
    if (!chunk.panel) grid.shared_bytes += sizeof(typename StripCosts<S>::Shared);
    launch(device_, sweep_strips<S, Cells, Upwards>, grid, chunk, panel, turns_);
    turns_.earlier_tasks += grid.blocks;
    if (chunk.has_tables) turns_.earlier_progress += Turns::kProgressOfSweep;
  }

  const Device& device_;
  const Allocation counter_;
  Turns turns_;
};

}  // namespace

void run(const Device& device, const DtwPairs& args) {
  with_compute_type(args.dtype, [&](auto scalar) {
    Runner<decltype(scalar)> runner(device);
    run_chunks<decltype(scalar)>(device, args, runner);
  });
}

}  // namespace hk::cuda
