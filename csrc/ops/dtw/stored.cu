// DTW with costs stored first, a block of pairs at a time. They are one float16 matrix product on
// the tensor cores (see split.cuh), which bounds the speed. The recurrence then reads each once.
#include "core/common/half_product.h"
#include "core/common/launch.cuh"
#include "core/common/vec.cuh"
#include "ops/dtw/split.cuh"

namespace hk::cuda {
namespace {

constexpr int kLaneRows = 4, kStripRows = kLaneRows * kWarp, kThreads = 128;

// Frames [first_frame, first_frame + frames) of series [first, first + count), split.
struct FrameBlock {
  int64_t first, count;
  int first_frame, frames;
  Half* halves;  // [size(), depth]
  FrameScale* scales;

  HK_FN int64_t size() const { return count * frames; }
};

// A warp splits one frame. x is laid out [high, low, high] and y [low, high + low, high], so one
// product sums all the terms, the small ones first.
__global__ void split_frames(SeriesBatch batch, const Summary<float>* summaries, int channels,
                             const float* centre, FrameBlock block, int depth, bool is_x) {
  const int64_t index = global_thread() / kWarp;
  if (index >= block.size()) return;
  const int64_t offset = quotient(index, block.frames), series = block.first + offset;
  const int frame = block.first_frame + (index - offset * block.frames);
  const int present = frame < summaries[series].length ? channels : 0;
  const float* values =
      static_cast<const float*>(batch.values) + (series * batch.time + frame) * channels;

  FrameSplitter splitter(values, centre, present, lane_index(), kWarp);
  Half* row = block.halves + index * depth;
  for (int d = lane_index(); d < present; d += kWarp) {
    const auto [high, low] = splitter.take(d);
    row[d] = is_x ? high : low;
    row[channels + d] = is_x ? low : Half(static_cast<float>(high) + static_cast<float>(low));
    row[2 * channels + d] = high;
  }
  for (int d = 3 * present + lane_index(); d < depth; d += kWarp) row[d] = 0.0f;
  const FrameScale scale = splitter.finish();
  if (lane_index() == 0) block.scales[index] = scale;
}

struct StoredCosts {
  static constexpr int kRows = kLaneRows;
  static constexpr bool kIdleLanesMayLoad = false;
  struct Column {
    Chunk<float, kRows> products;
    FrameScale frame;
  };
  const float* corner;
  int64_t column_stride;
  int first_row;
  const FrameScale *x, *y;
  bool rooted;
  const float *lane_rows = nullptr, *cursor = nullptr;
  const FrameScale* next_frame = nullptr;
  FrameScale rows[kRows] = {};

  __device__ void load_rows(int row, int) {
    lane_rows = corner + (row - first_row);
    HK_UNROLL
    for (int r = 0; r < kRows; ++r) rows[r] = x[row - first_row + r];
  }
  __device__ void seek(int column) {
    cursor = lane_rows + column * column_stride;
    next_frame = y + column;
  }
  __device__ Column load_next() {
    const auto products = *reinterpret_cast<const Chunk<float, kRows>*>(cursor);
    cursor += column_stride;
    return {products, *next_frame++};
  }
  __device__ Column unreachable() const { return {{}, {INFINITY, 0}}; }
  template <bool General>
  __device__ float cost(const Column& column, int r) const {
    const float cost = product_cost(column.products.values[r], rows[r], column.frame);
    if (!General || !rooted) return cost;
    return root_of_product_cost(cost, rows[r].norm + column.frame.norm);
  }
};

// The groups of a warp take consecutive x series against one y. Products lie as [y series][column]
// [x series][row], so that a lane's rows are contiguous. Bound by reading them.
template <StepKind Kind>
__global__ void __launch_bounds__(kThreads)
    align_stored(const __grid_constant__ CudaJob<float> job, FrameBlock of_x, FrameBlock of_y,
                 const float* products, LaneGroups groups, float* seams) {
  const DtwMatrix& args = job.args;
  const int64_t warp = global_thread() / kWarp, tiles = ceil_div(of_x.count, groups.per_warp());
  const int64_t y_offset = quotient(warp, tiles);
  if (y_offset >= of_y.count) return;
  const int64_t x_offset = (warp - y_offset * tiles) * groups.per_warp() + groups.group();
  const int64_t x = of_x.first + x_offset, y = of_y.first + y_offset;
  const bool exists = groups.group() < groups.per_warp() && x_offset < of_x.count;
  const int rows = exists && (!args.symmetric || x <= y) ? job.x[x].length : 0;
  const int columns = job.y[y].length;

  StoredCosts costs{products + y_offset * of_y.frames * of_x.size() + x_offset * of_x.frames,
                    of_x.size(),
                    of_x.first_frame,
                    of_x.scales + x_offset * of_x.frames,
                    of_y.scales + y_offset * of_y.frames,
                    args.metric == Metric::euclidean};
  float* const seam = seams + (y_offset * of_x.count + x_offset) * (args.y.time + 1) + 1;
  const Alignment<float> alignment{args, rows, columns, Band::of(args.radius, rows, columns),
                                   seam, 1};
  const int end = lesser(group_max(rows), of_x.first_frame + of_x.frames);
  sweep_rows<Kind>(costs, alignment, groups, of_x.first_frame, end,
                   [&](float total) { write_or_mark(job, x, y, total); });
}

// Block sizes that keep the working memory within its limit, as far as one series of y allows:
// half for the products, two fifths for the split y, a tenth for the split x.
struct Blocking {
  int depth, rows;
  int64_t x_count, y_count;
  LaneGroups groups;

