// One pair per lane: a task aligns a run of x series with one pack of y series, a block of columns
// at a time, and threads draw tasks from a counter. Bound by vector arithmetic at every size.
#include <atomic>

#include "core/common/interrupt.h"
#include "ops/dtw/cpu_costs.h"
#include "ops/dtw/cpu_series.h"
#include "ops/dtw/cpu_sweep.h"

namespace hk::HK_TARGET {
namespace {

constexpr int kProductChannels = 16;  // from here on, products beat differences
constexpr int kLongestRun = 64;
constexpr double kWorkPerThread = 1 << 18;

bool is_single_channel(const DtwJob& args) {
  return args.channels == 1 && args.metric == Metric::squared;
}

template <class S>
struct Job {
  const DtwMatrix& args;
  const RankedSeries<S>&x, &y;
  const S* centre;  // null unless costs come from products
  Interrupt& interrupt;
};

// Where a worker's arrays lie in its scratch memory, in packs.
template <class S>
struct Layout {
  static constexpr int kPadding = 16;  // at least a strip's rows, and a product tile's columns
  int block_columns, run;
  int64_t y, y_norms, top, outside, left, size;

  Layout(const DtwMatrix& args, bool products, int64_t bytes_allowed, int64_t run_wanted) {
    const int64_t packs_allowed = bytes_allowed / kPackBytes;
    int64_t in_cache =
        products ? ProductCosts<S>::kBlockColumns : DifferenceCosts<S>::kBlockColumns;
    if (is_single_channel(args)) in_cache = SingleChannelCosts<S>::kBlockColumns;
    block_columns = even_block(args.y.time, lesser(in_cache, packs_allowed / 2 / args.channels));
    y = products ? ceil_div(sizeof(ProductCosts<S>), kPackBytes) : 0;
    y_norms = y + round_up(block_columns, ProductCosts<S>::kTileColumns) * args.channels;
    top = y_norms + block_columns + kPadding + 1;
    outside = top + block_columns;
    left = outside +
           (args.banded() || args.itakura ? args.x.time + greater(args.x.time, args.y.time) : 0);
    run = clamp<int64_t>(lesser(run_wanted, (packs_allowed - left) / (args.x.time + 1)), 1,
                         kLongestRun);
    size = round_up(left + int64_t{run} * (args.x.time + 1), 4);
  }
};

template <class S>
class Worker {
  using V = Pack<S>;
  using Entry = typename RankedSeries<S>::Entry;

 public:
  Worker(const Job<S>& job, const Layout<S>& layout, V* scratch)
      : job_(job), args_(job.args), layout_(layout), scratch_(scratch) {}

  void run(int64_t first_x, int64_t first_y) {
    y_ = &job_.y[first_y];
    lanes_ = lesser<int64_t>(kLanes<V>, args_.y.count - first_y);
    band_rows_ = 0;
    fold_ = 1;
    while (2 * fold_ * lanes_ <= kLanes<V>) fold_ *= 2;
    const int64_t end_x =
        lesser(first_x + layout_.run, args_.symmetric ? first_y + lanes_ : args_.x.count);
    count_ = 0;
    for (int64_t rank = first_x; rank < end_x; ++rank) x_[count_++] = &job_.x[rank];

    for (int k = 0; k < count_; ++k) unsettled_[k] = ~0u;
    for (const S* centre = job_.centre; count_ > 0 && align(centre); centre = nullptr) {
      int again = 0;
      for (int k = 0; k < count_; ++k) {
        unsettled_[again] = write_results(*x_[k], totals_[k], unsettled_[k], centre);
        if (unsettled_[again]) x_[again++] = x_[k];
      }
      count_ = again;
    }
  }

 private:
  // Writes the lanes in the bit mask. Returns those to be computed again from differences.
  unsigned write_results(const Entry& x, V totals, unsigned lanes, bool from_products) const {
    unsigned again = 0;
    for (int lane = 0; lane < lanes_; ++lane) {
      const Entry& y = y_[lane];
      if ((args_.symmetric && &y < &x) || !(lanes >> lane & 1)) continue;
      write_result<S>(args_, x.index, y.index, x, y, totals[lane]);
      if (from_products && &y != &x && cancelled<S>(args_, x, y, totals[lane])) {
        again |= 1u << lane;
      }
    }
    return again;
  }

