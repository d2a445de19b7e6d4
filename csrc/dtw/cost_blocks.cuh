// Kernels that fill a block of the cost matrix for many pairs at once, for many_channels.cu.
#pragma once

#include "common/launch.cuh"
#include "dtw/wavefront.cuh"

namespace hk::cuda {

// Frames [first_frame, first_frame + frames) of series [first, first + count).
struct FrameBlock {
  int64_t first, count;
  int first_frame, frames;

  HK_FN int64_t size() const { return count * frames; }
};

// Costs lie as [y series][column][x series][row], so that a lane's rows are contiguous.
template <class S>
struct PairBlock {
  FrameBlock x, y;
  S* costs;
  const bool* wanted;  // by pair; null for all

  HK_FN int64_t pair(int64_t x_offset, int64_t y_offset) const {
    return y_offset * x.count + x_offset;
  }
  HK_FN S* corner(int64_t x_offset, int64_t y_offset) const {
    return costs + y_offset * y.frames * x.size() + x_offset * x.frames;
  }
  HK_FN bool skips(const DtwMatrix& args, int64_t x_offset, int64_t y_offset) const {
    if (args.symmetric && x.first + x_offset > y.first + y_offset) return true;
    return wanted && !wanted[pair(x_offset, y_offset)];
  }
};

struct alignas(8) FrameScale {
  float norm;   // squared, about the centre
  float scale;  // frame = centre + scale * (high + low)
};

struct SplitFrames {
  Half* halves;  // [frames, depth]
  FrameScale* scales;
  int depth;
};

// A warp splits one centred frame into high and low float16 parts, scaled by a power of two into
// float16's range. x is laid out [high, low, high] and y [low, high, high], so one product sums
// the three terms that matter, the small ones first: tensor cores truncate as they add.
__global__ void split_frames(SeriesBatch batch, const Summary<float>* summaries, int channels,
                             const float* centre, FrameBlock block, bool is_x, SplitFrames out) {
  const int64_t index = global_thread() / kWarp;
  if (index >= block.size()) return;
  const int64_t offset = quotient(index, block.frames), series = block.first + offset;
  const int frame = block.first_frame + (index - offset * block.frames);
  const int present = frame < summaries[series].length ? channels : 0;
  const float* values =
      static_cast<const float*>(batch.values) + (series * batch.time + frame) * channels;

  float norm = 0;
  for (int d = lane_index(); d < present; d += kWarp) {
    norm += (values[d] - centre[d]) * (values[d] - centre[d]);
  }
  norm = group_sum(norm);
  const int exponent = clamp(ilogbf(norm), -160, 128) / 2 - 14;
  const float shrink = ldexpf(1, -exponent);
  if (lane_index() == 0) out.scales[index] = {norm, ldexpf(1, exponent)};

  Half* row = out.halves + index * out.depth;
  for (int d = lane_index(); d < present; d += kWarp) {
    const float value = (values[d] - centre[d]) * shrink;
    const Half high = value, low = value - static_cast<float>(high);
    row[d] = is_x ? high : low;
    row[channels + d] = is_x ? low : high;
    row[2 * channels + d] = high;
  }
  for (int d = 3 * present + lane_index(); d < out.depth; d += kWarp) row[d] = 0.0f;
}

// Costs from differences. A block owns a 64 x 64 tile of one pair and a thread 4 x 4 of its cells;
// 16 channels at a time pass through shared memory. Bound by arithmetic.
constexpr int kTile = 64, kTileDepth = 16, kTileSide = 16, kTileCells = kTile / kTileSide;
template <class S>
using FrameTile = S[kTileDepth][kTile + 1];

template <class S>
__global__ void __launch_bounds__(kTileSide* kTileSide)
    difference_costs(CudaJob<S> job, PairBlock<S> block) {
  const DtwMatrix& args = job.args;
  const unsigned across = ceil_div(block.x.frames, kTile),
                 tiles = across * ceil_div(block.y.frames, kTile);
  const int64_t pair = blockIdx.x / tiles, y_offset = quotient(pair, block.x.count);
  const int64_t x_offset = pair - y_offset * block.x.count;
  if (block.skips(args, x_offset, y_offset)) return;
  const int64_t x = block.x.first + x_offset, y = block.y.first + y_offset;
  const int row = blockIdx.x % tiles % across * kTile, column = blockIdx.x % tiles / across * kTile;
  const int rows = lesser(job.x[x].length - block.x.first_frame, block.x.frames) - row;
  const int columns = job.y[y].length - column;
  if (rows <= 0 || columns <= 0) return;

  auto* shared = reinterpret_cast<FrameTile<S>*>(shared_memory);
  const int near = threadIdx.x % kTileSide, far = threadIdx.x / kTileSide;
  const auto stage = [&](FrameTile<S>& tile, const SeriesBatch& batch, int64_t series, int first,
                         int frames, int start) {
    const S* values =
        static_cast<const S*>(batch.values) + (series * batch.time + first) * args.channels;
    for (int frame = far; frame < kTile; frame += kTileSide) {
      const bool present = frame < frames && start + near < args.channels;
      tile[near][frame] = present ? values[int64_t{frame} * args.channels + start + near] : 0;
    }
  };
  S sums[kTileCells][kTileCells] = {};
  for (int start = 0; start < args.channels; start += kTileDepth) {
    stage(shared[0], args.x, x, block.x.first_frame + row, rows, start);
    stage(shared[1], args.y, y, column, columns, start);
    __syncthreads();
    S partial[kTileCells][kTileCells] = {};  // summing in two levels rounds less
    HK_UNROLL
    for (int d = 0; d < kTileDepth; ++d) {
      HK_UNROLL
      for (int cell = 0; cell < kTileCells * kTileCells; ++cell) {
        const int i = cell % kTileCells, j = cell / kTileCells;
        const S difference = shared[0][d][near + i * kTileSide] - shared[1][d][far + j * kTileSide];
        partial[j][i] += difference * difference;
        if (d == kTileDepth - 1) sums[j][i] += partial[j][i];
      }
    }
    __syncthreads();
  }
  S* corner = block.corner(x_offset, y_offset) + column * block.x.size() + row;
  HK_UNROLL
  for (int cell = 0; cell < kTileCells * kTileCells; ++cell) {
    const int i = near + cell % kTileCells * kTileSide, j = far + cell / kTileCells * kTileSide;
    if (i < rows && j < columns)
      corner[j * block.x.size() + i] = sums[cell / kTileCells][cell % kTileCells];
  }
}

}  // namespace hk::cuda
