// The costs of a pair's tiles on CUDA (see pair.h), from differences. A block takes four tiles of
// one strip, a warp one of them, and a lane four rows on eight diagonals. Those meet only eleven
// frames of y, so a channel takes four loads from shared memory for 64 operations, which bound it.
#pragma once

#include "core/common/launch.cuh"
#include "core/common/vec.cuh"
#include "core/common/warp.cuh"
#include "ops/dtw/pair.h"

namespace hk::cuda {

constexpr int kCostTiles = 4, kCostThreads = kCostTiles * kWarp;
constexpr int kCostDepth = 16;  // channels in shared memory at once

// Precondition: the address is aligned to 16 bytes.
template <class S, int N>
__device__ __forceinline__ void load_run(const S* source, S (&values)[N]) {
  constexpr int kStep = kChunkValues<S>;
  HK_UNROLL
  for (int first = 0; first < N; first += kStep) {
    const auto chunk = load<Vec<S, kStep>>(source + first);
    HK_UNROLL
    for (int n = 0; n < kStep; ++n) values[first + n] = chunk[n];
  }
}

template <class S>
class TileCosts {
  static constexpr int kRows = 4, kDiagonals = 8, kDepth = kCostDepth;
  static constexpr int kColumns = (kCostTiles + 1) * kWarp;

 public:
  struct alignas(16) Shared {
    S x[kDepth][kWarp + 4], y[kDepth][kColumns + 4];
    Span windows[kWarp];
  };

  __device__ __forceinline__ TileCosts(const Pair<S>& pair, int strip, int first_block)
      : pair_(pair),
        top_(strip * kWarp),
        first_block_(first_block),
        row_(lane_index() % 8 * kRows),
        diagonal_(threadIdx.x / 8 * kDiagonals),
        needed_(block() <= pair.blocks_of(strip).last) {}

  // This warp's.
  __device__ __forceinline__ int block() const { return first_block_ + threadIdx.x / kWarp; }

  // The whole block must call each of these. They write this warp's tile, if the strip has it.
  template <bool Manhattan>
  __device__ __forceinline__ void write_differences(Shared& shared, S* tile) {
    find_windows(shared);
    for (int first = 0; first < pair_.args.channels; first += kDepth) {
      const int depth = lesser(kDepth, pair_.args.channels - first);
      if (first) __syncthreads();
      depth > kDepth / 4 ? stage<kDepth>(shared, first) : stage<kDepth / 4>(shared, first);
      __syncthreads();
      if (needed_) add_channels<Manhattan>(shared, depth);
    }
    if (pair_.args.metric == Metric::euclidean) {
      HK_UNROLL
      for (int cell = 0; cell < kDiagonals * kRows; ++cell)
        costs_[cell / kRows][cell % kRows] = square_root(costs_[cell / kRows][cell % kRows]);
    }
    write(shared, infinity<S>(), tile, true);
  }

  // From [count, x.time, y.time]: the costs, or else a direction, which is 0 outside the window.
  __device__ __forceinline__ void write_given(Shared& shared, const void* matrices, bool are_costs,
                                              S* tile) {
    find_windows(shared);
    __syncthreads();
    HK_UNROLL
    for (int cell = 0; cell < kDiagonals * kRows; ++cell) {
      const int q = cell % kDiagonals, r = cell / kDiagonals, row = top_ + row_ + r;
      if (row < pair_.rows && shared.windows[row_ + r].has(diagonal(q)))
        costs_[q][r] = __ldg(pair_.matrix_cell(matrices, row, diagonal(q)));
    }
    write(shared, are_costs ? infinity<S>() : 0, tile, are_costs);
  }

 private:
  __device__ __forceinline__ int diagonal(int q) const {
    return first_block_ * kWarp + diagonal_ + q;
  }