  // False if interrupted.
  bool align(const S* centre) {
    for (int begin = 0; begin < y_[0].length; begin += layout_.block_columns) {
      const int columns = lesser(layout_.block_columns, y_[0].length - begin);
      pack_columns(begin, columns, centre);
      for (int k = 0; k < count_; ++k) {
        if (!align_block(k, begin, columns, centre)) return false;
      }
    }
    return true;
  }

  void pack_columns(int begin, int columns, const S* centre) {
    const int64_t channels = args_.channels;
    const int fold = centre ? fold_ : 1, width = kLanes<V> / fold;
    for (int column = 0; column < round_up(ceil_div(columns, fold), ProductCosts<S>::kTileColumns);
         ++column) {
      // Lanes past their series' end repeat its last frame; their results are not read.
      const S* frames[kLanes<V>];
      V norms{};
      for (int lane = 0; lane < kLanes<V>; ++lane) {
        const Entry& y = y_[lesser(lane & (width - 1), lanes_ - 1)];
        const int frame =
            lesser(begin + column * fold + (fold > 1 ? lane / width : 0), y.length - 1);
        frames[lane] = y.frames + frame * channels;
        if (centre) norms[lane] = y.norms[frame];
      }
      scratch_[layout_.y_norms + column] = norms;
      V* packed = scratch_ + layout_.y + column * channels;
      for (int64_t d = 0; d < channels; ++d) {
        V values{};
        HK_UNROLL
        for (int lane = 0; lane < kLanes<V>; ++lane) values[lane] = frames[lane][d];
        packed[d] = centre ? values - centre[d] : values;
      }
    }
  }

  // The table of cells outside each lane's band, indexed by j - i. It changes with x's length.
  const V* outside_band(int rows, const Band& cover) {
    if (!args_.banded() || !args_.has_plain_steps()) return nullptr;
    V* table = scratch_ + layout_.outside + args_.x.time;
    if (band_rows_ == rows) return table;
    band_rows_ = rows;
    V low{}, high{};
    for (int lane = 0; lane < lanes_; ++lane) {
      const Band band = Band::of(args_.radius, rows, y_[lane].length);
      low[lane] = band.low;
      high[lane] = band.high;
    }
    const int last = lesser(cover.high + layout_.kPadding, args_.y.time - 1);
    for (int offset = greater(cover.low - layout_.kPadding, -rows); offset <= last; ++offset) {
      table[offset] = (low <= S(offset)) & (high >= S(offset)) ? V{} : infinity<V>();
    }
    return table;
  }

  // General steps use the same memory for each row's window.
  const V* windows(int rows) {
    if (args_.has_plain_steps() || !(args_.banded() || args_.itakura)) return nullptr;
    V* table = scratch_ + layout_.outside;
    for (int row = 0; band_rows_ != rows && row < rows; ++row) {
      Span span{};
      for (int lane = 0; lane < kLanes<V>; ++lane) {
        const bool differs = lane == 0 || (lane < lanes_ && y_[lane].length != y_[lane - 1].length);
        if (differs) span = window_of(args_, row, rows, y_[lane].length);
        table[2 * row][lane] = span.first;
        table[2 * row + 1][lane] = span.last;
      }
    }
    band_rows_ = rows;
    return table;
  }

  bool align_block(int k, int begin, int columns, const S* centre) {
    const Entry& x = *x_[k];
    const Band band{Band::of(args_.radius, x.length, y_[lanes_ - 1].length).low,
                    Band::of(args_.radius, x.length, y_[0].length).high};
    const V *outside = outside_band(x.length, band), *spans = windows(x.length);
    V* left = scratch_ + layout_.left + k * int64_t{args_.x.time + 1} + 1;
    V* top = scratch_ + layout_.top;
    if (begin == 0) fill(left, x.length, INFINITY);
    fill(top, columns, INFINITY);
    if (args_.open_begin) fill(top, lesser(columns, band.high - begin), 0);

    const int first_row = greater(0, begin - band.high);
    const int end_row = lesser(x.length, begin + columns - band.low);
    top[-1] = first_row > 0 ? left[first_row - 1]
                            : (begin == 0 || args_.open_begin ? V{} : infinity<V>());
    const int step = centre ? even_block(end_row - first_row, ProductCosts<S>::kBlockRows)
                            : 840;  // whole strips
    for (int row = first_row; row < end_row; row += step) {
      const int rows = lesser(step, end_row - row), shift = begin - row;
      const CostBlock<S> block{x.frames + int64_t{row} * args_.channels,
                               scratch_ + layout_.y,
                               rows,
                               columns,
                               args_.channels,
                               args_.metric};
      const Frontier<V> frontier{top,
                                 left + row,
                                 rows,
                                 columns,
                                 {band.low - shift, band.high - shift},
                                 outside ? outside + shift : nullptr,
                                 &args_,
                                 spans ? spans + 2 * row : nullptr,
                                 begin,
                                 row == 0,
                                 row + rows == x.length};
      if (centre) {
        auto& costs = *reinterpret_cast<ProductCosts<S>*>(scratch_);
        costs.compute(block, centre, x.norms + row, scratch_ + layout_.y_norms, fold_);
        sweep(costs, frontier);
      } else if (is_single_channel(args_)) {
        sweep(SingleChannelCosts<S>{block}, frontier);
      } else {
        sweep(DifferenceCosts<S>(block), frontier);
      }
      if (job_.interrupt.requested(int64_t{rows} * columns * args_.channels)) return false;
    }
    for (int lane = 0; lane < lanes_; ++lane) {
      const int last = y_[lane].length - 1 - begin;
      if (last >= 0 && last < columns) totals_[k][lane] = top[last][lane];
    }
    return true;
  }

