// DTW for tens to hundreds of channels, where storing the costs would take longer than computing
// them. One tensor-core tile is one cell of 16 x 8 different pairs, so each lane finds the costs of
// its four pairs in its own registers, and runs their recurrences with no shuffle. A warp sweeps
// strips of four rows, four columns at a time. Frames are stored in fragment order. Those of x stay
// in L1, and those of y stream through shared memory, ahead of their use. Bound by the L2 cache.
//
// The warps of a block take the same 16 series of x, and each its own 8 of y. With few or long
// series they work as a team instead: on the same pairs, each a strip and a tile behind the last.
#include "core/common/async_copy.cuh"
#include "core/common/launch.cuh"
#include "core/common/vec.cuh"
#include "ops/dtw/split.cuh"

namespace hk::cuda {
namespace {

constexpr int kYGroup = 8, kXGroup = 16;  // series in a fragment
constexpr int kDepth = 16;                // channels in a fragment
constexpr int kSide = 4;                  // rows and columns that a warp holds
constexpr int kWarps = 4, kThreads = kWarps * kWarp;
constexpr int kAhead = 2, kStages = kAhead + 1;  // steps of y on their way, and in shared memory
constexpr int kStepWords = kSide * kWarp;        // of y; x has twice as many

// `groups` groups of series from `first` on, with time padded to whole tiles. A lane has four
// channels of a step. For y, its word has their high parts and then their low parts. For x, it has
// a word for each part, which holds two series as the tensor cores want them.
template <int Group>
struct Fragments {
  static constexpr int kParts = Group / kYGroup;
  int64_t first, groups;
  int tiles, steps;
  uint4* words;        // [group][tile][step][frame][part][lane]
  FrameScale* scales;  // [group][frame][series]

  static int64_t group_bytes(int tiles, int steps) {
    return int64_t{tiles} *
           (steps * kParts * kStepWords * sizeof(uint4) + kSide * Group * sizeof(FrameScale));
  }
  __device__ uint4* tile(int64_t group, int index) const {
    return words + (group * tiles + index) * steps * (kParts * kStepWords) + lane_index();
  }
  __device__ FrameScale* scales_of(int64_t group, int frame) const {
    return scales + (group * tiles * kSide + frame) * Group;
  }
};

// A warp splits one frame of eight series, with four lanes to a series.
template <int Group>
__global__ void split_groups(SeriesBatch batch, const Summary<float>* summaries, int channels,
                             const float* centre, Fragments<Group> out) {
  constexpr int kParts = Fragments<Group>::kParts;
  const int64_t warp = global_thread() / kWarp, group = quotient(warp / kParts, out.tiles * kSide);
  if (group >= out.groups) return;
  const int frame = warp / kParts - group * out.tiles * kSide, half = warp % kParts;
  const int member = half * kYGroup + lane_index() / 4, rank = lane_index() % 4;
  const int64_t series = out.first + group * Group + member;
  const int present = series < batch.count && frame < summaries[series].length ? channels : 0;
  const float* values =
      static_cast<const float*>(batch.values) + (series * batch.time + frame) * channels;

  FrameSplitter splitter(values, centre, present, rank, 4);
  uint4* word = out.tile(group, frame / kSide) + frame % kSide * kParts * kWarp;
  for (int step = 0; step < out.steps; ++step, word += kParts * kStepWords) {
    uint32_t high[2] = {}, low[2] = {};
    HK_UNROLL
    for (int k = 0; k < 4; ++k) {
      const SplitValue value = splitter.take(step * kDepth + 4 * rank + k);
      high[k / 2] |= uint32_t{value.high.x} << k % 2 * 16;
      low[k / 2] |= uint32_t{value.low.x} << k % 2 * 16;
    }
    if constexpr (kParts == 1) *word = {high[0], high[1], low[0], low[1]};
    HK_UNROLL
    for (int k = 0; kParts == 2 && k < 2; ++k) {
      reinterpret_cast<uint32_t*>(word)[2 * k + half] = high[k];
      reinterpret_cast<uint32_t*>(word + kWarp)[2 * k + half] = low[k];
    }
  }
  const FrameScale scale = splitter.finish();
  if (rank == 0) out.scales_of(group, frame)[member] = scale;
}

struct Shared {
  uint4 steps[kWarps][kStages][kStepWords];
  int64_t task;
};

// The steps of a group of y, in turn. A lane reads only what it copied, so it needs no barrier.
class Stream {
 public:
  __device__ __forceinline__ Stream(Shared& shared, const uint4* source)
      : ring_(shared.steps[threadIdx.x / kWarp][0] + lane_index()), source_(source) {
    wait_for_copies<0>();  // the last strip's, which ran past its end
    HK_UNROLL
    for (int stage = 0; stage < kAhead; ++stage) fetch(stage * kStepWords);
  }