  explicit Blocking(const DtwMatrix& args) {
    constexpr int64_t kProductRows = 1024;  // fewer leave the tensor cores waiting for memory
    const int64_t limit = lesser<int64_t>(args.memory_limit, int64_t{1} << 32);
    const int64_t row_bytes = int64_t{args.y.time + 1} * sizeof(float);
    depth = round_up(3 * args.channels, 64);
    const int64_t frame_bytes = depth * sizeof(Half) + sizeof(FrameScale);

    const int64_t all_rows = round_up(args.x.time, kLaneRows);
    const int64_t fit = clamp<int64_t>(lesser(limit / 2 / row_bytes - 1, limit / 10 / frame_bytes),
                                       kLaneRows, 4 * kStripRows);
    // Unless it is the only one, a block of rows must be whole strips.
    rows = all_rows <= fit ? all_rows : lesser<int64_t>(fit / kLaneRows * kLaneRows, kStripRows);
    groups = {static_cast<int>(even_block(rows / kLaneRows, kWarp))};

    const int64_t pairs = limit / 2 / ((rows + 1) * row_bytes + 1);
    const int64_t x_wanted = lesser(args.x.count, ceil_div(kProductRows, rows));
    y_count = even_block(args.y.count,
                         lesser(limit * 2 / 5 / (args.y.time * frame_bytes), pairs / x_wanted));
    int64_t x_limit = lesser(limit / 10 / (rows * frame_bytes), pairs / y_count);
    // Thin blocks follow the diagonal closely.
    if (args.symmetric) x_limit = lesser(x_limit, greater(x_wanted, args.x.count / 16));
    x_count = even_block(args.x.count, x_limit);
  }
};

}  // namespace

void run_stored(const Device& device, const CudaJob<float>& job, const float* centre) {
  const DtwMatrix& args = job.args;
  const Blocking size(args);
  const int64_t x_frames = size.x_count * size.rows, y_frames = size.y_count * args.y.time;
  const Allocation products(device, x_frames * y_frames, DType::float32);
  const Allocation seams(device, size.x_count * (y_frames + size.y_count), DType::float32);
  const Allocation halves(device, (x_frames + y_frames) * size.depth, DType::float16);
  const Allocation scales(device, (x_frames + y_frames) * sizeof(FrameScale));

  // `place` counts the frames before these in the split memory, where x comes before y.
  const auto block_of = [&](int64_t first, int64_t end, int frames, int64_t place) {
    return FrameBlock{first,
                      end - first,
                      0,
                      frames,
                      halves.as<Half>() + place * size.depth,
                      scales.as<FrameScale>() + place};
  };
  const auto split = [&](const FrameBlock& block, bool is_x) {
    launch(device, split_frames, grid_covering(block.size() * kWarp), is_x ? args.x : args.y,
           is_x ? job.x : job.y, args.channels, centre, block, size.depth, is_x);
  };
  const auto align = step_kind(args) == StepKind::plain ? align_stored<StepKind::plain>
                                                        : align_stored<StepKind::general>;
  for (int64_t y = 0; y < args.y.count; y += size.y_count) {
    const int64_t end_y = lesser(y + size.y_count, args.y.count);
    split(block_of(y, end_y, args.y.time, x_frames), false);
    const int64_t end_x = args.symmetric ? end_y : args.x.count;
    for (int64_t x = 0; x < end_x; x += size.x_count) {
      const int64_t first_y = args.symmetric ? greater(y, x) : y;
      const FrameBlock of_y =
          block_of(first_y, end_y, args.y.time, x_frames + (first_y - y) * args.y.time);
      FrameBlock of_x = block_of(x, lesser(x + size.x_count, end_x), size.rows, 0);
      const int64_t warps = ceil_div(of_x.count, size.groups.per_warp()) * of_y.count;
      for (; of_x.first_frame < args.x.time; of_x.first_frame += size.rows) {
        split(of_x, true);
        half_product(of_y.halves, of_y.size(), of_x.halves, of_x.size(), size.depth,
                     products.as<float>());
        launch(device, align, grid_covering(warps * kWarp, kThreads), job, of_x, of_y,
               products.as<float>(), size.groups, seams.as<float>());
      }
    }
  }
}

}  // namespace hk::cuda
