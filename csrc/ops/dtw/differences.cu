// Hard DTW of many channels with costs from differences: all pairs in float64 or with the Manhattan
// cost, and otherwise the pairs whose products cancelled. Blocks stay resident, and drain those in
// one launch. A block owns a pair. It makes four tiles of costs in shared memory (tile_costs.cuh),
// and its first warp sweeps them. Bound by arithmetic.
#include "ops/dtw/strip.cuh"
#include "ops/dtw/tile_costs.cuh"
#include "ops/dtw/wavefront.cuh"

namespace hk::cuda {
namespace {

template <class S>
using Walk = Strip<S, HardCells<S, false, false>, false>;

template <class S>
struct Shared {
  typename TileCosts<S>::Shared frames;
  S costs[kCostTiles][kTileCells<S>];
  typename Walk<S>::Shared links;
  unsigned wanted[kCostTiles];  // a bit for each thread's pair
  int64_t task;
};

template <bool Manhattan, class S>
__device__ __forceinline__ void align_pair(const CudaJob<S>& job, const Pair<S>& pair,
                                           Shared<S>& shared) {
  const int warp = threadIdx.x / kWarp;
  for (int strip = 0; strip < pair.strips(); ++strip) {
    Walk<S> walk(pair, strip, shared.links);
    const Span blocks = pair.blocks_of(strip);
    for (int first = blocks.first; first <= blocks.last; first += kCostTiles) {
      TileCosts<S>(pair, strip, first)
          .template write_differences<Manhattan>(shared.frames, shared.costs[warp]);
      __syncthreads();
      for (int n = 0; warp == 0 && n < lesser(kCostTiles, blocks.last + 1 - first); ++n) {
        walk.enter(first + n, first + n == blocks.first);
        walk.sweep(pair.steps_in(first + n), shared.costs[n], nullptr, 0);
        walk.leave(first + n);
      }
    }
    if (warp == 0 && strip * kWarp + lane_index() == pair.last_row()) {
      write_result(job.args, pair.x, pair.y, job.x[pair.x], job.y[pair.y],
                   walk.cells.total(lane_index()));
    }
  }
}

// Task t is pairs t, t + tasks, and so on, so that a cluster of marked pairs is shared out.
template <bool Manhattan, class S>
__global__ void __launch_bounds__(kCostThreads)
    align_by_differences(const __grid_constant__ CudaJob<S> job,
                         const __grid_constant__ PairChunk<S> chunk, bool only_marked,
                         int64_t tasks, unsigned long long* next_task) {
  const DtwMatrix& args = job.args;
  auto& shared = *reinterpret_cast<Shared<S>*>(shared_memory);
  for (;;) {
    if (threadIdx.x == 0) shared.task = atomicAdd(next_task, 1ULL);
    __syncthreads();
    const int64_t task = shared.task;
    if (task >= tasks) return;
    const auto pair_of = [&](int thread) {
      const int64_t index = task + thread * tasks, x = quotient(index, args.y.count);
      return std::pair(x, index - x * args.y.count);
    };
    const auto [x, y] = pair_of(threadIdx.x);
    const int64_t place = x * args.x.output_stride + y * args.y.output_stride;
    const unsigned wanted =
        lanes_where(x < args.x.count && (!args.symmetric || x <= y) &&
                    (!only_marked || static_cast<const S*>(args.output)[place] < 0));
    if (lane_index() == 0) shared.wanted[threadIdx.x / kWarp] = wanted;
    __syncthreads();
    HK_ROLLED
    for (int warp = 0; warp < kCostTiles; ++warp) {
      for (unsigned left = shared.wanted[warp]; left; left &= left - 1) {
        const auto [own_x, own_y] = pair_of(warp * kWarp + __ffs(left) - 1);
        align_pair<Manhattan>(job, Pair<S>(chunk, own_x, own_y, blockIdx.x), shared);
      }
    }
  }
}

}  // namespace

template <class S>
void run_differences(const Device& device, const CudaJob<S>& job, bool only_marked) {
  const DtwMatrix& args = job.args;
  const auto kernel = args.metric == Metric::manhattan ? align_by_differences<true, S>
                                                       : align_by_differences<false, S>;
  PairChunk<S> chunk(DtwPairs{args});
  chunk.lay_out(0);
  const int64_t pairs = args.x.count * args.y.count;
  const int64_t blocks =
      clamp<int64_t>(lesser(pairs, args.memory_limit / chunk.slot_bytes), 1,
                     resident_blocks(device, kernel, kCostThreads, sizeof(Shared<S>)));
  const int64_t tasks = greater(ceil_div(pairs, kCostThreads), lesser(pairs, 16 * blocks));
  const Allocation seams(device, blocks * chunk.slot_bytes),
      counter(device, sizeof(unsigned long long));
  chunk.scratch = seams.as<char>();
  launch(device, kernel, {blocks, kCostThreads, sizeof(Shared<S>)}, job, chunk, only_marked, tasks,
         zeroed_counter(device, counter));
}

template void run_differences(const Device&, const CudaJob<float>&, bool);
template void run_differences(const Device&, const CudaJob<double>&, bool);

}  // namespace hk::cuda