  __device__ __forceinline__ void take(uint4 (&words)[kSide]) {
    fetch(free_);
    free_ = free_ == kAhead * kStepWords ? 0 : free_ + kStepWords;
    wait_for_copies<kAhead>();
    HK_UNROLL
    for (int c = 0; c < kSide; ++c) words[c] = ring_[free_ + c * kWarp];
  }

 private:
  __device__ __forceinline__ void fetch(int place) {
    HK_UNROLL
    for (int c = 0; c < kSide; ++c) copy_async(ring_ + place + c * kWarp, source_ + c * kWarp);
    commit_copies();
    source_ += kStepWords;
  }

  uint4* const ring_;
  const uint4* source_;
  int free_ = kAhead * kStepWords;
};

using Tile = float[kSide][kSide][4];  // row, column, pair

__device__ __forceinline__ void multiply(const uint4* x, Stream& y, int steps, Tile& products) {
  Tile whole = {}, rest = {};
  HK_ROLLED
  for (int step = 0; step < steps; ++step, x += 2 * kStepWords) {
    uint4 b[kSide];
    y.take(b);
    HK_UNROLL
    for (int r = 0; r < kSide; ++r) {
      const uint4 h = __ldg(x + 2 * r * kWarp), l = __ldg(x + (2 * r + 1) * kWarp);
      const uint32_t high[4] = {h.x, h.y, h.z, h.w}, low[4] = {l.x, l.y, l.z, l.w};
      HK_UNROLL
      for (int c = 0; c < kSide; ++c) multiply_tiles(rest[r][c], high, {b[c].z, b[c].w});
      HK_UNROLL
      for (int c = 0; c < kSide; ++c) multiply_tiles(whole[r][c], high, {b[c].x, b[c].y});
      HK_UNROLL
      for (int c = 0; c < kSide; ++c)
        multiply_tiles(rest[r][c], low, {add_halves(b[c].x, b[c].z), add_halves(b[c].y, b[c].w)});
    }
  }
  HK_UNROLL
  for (int n = 0; n < 4 * kSide * kSide; ++n) {
    const int r = n / 4 / kSide, c = n / 4 % kSide, k = n % 4;
    products[r][c][k] = whole[r][c][k] + rest[r][c][k];
  }
}

struct Work {
  Fragments<kXGroup> x;
  Fragments<kYGroup> y;
  int team;                // the warps that share pairs: 1 or kWarps
  Chunk<float, 4>* seams;  // [team][column][lane]
  unsigned long long* next_task;
};

// Pair k of a lane joins x series lane / 4 + 8 (k / 2) to y series 2 (lane % 4) + k % 2.
__device__ __forceinline__ void align_groups(const CudaJob<float>& job, const Work& work,
                                             int64_t x_group, int64_t y_group, Shared& shared) {
  const int x_series = lane_index() / 4, y_series = lane_index() % 4 * 2;
  const auto x_of = [&](int k) {
    return work.x.first + x_group * kXGroup + x_series + k * kYGroup;
  };
  const auto y_of = [&](int k) { return work.y.first + y_group * kYGroup + y_series + k; };
  int rows[2], columns[2];
  HK_UNROLL
  for (int k = 0; k < 2; ++k) {
    rows[k] = x_of(k) < job.args.x.count ? job.x[x_of(k)].length : 0;
    columns[k] = y_of(k) < job.args.y.count ? job.y[y_of(k)].length : 0;
  }
  const int strips = ceil_div(group_max(greater(rows[0], rows[1])), kSide);
  const int tiles = ceil_div(group_max(greater(columns[0], columns[1])), kSide);
  const int team = work.team, rank = threadIdx.x / kWarp & (team - 1);
  Chunk<float, 4>* const seam =
      work.seams + global_thread() / kWarp / team * work.y.tiles * kStepWords + lane_index();
  constexpr float kInf = INFINITY;
  float totals[4] = {};

  for (int strip = rank; strip - rank < strips; strip += team) {
    const int row = strip * kSide;
    float left[kSide][4], corner[4];
    HK_UNROLL
    for (int k = 0; k < 4 * kSide; ++k) {
      left[k / 4][k % 4] = kInf;
      corner[k % 4] = row == 0 ? 0 : kInf;
    }
    Stream stream(shared, work.y.tile(y_group, 0));
    for (int tile = -rank; tile < tiles + team - 1 - rank; ++tile) {
      if (team > 1) __syncthreads();
      if (strip >= strips || tile < 0 || tile >= tiles) continue;
      const int column = tile * kSide;
      Chunk<float, 4> top[kSide];
      HK_UNROLL
      for (int c = 0; c < kSide; ++c)
        top[c] = row ? seam[(column + c) * kWarp] : Chunk<float, 4>{{kInf, kInf, kInf, kInf}};
      Tile products;
      multiply(work.x.tile(x_group, strip), stream, work.x.steps, products);

      FrameScale of_x[kSide][2], of_y[kSide][2];
      HK_UNROLL
      for (int k = 0; k < 2 * kSide; ++k) {
        of_x[k / 2][k % 2] = work.x.scales_of(x_group, row)[k * kYGroup + x_series];
        of_y[k / 2][k % 2] = work.y.scales_of(y_group, column)[k / 2 * kYGroup + y_series + k % 2];
      }
      HK_UNROLL
      for (int c = 0; c < kSide; ++c) {
        HK_UNROLL
        for (int k = 0; k < 4; ++k) {
          float diagonal = corner[k], up = corner[k] = top[c].values[k];
          HK_UNROLL
          for (int r = 0; r < kSide; ++r) {
            const float cost = product_cost(products[r][c][k], of_x[r][k / 2], of_y[c][k % 2]);
            up = cost + least(left[r][k], diagonal, up);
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
    const bool held =
        rows[k / 2] && columns[k % 2] && ((rows[k / 2] - 1) / kSide & (team - 1)) == rank;
    if (held && (!job.args.symmetric || x_of(k / 2) <= y_of(k % 2)))
      write_or_mark(job, x_of(k / 2), y_of(k % 2), totals[k]);
  }
}

__global__ void __launch_bounds__(kThreads, 2)
    align_fused(const __grid_constant__ CudaJob<float> job, const __grid_constant__ Work work) {
  auto& shared = *reinterpret_cast<Shared*>(shared_memory);
  const int teams = kWarps / work.team;
  const int64_t across = ceil_div(work.y.groups, teams);
  for (;;) {
    if (threadIdx.x == 0) shared.task = atomicAdd(work.next_task, 1ULL);
    __syncthreads();
    const int64_t x_group = quotient(shared.task, across);
    const int64_t y_group =
        (shared.task - x_group * across) * teams + threadIdx.x / kWarp / work.team;
    __syncthreads();
    if (x_group >= work.x.groups) return wait_for_copies<0>();
    const bool mirrored = job.args.symmetric && work.x.first + x_group * kXGroup >=
                                                    work.y.first + (y_group + 1) * kYGroup;
    if (y_group < work.y.groups && !mirrored) align_groups(job, work, x_group, y_group, shared);
  }
}

// Memory for some groups of one side, and the launch that fills it.
template <int Group>
class Side {
 public:
  Side(const Device& device, int64_t groups, int tiles, int steps)
      : device_(device),
        shape_{0, groups, tiles, steps},
        memory_(device,
                groups * shape_.group_bytes(tiles, steps) + kAhead * kStepWords * sizeof(uint4)) {}

  Fragments<Group> split(const SeriesBatch& batch, const Summary<float>* summaries, int channels,
                         const float* centre, int64_t first) const {
    Fragments<Group> out = shape_;
    out.first = first;
    out.groups = lesser(out.groups, ceil_div(batch.count - first, Group));
    const int64_t frames = out.groups * out.tiles * kSide;
    out.scales = memory_.as<FrameScale>();
    out.words = reinterpret_cast<uint4*>(out.scales + frames * Group);
    launch(device_, split_groups<Group>, grid_covering(frames * out.kParts * kWarp), batch,
           summaries, channels, centre, out);
    return out;
  }

 private:
  const Device& device_;
  const Fragments<Group> shape_;
  const Allocation memory_;  // with room for a stream to run past its end
};

}  // namespace

bool try_fused(const Device& device, const CudaJob<float>& job, const float* centre) {
  // With more channels, a strip of x outgrows L1 and cuBLAS is ahead.
  constexpr int kMostChannels = 256;
  const DtwMatrix& args = job.args;
  if (step_kind(args) != StepKind::plain || args.channels > kMostChannels) return false;

  // A quarter of the memory for each side, and the rest for the seams.
  const int steps = ceil_div(args.channels, kDepth);
  const int x_tiles = ceil_div(args.x.time, kSide), y_tiles = ceil_div(args.y.time, kSide);
  const int64_t x_bytes = Fragments<kXGroup>::group_bytes(x_tiles, steps);
  const int64_t y_bytes = Fragments<kYGroup>::group_bytes(y_tiles, steps);
  const int64_t x_groups =
      even_block(ceil_div(args.x.count, kXGroup), args.memory_limit / 4 / x_bytes);
  const int64_t y_groups =
      even_block(ceil_div(args.y.count, kYGroup), args.memory_limit / 4 / y_bytes);
  const int64_t seam_bytes = int64_t{y_tiles} * kStepWords * sizeof(Chunk<float, 4>);
  const int64_t most_seams =
      (args.memory_limit - x_groups * x_bytes - y_groups * y_bytes) / seam_bytes;

  const int64_t resident = resident_blocks(device, align_fused, kThreads, sizeof(Shared));
  const int64_t tasks = x_groups * y_groups / (args.symmetric && x_groups > 1 ? 2 : 1);
  const bool alone =
      most_seams >= resident * kWarps && (tasks >= resident * kWarps / 2 || x_tiles < kWarps);
  const int64_t blocks =
      alone ? resident : lesser(resident, lesser(x_groups * y_groups, most_seams));
  // With less than a warp for every other multiprocessor, storing the costs is quicker.
  if (lesser(tasks * lesser(x_tiles, kWarps), blocks * kWarps) * 2 < multiprocessors(device))
    return false;

  const Allocation seams(device, blocks * (alone ? kWarps : 1) * seam_bytes);
  const Allocation counter(device, sizeof(unsigned long long));
  const Side<kXGroup> x_side(device, x_groups, x_tiles, steps);
  const Side<kYGroup> y_side(device, y_groups, y_tiles, steps);
  Work work{{}, {}, alone ? 1 : kWarps, seams.as<Chunk<float, 4>>()};
  for (int64_t y = 0; y < args.y.count; y += y_groups * kYGroup) {
    work.y = y_side.split(args.y, job.y, args.channels, centre, y);
    const int64_t end_x =
        args.symmetric ? lesser(args.x.count, y + y_groups * kYGroup) : args.x.count;
    for (int64_t x = 0; x < end_x; x += x_groups * kXGroup) {
      work.x = x_side.split(args.x, job.x, args.channels, centre, x);
      work.next_task = zeroed_counter(device, counter);
      launch(device, align_fused, {blocks, kThreads, sizeof(Shared)}, job, work);
    }
  }
  return true;
}

}  // namespace hk::cuda
