// DTW for tens to hundreds of channels, where storing the costs would take longer than computing
// them. One tensor-core tile is one cell of 16 x 8 different pairs, so each lane finds the costs of
// its four pairs in its own registers, and runs their recurrences with no shuffle. A warp sweeps
// strips of four rows, four columns at a time. Frames are stored in fragment order, and the warps
// of a block share their x series through L1. Bound by the tensor cores.
#include "common/launch.cuh"
#include "common/vec.cuh"
#include "dtw/split.cuh"

namespace hk::cuda {
namespace {

constexpr int kGroup = 8;   // series in a fragment
constexpr int kDepth = 16;  // channels in a fragment
constexpr int kSide = 4;    // rows and columns that a warp holds
constexpr int kWarps = 4, kThreads = kWarps * kWarp;

// Series [first, first + kGroup * groups), with time padded to whole tiles.
struct Fragments {
  int64_t first, groups;
  int time, steps;
  uint4* words;  // [group][frame][step][lane]: four channels' high parts, then their low parts
  FrameScale* scales;  // [group][frame][series]

  __device__ const uint4* frame(int64_t group, int index) const {
    return words + (group * time + index) * steps * kWarp + lane_index();
  }
  __device__ FrameScale scale(int64_t group, int index, int series) const {
    return scales[(group * time + index) * kGroup + series];
  }
};

// A warp splits one frame of a group, with four lanes to a series.
__global__ void split_groups(SeriesBatch batch, const Summary<float>* summaries, int channels,
                             const float* centre, Fragments out) {
  const int64_t index = global_thread() / kWarp, group = quotient(index, out.time);
  if (group >= out.groups) return;
  const int64_t series = out.first + group * kGroup + lane_index() / 4;
  const int frame = index - group * out.time, rank = lane_index() % 4;
  const int present = series < batch.count && frame < summaries[series].length ? channels : 0;
  const float* values =
      static_cast<const float*>(batch.values) + (series * batch.time + frame) * channels;
  const FrameScale scale = frame_scale(values, centre, present, rank, 4);
  if (rank == 0) out.scales[index * kGroup + lane_index() / 4] = scale;
  for (int step = 0; step < out.steps; ++step) {
    uint32_t words[4] = {};
    HK_UNROLL
    for (int k = 0; k < 4; ++k) {
      const int d = step * kDepth + 4 * rank + k;
      const auto [high, low] = split_value(d < present ? values[d] - centre[d] : 0, scale);
      words[k / 2] |= uint32_t{high.x} << k % 2 * 16;
      words[2 + k / 2] |= uint32_t{low.x} << k % 2 * 16;
    }
    out.words[(index * out.steps + step) * kWarp + lane_index()] = {words[0], words[1], words[2],
                                                                    words[3]};
  }
}

using Tile = float[kSide][kSide][4];  // row, column, pair

__device__ __forceinline__ void multiply(const uint4* upper, const uint4* lower, const uint4* y,
                                         int steps, Tile& tile) {
  const int frame = steps * kWarp;
  for (int at = 0; at < frame; at += kWarp) {
    uint4 b[kSide];
    HK_UNROLL
    for (int c = 0; c < kSide; ++c) b[c] = __ldg(y + c * frame + at);
    HK_UNROLL
    for (int r = 0; r < kSide; ++r) {
      const uint4 u = __ldg(upper + r * frame + at), l = __ldg(lower + r * frame + at);
      const uint32_t high[4] = {u.x, l.x, u.y, l.y}, low[4] = {u.z, l.z, u.w, l.w};
      HK_UNROLL
      for (int term = 0; term < 3 * kSide; ++term) {
        const int c = term % kSide, which = term / kSide;
        const uint32_t other[2] = {which == 0 ? b[c].z : b[c].x, which == 0 ? b[c].w : b[c].y};
        multiply_tiles(tile[r][c], which == 1 ? low : high, other);
      }
    }
  }
}

// Pair k of a lane joins x series (lane / 4) of group k / 2 to y series 2 (lane % 4) + k % 2.
__device__ __forceinline__ void align_groups(const CudaJob<float>& job, const Fragments& x,
                                             const Fragments& y, int64_t x_group, int64_t y_group,
                                             Chunk<float, 4>* seam) {
  const int x_series = lane_index() / 4, y_series = lane_index() % 4 * 2;
  const int64_t first_x = x.first + x_group * kGroup + x_series,
                first_y = y.first + y_group * kGroup + y_series;
  int rows[2], columns[2];
  HK_UNROLL
  for (int k = 0; k < 2; ++k) {
    rows[k] = first_x + k * kGroup < job.args.x.count ? job.x[first_x + k * kGroup].length : 0;
    columns[k] = first_y + k < job.args.y.count ? job.y[first_y + k].length : 0;
  }
  const int all_rows = group_max(greater(rows[0], rows[1])),
            all_columns = group_max(greater(columns[0], columns[1]));
  constexpr float kInf = INFINITY;
  float totals[4] = {};

  for (int row = 0; row < all_rows; row += kSide) {
    FrameScale of_x[kSide][2];
    float left[kSide][4], corner[4];
    HK_UNROLL
    for (int k = 0; k < 4 * kSide; ++k) {
      if (k % 4 < 2) of_x[k / 4][k % 4] = x.scale(x_group + k % 4, row + k / 4, x_series);
      left[k / 4][k % 4] = kInf;
      corner[k % 4] = row == 0 ? 0 : kInf;
    }
    for (int column = 0; column < all_columns; column += kSide) {
      Chunk<float, 4> top[kSide];
      HK_UNROLL
      for (int c = 0; c < kSide; ++c)
        top[c] = row ? seam[(column + c) * kWarp] : Chunk<float, 4>{{kInf, kInf, kInf, kInf}};
      Tile tile = {};
      multiply(x.frame(x_group, row), x.frame(x_group + 1, row), y.frame(y_group, column), x.steps,
               tile);

      HK_UNROLL
      for (int c = 0; c < kSide; ++c) {
        HK_UNROLL
        for (int k = 0; k < 4; ++k) {
          const FrameScale of_y = y.scale(y_group, column + c, y_series + k % 2);
          float diagonal = corner[k], up = corner[k] = top[c].values[k];
          HK_UNROLL
          for (int r = 0; r < kSide; ++r) {
            up =
                product_cost(tile[r][c][k], of_x[r][k / 2], of_y) + least(left[r][k], diagonal, up);
            diagonal = left[r][k];
            left[r][k] = up;
          }
          top[c].values[k] = up;
        }
        if (column + c + 1 == columns[0] || column + c + 1 == columns[1]) {
          HK_UNROLL
          for (int k = 0; k < 4 * kSide; ++k) {
            if (row + k / 4 + 1 == rows[k % 4 / 2] && column + c + 1 == columns[k % 2])
              totals[k % 4] = left[k / 4][k % 4];
          }
        }
        seam[(column + c) * kWarp] = top[c];
      }
    }
  }
  HK_UNROLL
  for (int k = 0; k < 4; ++k) {
    const int64_t i = first_x + k / 2 * kGroup, j = first_y + k % 2;
    if (rows[k / 2] && columns[k % 2] && (!job.args.symmetric || i <= j))
      write_or_mark(job, i, j, totals[k]);
  }
}

__global__ void __launch_bounds__(kThreads, 2)
    align_fused(const __grid_constant__ CudaJob<float> job, Fragments x, Fragments y,
                Chunk<float, 4>* seams, unsigned long long* next_task) {
  auto* task = reinterpret_cast<int64_t*>(shared_memory);
  const int64_t across = ceil_div(y.groups, kWarps);
  for (;;) {
    if (threadIdx.x == 0) *task = atomicAdd(next_task, 1ULL);
    __syncthreads();
    const int64_t x_group = *task / across * 2,
                  y_group = *task % across * kWarps + threadIdx.x / kWarp;
    __syncthreads();
    if (x_group >= x.groups) return;
    const bool mirrored =
        job.args.symmetric && x.first + x_group * kGroup >= y.first + (y_group + 1) * kGroup;
    if (y_group < y.groups && !mirrored) {
      align_groups(job, x, y, x_group, y_group,
                   seams + global_thread() / kWarp * y.time * kWarp + lane_index());
    }
  }
}

}  // namespace

bool try_fused(const Device& device, const CudaJob<float>& job, const float* centre) {
  // With more channels, a strip of x outgrows L1 and cuBLAS is ahead.
  constexpr int kMostChannels = 256;
  const DtwMatrix& args = job.args;
  if (step_kind(args) != StepKind::plain || args.channels > kMostChannels) return false;

  const int steps = ceil_div(args.channels, kDepth);
  const int x_time = round_up(args.x.time, kSide), y_time = round_up(args.y.time, kSide);
  const int64_t frame_bytes = steps * kWarp * sizeof(uint4) + kGroup * sizeof(FrameScale);
  const int64_t blocks = resident_blocks(device, align_fused, kThreads);
  const int64_t seam_bytes = blocks * kThreads * y_time * sizeof(Chunk<float, 4>);
  const int64_t each_side = (args.memory_limit - seam_bytes) / 2;
  const int64_t x_groups =
      2 * even_block(ceil_div(args.x.count, 2 * kGroup), each_side / (2 * x_time * frame_bytes));
  const int64_t y_groups =
      even_block(ceil_div(args.y.count, kGroup), each_side / (y_time * frame_bytes));
  // A launch must have a task for most blocks.
  if (each_side < 2 * greater(x_time, y_time) * frame_bytes ||
      x_groups * ceil_div(y_groups, kWarps) < blocks)
    return false;

  const Allocation seams(device, seam_bytes), counter(device, sizeof(unsigned long long));
  const Allocation x_memory(device, x_groups * x_time * frame_bytes),
      y_memory(device, y_groups * y_time * frame_bytes);
  const auto split = [&](const SeriesBatch& batch, const Summary<float>* summaries,
                         const Allocation& memory, int64_t first, int64_t groups, int time) {
    auto* scales =
        reinterpret_cast<FrameScale*>(memory.as<uint4>() + groups * time * steps * kWarp);
    const Fragments out{first, groups, time, steps, memory.as<uint4>(), scales};
    launch(device, split_groups, grid_covering(groups * time * kWarp), batch, summaries,
           args.channels, centre, out);
    return out;
  };
  for (int64_t y = 0; y < args.y.count; y += y_groups * kGroup) {
    const Fragments of_y = split(args.y, job.y, y_memory, y, y_groups, y_time);
    for (int64_t x = 0;
         x < lesser(args.x.count, args.symmetric ? y + y_groups * kGroup : args.x.count);
         x += x_groups * kGroup) {
      const Fragments of_x = split(args.x, job.x, x_memory, x, x_groups, x_time);
      launch(device, align_fused, {blocks, kThreads, sizeof(int64_t)}, job, of_x, of_y,
             seams.as<Chunk<float, 4>>(), zeroed_counter(device, counter));
    }
  }
  return true;
}

}  // namespace hk::cuda
