// The costs of a pair's tiles on the CPU, from differences of its planes. Bound by arithmetic.
#pragma once

#include "core/simd/records.h"
#include "ops/dtw/pair.h"

namespace hk::HK_TARGET {

// One pack of places in all the planes of a series.
template <class S>
struct FillPlanes {
  using V = Pack<S>;
  static constexpr int kAtOnce = kPartLanes<V>;
  SeriesBatch batch;
  SeriesRange<S> range;
  int channels;
  bool backwards, finite_only;

  int packs() const { return range.pitch / kLanes<V>; }
  int64_t count() const { return range.count * packs(); }
  HK_FN void operator()(int64_t index) const {
    const int64_t offset = quotient(index, packs()), series = range.first + offset;
    const int place = (index - offset * packs()) * kLanes<V>, direction = backwards ? -1 : 1;
    const int first = backwards ? range.backward_origin(batch.time) - place : place - range.kMargin;
    const int length = start_summary<S>(batch, series).length;
    const int begin = greater(0, backwards ? first - length + 1 : -first);
    const int end = lesser(kLanes<V>, backwards ? first + 1 : length - first);
    const S* source =
        static_cast<const S*>(batch.values) + (series * batch.time + first) * channels;
    const int64_t stride = direction * channels, pitch = range.pitch;
    S* const target = range.planes + offset * channels * pitch + place;
    int64_t done = 0;
    for (; begin == 0 && end == kLanes<V> && done + kAtOnce <= channels; done += kAtOnce) {
      V fields[kAtOnce];
      load_records<kAtOnce>(source + done, stride, fields);
      HK_UNROLL
      for (int d = 0; d < kAtOnce; ++d) store(target + (done + d) * pitch, fields[d]);
    }
    for (int64_t d = done; d < channels; ++d) {
      store(target + d * pitch, V{});
      for (int lane = begin; lane < end; ++lane)
        target[d * pitch + lane] = source[lane * stride + d];
    }
    for (int64_t d = 0; finite_only && d < channels; ++d) {
      const V values = load<V>(target + d * pitch);
      store(target + d * pitch, taint_of(values) == 0 ? values : V{});
    }
  }
};

// Position i of this is frame k - i of the pair's y, in the first of the planes that start there.
template <class S>
HK_FN S* y_on_diagonal(const Pair<S>& pair, S* planes, int k) {
  return planes + (SeriesRange<S>::backward_origin(pair.args.y.time) - k);
}

template <class S>
HK_FN S* y_planes_of(const Pair<S>& pair) {
  const SeriesRange<S>& y = pair.chunk.y;
  return y.planes + (pair.y - y.first) * pair.args.channels * y.pitch;
}

// A tile of this pair's matrix among [count, x.time, y.time]; zero outside the pair.
template <class S>
HK_FN void gather_tile(const Pair<S>& pair, const void* matrices, int strip, int block, S* tile) {
  constexpr int kRows = kSide<S>;
  const int top = strip * kRows, k = block * kRows;
  const int64_t pitch = pair.args.y.time - 1;
  const S* const corner = pair.matrix_cell(matrices, top, k);
  if (top + kRows <= pair.rows && k - top >= kRows - 1 && k - top + kRows <= pair.columns)
    return load_records<kRows>(corner, pitch, reinterpret_cast<Pack<S>*>(tile));
  for (int cell = 0; cell < kTileCells<S>; ++cell) tile[cell] = 0;
  for (int lane = 0; lane < lesser(kRows, pair.rows - top); ++lane) {
    const int column = k - top - lane;
    for (int n = greater(0, -column); n < lesser(kRows, pair.columns - column); ++n)
      tile[n * kRows + lane] = corner[lane * pitch + n];
  }
}

// The costs of some strips that are swept together, made just before they are needed. Each strip's
// tile is made a block ahead of the one above. They then meet the same frames of y, so one
// unaligned load serves them all.
template <class S, int Strips>
class CostTiles {
  using V = Pack<S>;
  static constexpr int kRows = kSide<S>, kAtOnce = lesser(4, kRows);
  static constexpr int kShared = lesser(Strips, kRegisters / 8);

