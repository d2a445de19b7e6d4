// Kernels that fill a block of the cost matrix for many pairs at once, for many_channels.cu.
#pragma once

#include "common/launch.cuh"
#include "dtw/split.cuh"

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
  bool only_marked;

  HK_FN int64_t pair(int64_t x_offset, int64_t y_offset) const {
    return y_offset * x.count + x_offset;
  }
  HK_FN S* corner(int64_t x_offset, int64_t y_offset) const {
    return costs + y_offset * y.frames * x.size() + x_offset * x.frames;
  }
  HK_FN bool skips(const DtwMatrix& args, int64_t x_offset, int64_t y_offset) const {
    if (args.symmetric && x.first + x_offset > y.first + y_offset) return true;
    const int64_t place =
        (x.first + x_offset) * args.x.output_stride + (y.first + y_offset) * args.y.output_stride;
    return only_marked && !(load_as<S>(args.dtype, args.output, place) < 0);
  }
};

struct SplitFrames {
  Half* halves;  // [frames, depth]
  FrameScale* scales;
  int depth;
};

// A warp splits one frame. x is laid out [high, low, high] and y [low, high, high], so one product
// sums the three terms that matter, the small ones first: tensor cores truncate as they add.
__global__ void split_frames(SeriesBatch batch, const Summary<float>* summaries, int channels,
                             const float* centre, FrameBlock block, bool is_x, SplitFrames out) {
  const int64_t index = global_thread() / kWarp;
  if (index >= block.size()) return;
  const int64_t offset = quotient(index, block.frames), series = block.first + offset;
  const int frame = block.first_frame + (index - offset * block.frames);
  const int present = frame < summaries[series].length ? channels : 0;
  const float* values =
      static_cast<const float*>(batch.values) + (series * batch.time + frame) * channels;

  const FrameScale scale = frame_scale(values, centre, present, lane_index(), kWarp);
  if (lane_index() == 0) out.scales[index] = scale;

  Half* row = out.halves + index * out.depth;
  for (int d = lane_index(); d < present; d += kWarp) {
    const auto [high, low] = split_value(values[d] - centre[d], scale);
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

template <bool Manhattan, class S>
__device__ void fill_tile(const CudaJob<S>& job, const PairBlock<S>& block, int64_t x_offset,
                          int64_t y_offset, int row, int column) {
  const DtwMatrix& args = job.args;
  const int64_t x = block.x.first + x_offset, y = block.y.first + y_offset;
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
        partial[j][i] += Manhattan ? std::abs(difference) : channel_cost<false>(difference);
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

// `shares` blocks take turns at a pair's tiles. There are few, as most blocks only find their pair
// unmarked.
template <bool Manhattan, class S>
__global__ void __launch_bounds__(kTileSide* kTileSide)
    difference_costs(const __grid_constant__ CudaJob<S> job, PairBlock<S> block, unsigned shares) {
  const int64_t pair = blockIdx.x / shares, y_offset = quotient(pair, block.x.count);
  const int64_t x_offset = pair - y_offset * block.x.count;
  if (block.skips(job.args, x_offset, y_offset)) return;
  const int across = ceil_div(block.x.frames, kTile),
            tiles = across * ceil_div(block.y.frames, kTile);
  for (int tile = blockIdx.x % shares; tile < tiles; tile += shares) {
    fill_tile<Manhattan>(job, block, x_offset, y_offset, tile % across * kTile,
                         tile / across * kTile);
  }
}

}  // namespace hk::cuda