  static void fill(V* cells, int count, S value) {
    for (int i = 0; i < count; ++i) cells[i] = splat<V>(value);
  }

  const Job<S>& job_;
  const DtwMatrix& args_;
  const Layout<S>& layout_;
  V* scratch_;

  const Entry* y_;  // the pack's series, longest first
  int lanes_;
  int fold_;  // columns to a pack, for products
  const Entry* x_[kLongestRun];
  V totals_[kLongestRun] = {};
  unsigned unsettled_[kLongestRun];
  int count_;
  int band_rows_;
};

template <class S>
void run_tasks(const Device& device, const Job<S>& job) {
  const DtwMatrix& args = job.args;
  const int64_t packs = ceil_div(args.y.count, kLanes<Pack<S>>);
  const double work = 1.0 * args.x.count * packs * args.x.time * args.y.time * args.channels;
  const int threads = clamp<double>(work / kWorkPerThread, 1, thread_count());
  const int64_t runs_wanted = threads == 1 ? 1 : ceil_div(16 * threads, packs);
  const Layout<S> layout(args, job.centre, args.memory_limit / threads,
                         ceil_div(args.x.count, runs_wanted));
  const int64_t runs = ceil_div(args.x.count, layout.run);
  const Allocation scratch(device, threads * layout.size * kPackBytes);

  std::atomic<int64_t> next{0};
  parallel_for(threads, 1, [&](int64_t thread, int64_t) {
    Worker<S> worker(job, layout, scratch.as<Pack<S>>() + thread * layout.size);
    for (int64_t task; (task = next++) < runs * packs && !job.interrupt.requested(0);) {
      worker.run(task / packs * layout.run, task % packs * kLanes<Pack<S>>);
    }
  });
}

template <class S>
void run_typed(const Device& device, const DtwMatrix& given) {
  const bool products = given.channels >= kProductChannels && given.metric != Metric::manhattan;
  const Allocation centre_memory(device, products ? given.channels * sizeof(S) : 0);
  S* centre = products ? centre_memory.as<S>() : nullptr;
  for (int d = 0; centre && d < given.channels; d += kLanes<Pack<S>>) {
    const int first = lesser(d, given.channels - kLanes<Pack<S>>);
    store(centre + first, centre_of<Pack<S>>(given.y, given.channels, first));
  }

  // The lanes go to whichever side leaves clearly fewer of them idle.
  const auto filled = [](int64_t count) { return 1.0 * count / round_up(count, kLanes<Pack<S>>); };
  const DtwMatrix args = !given.open() && filled(given.x.count) > 1.1 * filled(given.y.count)
                             ? given.exchanged()
                             : given;
  Interrupt interrupt;
  const RankedSeries<S> x(device, args, args.x, centre);
  if (args.symmetric) return run_tasks<S>(device, {args, x, x, centre, interrupt});
  const RankedSeries<S> y(device, args, args.y, centre);
  run_tasks<S>(device, {args, x, y, centre, interrupt});
}

}  // namespace

void run(const Device& device, const DtwMatrix& args) {
  with_compute_type(args.dtype, [&](auto scalar) { run_typed<decltype(scalar)>(device, args); });
}

}  // namespace hk::HK_TARGET
