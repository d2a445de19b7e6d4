// DTW with costs stored first, a block of pairs at a time. In float32 the costs are one float16
// matrix product on the tensor cores, which bounds the speed; pairs where that form cancels, and
// all pairs in float64, get their costs from differences. The recurrence then reads each cost once.
#include "common/half_product.h"
#include "common/vec.cuh"
#include "dtw/cost_blocks.cuh"

namespace hk::cuda {
namespace {

constexpr int kLaneRows = 4, kStripRows = kLaneRows * kWarp, kThreads = 128;

// What turns stored products into costs.
struct Products {
  const FrameScale *x, *y;
};

template <class S, bool FromProducts>
struct StoredCosts {
  static constexpr int kRows = kLaneRows;
  struct Column {
    Chunk<S, kRows> stored;
    FrameScale frame;
  };
  const S* corner;
  int64_t column_stride;
  int first_row;
  const FrameScale *x, *y;
  bool rooted;
  float threshold;
  const S *lane_rows = nullptr, *cursor = nullptr;
  const FrameScale* next_frame = nullptr;
  FrameScale rows[kRows] = {};

  __device__ void load_rows(int row, int) {
    lane_rows = corner + (row - first_row);
    HK_UNROLL
    for (int r = 0; FromProducts && r < kRows; ++r) rows[r] = x[row - first_row + r];
  }
  __device__ void seek(int column) {
    cursor = lane_rows + column * column_stride;
    next_frame = y + column;
  }
  __device__ Column load_next() {
    const auto stored = *reinterpret_cast<const Chunk<S, kRows>*>(cursor);
    cursor += column_stride;
    return {stored, FromProducts ? *next_frame++ : FrameScale{}};
  }
  __device__ Column unreachable() const { return {{}, {INFINITY, 0}}; }
  template <bool General>
  __device__ S cost(const Column& column, int r) const {
    if constexpr (FromProducts) {
      const float cost = product_cost(column.stored.values[r], rows[r], column.frame);
      return General && rooted
                 ? root_of_product_cost(cost, rows[r].norm + column.frame.norm, threshold)
                 : cost;
    } else {
      const S sum = column.stored.values[r] + column.frame.norm;
      return General && rooted ? square_root(sum) : sum;
    }
  }
};

// The groups of a warp take consecutive x series against one y. Bound by reading the costs.
template <class S, bool FromProducts, StepKind Kind>
__global__ void __launch_bounds__(kThreads)
    align_stored(const __grid_constant__ CudaJob<S> job, PairBlock<S> block, Products products,
                 LaneGroups groups, S* seams) {
  const DtwMatrix& args = job.args;
  const int64_t warp = global_thread() / kWarp, tiles = ceil_div(block.x.count, groups.per_warp());
  const int64_t y_offset = quotient(warp, tiles);
  if (y_offset >= block.y.count) return;
  const int64_t x_offset = (warp - y_offset * tiles) * groups.per_warp() + groups.group();
  const int64_t x = block.x.first + x_offset, y = block.y.first + y_offset;
  const int64_t pair = block.pair(x_offset, y_offset);
  const bool exists = groups.group() < groups.per_warp() && x_offset < block.x.count;
  const int rows = exists && !block.skips(args, x_offset, y_offset) ? job.x[x].length : 0;
  const int columns = job.y[y].length;

  StoredCosts<S, FromProducts> costs{block.corner(x_offset, y_offset),
                                     block.x.size(),
                                     block.x.first_frame,
                                     products.x + x_offset * block.x.frames,
                                     products.y + y_offset * block.y.frames,
                                     args.metric == Metric::euclidean,
                                     product_threshold(args)};
  const Alignment<S> alignment{args,
                               rows,
                               columns,
                               Band::of(args.radius, rows, columns),
                               seams + pair * (args.y.time + 1) + 1,
                               1};
  const int end = lesser(group_max(rows), block.x.first_frame + block.x.frames);
  sweep_rows<Kind>(costs, alignment, groups, block.x.first_frame, end, [&](S total) {
    if constexpr (FromProducts) return write_or_mark(job, x, y, total);
    write_result(args, x, y, job.x[x], job.y[y], total);
  });
}

// Block sizes that keep the working memory within its limit, as far as one series of y allows:
// half for the costs, two fifths for the split y, a tenth for the split x.
struct Blocking {
  int depth, rows;
  int64_t x_count, y_count;
  LaneGroups groups;