 public:
  HK_FN CostTiles(const Pair<S>& pair, int first_strip)
      : pair_(pair),
        first_strip_(first_strip),
        x_(pair.chunk.x.planes +
           (pair.x - pair.chunk.x.first) * pair.args.channels * pair.chunk.x.pitch +
           SeriesRange<S>::kMargin),
        y_(y_planes_of(pair)),
        next_(pair.blocks_of(first_strip).first) {
    for (int s = 0; s < Strips; ++s) {
      Window& window = windows_[s];
      window = {V{}, splat<V>(-1), {1 << 30, -1}, {0, 1 << 30}};
      const int rows = lesser(kRows, pair.last_row() + 1 - top(s));
      for (int lane = 0; lane < rows; ++lane) {
        const auto [first, last] = pair.diagonals_of_row(top(s) + lane);
        window.first[lane] = first, window.last[lane] = last;
        window.of_any = {lesser(window.of_any.first, first), greater(window.of_any.last, last)};
        window.of_all = {greater(window.of_all.first, first), lesser(window.of_all.last, last)};
      }
      if (top(s) + kRows > pair.rows) window.of_all.last = -1;
    }
  }

  // Readies the strips' tiles in a block. Precondition: blocks come in rising order.
  HK_FN void advance_to(int block) {
    for (next_ = greater(next_, block + 1 - Strips); next_ <= block; ++next_) make(next_);
  }

  // With one channel, a squared cost is cheaper to compute than to store. Gives how many blocks
  // from `block` on, up to `last`, allow that: none of their cells is forbidden or faulty.
  HK_FN int plain_blocks(int block, int last) const {
    if (pair_.args.channels != 1 || pair_.args.metric != Metric::squared) return 0;
    for (const Window& window : windows_) {
      if (!window.of_all.has(block * kRows)) return 0;
      last = lesser(last, (window.of_all.last + 1) / kRows - 1);
    }
    const int blocks = last + 1 - block;
    V taint{};
    for (int s = 0; s < Strips; ++s) taint += taint_of(load<V>(x_ + top(s)));
    const S* const y = y_on_diagonal(pair_, y_, (last + 1) * kRows - 1) + top(0);
    for (int n = 0; n < blocks + Strips; ++n) taint += taint_of(load<V>(y + n * kRows));
    return all_lanes(taint == 0) ? blocks : 0;
  }

  // For such blocks: a function from a strip and a step, counted from `block`, to the costs. They
  // are sums from zero, so that they round as stored ones do.
  HK_FN auto plain_costs(int block) const {
    return
        [x = x_ + top(0), y = y_on_diagonal(pair_, y_, block * kRows) + top(0)](int s, int step) {
          return V{} + channel_cost<false>(load<V>(x + s * kRows) - load<V>(y + s * kRows - step));
        };
  }

  HK_FN const S* tile(int s, int block) const {
    return reinterpret_cast<const S*>(ring_[s][block & (Strips - 1)]);
  }

 private:
  // The diagonals that each row may use, that any does, and on which all have a cost to pay.
  struct Window {
    V first, last;
    Span of_any, of_all;
  };

  HK_FN int top(int s) const { return (first_strip_ + s) * kRows; }
  HK_FN V* ahead(int s, int block) { return ring_[s][(block + s) & (Strips - 1)]; }
  // For the diagonals that strip s has when the first strip has those from k on.
  HK_FN bool is_needed(int s, int k, int diagonals) const {
    const Span used = windows_[s].of_any;
    return k + s * kRows + diagonals > used.first && k + s * kRows <= used.last;
  }

  __attribute__((noinline)) void make(int block) {
    const Metric metric = pair_.args.metric;
    if (metric == Metric::given) {
      for (int s = 0; s < Strips; ++s) {
        if (!is_needed(s, block * kRows, kRows)) continue;
        gather_tile(pair_, pair_.args.x.values, first_strip_ + s, block + s,
                    reinterpret_cast<S*>(ahead(s, block)));
      }
    } else {
      metric == Metric::manhattan ? sum_channels<true>(block) : sum_channels<false>(block);
    }
    for (int s = 0; s < Strips; ++s) finish(s, block);
  }

