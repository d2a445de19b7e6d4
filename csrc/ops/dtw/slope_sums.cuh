// A pair's soft gradients on CUDA: batched products of its slopes with the differences of its
// frames. Taking the differences inside the product keeps it from cancelling. A block owns 32
// frames and 64 channels of one side, and meets 32 frames of the other at a time, where paths cross
// them. A lane sums four frames by four channels. Bound by arithmetic.
#pragma once

#include "ops/dtw/tile_costs.cuh"

namespace hk::cuda {

template <class S>
struct alignas(16) SlopeSquare {
  static constexpr int kThreads = 128, kChannels = 64;
  S slopes[kWarp][kWarp + 4];  // [other frame][own frame]
  S frames[kWarp][kChannels];
};

// Channel `channel` of every `Step`-th frame from `first` on. Past an open end, y may have infinite
// frames that no path meets, and they read as 0.
template <int Step, class S, int N>
__device__ __forceinline__ void load_finite(const Pair<S>& pair, bool of_y, int first, int channel,
                                            S (&values)[N]) {
  const int channels = pair.args.channels;
  const int present = channel < channels ? pair.length(of_y) - first : 0;
  const S* const source = pair.frame(of_y, first) + channel;
  HK_UNROLL
  for (int n = 0; n < N; ++n) {
    const S value = n * Step < present ? __ldg(source + n * Step * channels) : 0;
    values[n] = std::abs(value) < infinity<S>() ? value : 0;
  }
}

// The square of a strip and 32 columns lies in two tiles.
template <class S>
__device__ __forceinline__ void stage_square(const Pair<S>& pair, bool of_y, int own, int other,
                                             int first_channel, SlopeSquare<S>& square) {
  constexpr int kThreads = SlopeSquare<S>::kThreads, kChannels = SlopeSquare<S>::kChannels;
  constexpr int kSlopes = kTileCells<S> / kThreads, kValues = kWarp * kChannels / kThreads;
  const int strip = of_y ? other : own, row = lane_index();
  const S *const near = pair.slopes(strip, own + other), *const far =
                                                             pair.slopes(strip, own + other + 1);
  S slopes[kSlopes], values[kValues];
  HK_UNROLL
  for (int n = 0; n < kSlopes; ++n) {
    const int cell = n * kThreads + threadIdx.x;
    const S* tile = cell / kWarp >= row ? near : far;
    slopes[n] = tile ? __ldg(tile + cell) : 0;
  }
  const int first_frame = threadIdx.x / kChannels, channel = threadIdx.x % kChannels;
  load_finite<kThreads / kChannels>(pair, !of_y, other * kWarp + first_frame,
                                    first_channel + channel, values);
  __syncthreads();
  HK_UNROLL
  for (int n = 0; n < kSlopes; ++n) {
    const int column = ((n * kThreads + threadIdx.x) / kWarp - row) % kWarp;
    square.slopes[of_y ? row : column][of_y ? column : row] = slopes[n];
  }
  HK_UNROLL
  for (int n = 0; n < kValues; ++n)
    square.frames[first_frame + n * (kThreads / kChannels)][channel] = values[n];
  __syncthreads();
}

template <class S, bool Manhattan>
__global__ void __launch_bounds__(SlopeSquare<S>::kThreads)
    sum_slopes(const __grid_constant__ PairChunk<S> chunk, int x_squares, int squares, int shares) {
  constexpr int kEach = 4;
  const auto pair = Pair<S>::in_slot(chunk, blockIdx.x / shares / squares);
  const int place = blockIdx.x / shares % squares;
  const bool of_y = place >= x_squares;
  const int own = of_y ? place - x_squares : place, top = own * kWarp;
  if (top >= pair.length(of_y) || !pair.has_alignment()) return;
  auto& square = *reinterpret_cast<SlopeSquare<S>*>(shared_memory);
  const int first_channel = blockIdx.x % shares * square.kChannels;
  const int frame = threadIdx.x % 8 * kEach, channel = threadIdx.x / 8 * kEach;

  S values[kEach][kEach], sums[kEach][kEach] = {};  // [channel][frame]
  HK_UNROLL
  for (int d = 0; d < kEach; ++d)
    load_finite<1>(pair, of_y, top + frame, first_channel + channel + d, values[d]);
  const int low = of_y ? -pair.band.high : pair.band.low,
            high = of_y ? -pair.band.low : pair.band.high;
  const int last = lesser(pair.length(!of_y) - 1, top + kWarp - 1 + high) / kWarp;
  for (int first = greater(0, top + low) / kWarp; first <= last; first += kWarp) {
    const int tried = first + lane_index(), strip = of_y ? tried : own;
    const bool crossed =
        tried <= last && (pair.slopes(strip, own + tried) || pair.slopes(strip, own + tried + 1));
    for (unsigned left = lanes_where(crossed); left; left &= left - 1) {
      stage_square(pair, of_y, own, first + __ffs(left) - 1, first_channel, square);
      if (first_channel + channel >= chunk.args.channels) continue;
      HK_UNROLL
      for (int other = 0; other < kWarp; ++other) {
        S slopes[kEach], others[kEach];
        load_run(square.slopes[other] + frame, slopes);
        load_run(square.frames[other] + channel, others);
        HK_UNROLL
        for (int n = 0; n < kEach * kEach; ++n) {
          const int f = n / kEach, d = n % kEach;
          sums[d][f] += slopes[f] * channel_slope<Manhattan>(values[d][f] - others[d]);
        }
      }
    }
  }
  HK_UNROLL
  for (int n = 0; n < kEach * kEach; ++n) {
    const int64_t f = top + frame + n / kEach, d = first_channel + channel + n % kEach;
    if (f < pair.length(of_y) && d < chunk.args.channels)
      pair.gradient(of_y)[f * chunk.args.channels + d] = sums[n % kEach][n / kEach];
  }
}

}  // namespace hk::cuda