  Blocking(const DtwMatrix& args, int value_bytes, bool products) {
    constexpr int64_t kProductRows = 1024;  // fewer leave the tensor cores waiting for memory
    const int64_t limit = lesser<int64_t>(args.memory_limit, int64_t{1} << 32);
    const int64_t row_bytes = int64_t{args.y.time + 1} * value_bytes;
    depth = products ? round_up(3 * args.channels, 64) : 0;
    const int64_t frame_bytes = products ? depth * sizeof(Half) + sizeof(FrameScale) : 1;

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

template <class S>
class BlockRunner {
 public:
  // Without a centre, costs come from differences, for all pairs or only for the marked ones.
  BlockRunner(const Device& device, const CudaJob<S>& job, const S* centre, bool only_marked)
      : device_(device),
        job_(job),
        centre_(centre),
        only_marked_(only_marked),
        size_(job.args, sizeof(S), centre),
        x_frames_(size_.x_count * size_.rows),
        y_frames_(size_.y_count * job.args.y.time),
        costs_(device, x_frames_ * y_frames_, compute_dtype(job.args.dtype)),
        seams_(device, size_.x_count * (y_frames_ + size_.y_count) * sizeof(S)),
        x_halves_(device, x_frames_ * size_.depth, DType::float16),
        y_halves_(device, y_frames_ * size_.depth, DType::float16),
        scales_(device, centre ? (x_frames_ + y_frames_) * sizeof(FrameScale) : 0) {}

  void run() const {
    const DtwMatrix& args = job_.args;
    for (int64_t y = 0; y < args.y.count; y += size_.y_count) {
      const int64_t end_y = lesser(y + size_.y_count, args.y.count);
      if constexpr (kIsFloat<S>) {
        if (centre_) split({y, end_y - y, 0, args.y.time}, false);
      }
      const int64_t end_x = args.symmetric ? end_y : args.x.count;
      for (int64_t x = 0; x < end_x; x += size_.x_count) {
        const int64_t first_y = args.symmetric ? greater(y, x) : y;
        PairBlock<S> block{{x, lesser(size_.x_count, end_x - x), 0, size_.rows},
                           {first_y, end_y - first_y, 0, args.y.time},
                           costs_.as<S>(),
                           false};
        if constexpr (kIsFloat<S>) {
          if (centre_) align_from_products(block, (first_y - y) * args.y.time);
        }
        block.only_marked = only_marked_;
        align_from_differences(block);
      }
    }
  }

 private:
  FrameScale* scales(bool of_x) const { return scales_.as<FrameScale>() + (of_x ? 0 : x_frames_); }

  void split(const FrameBlock& block, bool is_x) const {
    const SplitFrames out{(is_x ? x_halves_ : y_halves_).template as<Half>(), scales(is_x),
                          size_.depth};
    launch(device_, split_frames, grid_covering(block.size() * kWarp),
           is_x ? job_.args.x : job_.args.y, is_x ? job_.x : job_.y, job_.args.channels, centre_,
           block, is_x, out);
  }

  void align_from_products(PairBlock<S> block, int64_t skipped_y_frames) const {
    const Products products{scales(true), scales(false) + skipped_y_frames};
    for (; block.x.first_frame < job_.args.x.time; block.x.first_frame += size_.rows) {
      split(block.x, true);
      half_product(y_halves_.as<Half>() + skipped_y_frames * size_.depth, block.y.size(),
                   x_halves_.as<Half>(), block.x.size(), size_.depth, costs_.as<float>());
      align<true>(block, products);
    }
  }

  // Launched whether or not any pair is marked, as asking would stall the stream.
  void align_from_differences(PairBlock<S> block) const {
    const int64_t tiles = ceil_div(block.x.frames, kTile) * ceil_div(block.y.frames, kTile);
    const int64_t pairs = block.x.count * block.y.count;
    const unsigned shares = lesser(tiles, ceil_div(1024, pairs));
    const Grid grid{pairs * shares, kTileSide * kTileSide, 2 * sizeof(FrameTile<S>)};
    const bool manhattan = job_.args.metric == Metric::manhattan;
    for (; block.x.first_frame < job_.args.x.time; block.x.first_frame += size_.rows) {
      launch(device_, manhattan ? difference_costs<true, S> : difference_costs<false, S>, grid,
             job_, block, shares);
      align<false>(block, {});
    }
  }

  template <bool FromProducts>
  void align(const PairBlock<S>& block, const Products& products) const {
    const int64_t warps = ceil_div(block.x.count, size_.groups.per_warp()) * block.y.count;
    const bool plain = step_kind(job_.args) == StepKind::plain;
    launch(device_,
           plain ? align_stored<S, FromProducts, StepKind::plain>
                 : align_stored<S, FromProducts, StepKind::general>,
           grid_covering(warps * kWarp, kThreads), job_, block, products, size_.groups,
           seams_.as<S>());
  }

  const Device& device_;
  const CudaJob<S>& job_;
  const S* centre_;
  const bool only_marked_;
  const Blocking size_;
  const int64_t x_frames_, y_frames_;
  const Allocation costs_, seams_, x_halves_, y_halves_, scales_;
};

}  // namespace

template <class S>
void run_many_channels(const Device& device, const CudaJob<S>& job, const S* centre) {
  bool fused = false;
  if constexpr (kIsFloat<S>) fused = centre && try_fused(device, job, centre);
  BlockRunner<S>(device, job, fused ? nullptr : centre, centre).run();
}

template void run_many_channels(const Device&, const CudaJob<float>&, const float*);
template void run_many_channels(const Device&, const CudaJob<double>&, const double*);

}  // namespace hk::cuda