  template <bool Manhattan>
  HK_FN void sum_channels(int block) {
    for (int s = 0; s < Strips; s += kShared) {
      for (int n = 0; n < kRows; n += kAtOnce) {
        int needed = 0;
        HK_UNROLL
        for (int p = 0; p < kShared; ++p)
          needed |= is_needed(s + p, block * kRows + n, kAtOnce) << p;
        if (needed == (1 << kShared) - 1) {
          sum_diagonals<Manhattan, kShared>(s, block, n);
          continue;
        }
        for (; needed; needed &= needed - 1)
          sum_diagonals<Manhattan, 1>(s + __builtin_ctz(needed), block, n);
      }
    }
  }

  template <bool Manhattan, int Packs>
  HK_FN void sum_diagonals(int s, int block, int n) {
    const S *x = x_ + top(s), *y = y_on_diagonal(pair_, y_, block * kRows + n) + top(0);
    const int64_t x_pitch = pair_.chunk.x.pitch, y_pitch = pair_.chunk.y.pitch;
    const int channels = pair_.args.channels;
    for (int done = 0; done < channels; done += kChannelRun) {
      V sums[Packs][kAtOnce] = {};
      int left = lesser(kChannelRun, channels - done);
      do {
        HK_UNROLL
        for (int q = 0; q < kAtOnce; ++q) {
          const V frames = Packs > 1 ? in_register(load<V>(y - q)) : load<V>(y - q);
          HK_UNROLL
          for (int p = 0; p < Packs; ++p)
            sums[p][q] += channel_cost<Manhattan>(load<V>(x + p * kRows) - frames);
        }
        x += x_pitch, y += y_pitch;
      } while (--left);
      HK_UNROLL
      for (int p = 0; p < Packs; ++p) {
        V* const costs = ahead(s + p, block) + n;
        HK_UNROLL
        for (int q = 0; q < kAtOnce; ++q) costs[q] = done ? costs[q] + sums[p][q] : sums[p][q];
      }
    }
  }

  // Takes roots, forbids the cells outside the window, and notes faults.
  HK_FN void finish(int s, int block) {
    if (!pair_.blocks_of(first_strip_ + s).has(block + s)) return;
    V* const costs = ahead(s, block);
    const Window& window = windows_[s];
    const int k = (block + s) * kRows;
    if (!window.of_all.has(k) || !window.of_all.has(k + kRows - 1)) {
      const auto is_free = counting_from<V>(top(s)) == S(pair_.rows);
      const V first = window.first - S(k), last = window.last - S(k);
      HK_UNROLL
      for (int n = 0; n < kRows; ++n)
        costs[n] = (first > S(n)) | (last < S(n)) ? infinity<V>() : (is_free ? V{} : costs[n]);
    }
    if (pair_.args.metric == Metric::euclidean) {
      for (int n = 0; n < kRows; ++n) costs[n] = square_root(costs[n]);
    }
    // Only a NaN or minus infinity, or an overflow, can spoil these sums.
    V sums[2] = {};
    HK_UNROLL
    for (int n = 0; n < kRows; ++n) sums[n % 2] += lesser(V{}, costs[n]);
    if (all_lanes(sums[0] + sums[1] > -infinity<V>())) return;
    int faults = 0;
    for (int cell = 0; cell < kTileCells<S>; ++cell)
      faults |= fault_of<S>(costs[cell / kRows][cell % kRows]);
    __atomic_fetch_or(&pair_.faults(), faults, __ATOMIC_RELAXED);
  }

  const Pair<S>& pair_;
  const int first_strip_;
  const S* const x_;
  S* const y_;
  int next_;  // the first block not yet made
  Window windows_[Strips];
  V ring_[Strips][Strips][kRows];
};

}  // namespace hk::HK_TARGET