  __device__ __forceinline__ void find_windows(Shared& shared) const {
    if (threadIdx.x < kWarp)
      shared.windows[threadIdx.x] = pair_.diagonals_of_row(top_ + threadIdx.x);
  }

  // Copies some channels of the frames that the block meets. All loads go out before any store.
  template <int Depth>
  __device__ __forceinline__ void stage(Shared& shared, int first_channel) const {
    constexpr int kStep = kCostThreads / Depth;
    const int d = threadIdx.x % Depth, own = threadIdx.x / Depth, channels = pair_.args.channels;
    const auto read = [&](bool of_y, int first_frame, auto& values) {
      const unsigned length = first_channel + d < channels ? pair_.length(of_y) : 0;
      const S* const source = pair_.frame(of_y, first_frame + own) + first_channel + d;
      HK_UNROLL
      for (int n = 0; n < int{sizeof(values) / sizeof(S)}; ++n) {
        const bool present = static_cast<unsigned>(first_frame + own + n * kStep) < length;
        values[n] = present ? __ldg(source + int64_t{channels} * (n * kStep)) : 0;
      }
    };
    S x[kWarp / kStep], y[kColumns / kStep];
    read(false, top_, x);
    read(true, first_block_ * kWarp - top_ - kWarp, y);
    HK_UNROLL
    for (int n = 0; n < kWarp / kStep; ++n) shared.x[d][own + n * kStep] = x[n];
    HK_UNROLL
    for (int n = 0; n < kColumns / kStep; ++n) shared.y[d][own + n * kStep] = y[n];
  }

  template <bool Manhattan>
  __device__ __forceinline__ void add_channels(const Shared& shared, int depth) {
    S sums[kDiagonals][kRows] = {};  // summing in two levels rounds less
    for (int d = 0; d < depth; ++d) {
      S x[kRows], y[kRows + kDiagonals];
      load_run(shared.x[d] + row_, x);
      load_run(shared.y[d] + (kWarp - kRows + diagonal_ - row_), y);
      HK_UNROLL
      for (int cell = 0; cell < kDiagonals * kRows; ++cell) {
        const int q = cell / kRows, r = cell % kRows;
        const S difference = x[r] - y[kRows + q - r];
        sums[q][r] += Manhattan ? std::abs(difference) : channel_cost<false>(difference);
      }
    }
    HK_UNROLL
    for (int cell = 0; cell < kDiagonals * kRows; ++cell)
      costs_[cell / kRows][cell % kRows] += sums[cell / kRows][cell % kRows];
  }

  __device__ __forceinline__ void write(const Shared& shared, S outside, S* tile,
                                        bool notes_faults) {
    if (!needed_) return;
    bool clean = true;
    HK_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Span window = shared.windows[row_ + r];
      const bool is_free = top_ + row_ + r == pair_.rows;
      HK_UNROLL
      for (int q = 0; q < kDiagonals; ++q) {
        costs_[q][r] = !window.has(diagonal(q)) ? outside : (is_free ? 0 : costs_[q][r]);
        clean &= costs_[q][r] > -infinity<S>();
      }
    }
    constexpr int kStep = kChunkValues<S>;
    HK_UNROLL
    for (int cell = 0; cell < kDiagonals * kRows; cell += kStep) {
      const int q = cell / kRows, r = cell % kRows;
      store(tile + (diagonal_ % kWarp + q) * kWarp + row_ + r,
            Vec<S, kStep>::each([&](int n) { return costs_[q][r + n]; }));
    }
    if (clean || !notes_faults) return;
    int faults = 0;
    HK_UNROLL
    for (int cell = 0; cell < kDiagonals * kRows; ++cell)
      faults |= fault_of(costs_[cell / kRows][cell % kRows]);
    atomicOr(&pair_.faults(), faults);
  }

  const Pair<S>& pair_;
  const int top_, first_block_, row_, diagonal_;
  const bool needed_;
  S costs_[kDiagonals][kRows] = {};
};

}  // namespace hk::cuda
