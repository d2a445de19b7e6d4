// The sources of costs on the CPU. Each pairs one x series with a pack of y series, whose frames
// are laid out as [column][channel][lane], so a value of x is broadcast and a value of y is a load.
// `strip<Rows>(row, begin, end)` readies those rows and columns, and gives a function from
// (row of the strip, column) to the cost.
#pragma once

#include "core/simd/outer_product.h"
#include "ops/dtw/summary.h"

namespace hk::HK_TARGET {

// A block of the cost matrix: the x frames of its rows, and the packed y frames of its columns.
template <class S>
struct CostBlock {
  const S* x;
  const Pack<S>* y;
  int rows, columns, channels;
  Metric metric;
};

// One channel: the cost is cheaper to compute than to store.
template <class S>
struct SingleChannelCosts {
  static constexpr int kRows = kRegisters == 16 ? 6 : 8, kBlockColumns = 256;
  static constexpr bool kStored = false;
  CostBlock<S> block;

  template <int Rows>
  HK_FN auto strip(int row, int, int) const {
    return [x = block.x + row, y = block.y](int r, int64_t column) {
      return channel_cost<false>(y[column] - x[r]);
    };
  }
};

// Sums differences for a strip at a time, into a buffer that stays in L1.
template <class S>
struct DifferenceCosts {
  using V = Pack<S>;
  static constexpr int kRows = kRegisters == 16 ? 7 : 8, kBlockColumns = 2048 / sizeof(V);
  static constexpr bool kStored = true;
  static constexpr int kRun = 64;  // channels in one sum: a longer one would round too often

  CostBlock<S> block;
  V costs[kBlockColumns][kRows];

  explicit DifferenceCosts(const CostBlock<S>& block) : block(block) {}

  template <int Rows>
  HK_FN auto strip(int row, int begin, int end) {
    block.metric == Metric::manhattan ? fill<Rows, true>(row, begin, end)
                                      : fill<Rows, false>(row, begin, end);
    for (int column = begin; block.metric == Metric::euclidean && column < end; ++column) {
      for (int r = 0; r < Rows; ++r) costs[column][r] = square_root(costs[column][r]);
    }
    return [this](int r, int64_t column) { return costs[column][r]; };
  }

 private:
  template <int Rows, bool Manhattan>
  __attribute__((noinline)) void fill(int row, int begin, int end) {
    const int64_t channels = block.channels;
    for (int64_t start = 0; start < channels; start += kRun) {
      // Broadcast once, x can be each subtraction's memory operand.
      const int64_t run = lesser<int64_t>(kRun, channels - start);
      V x[kRun][Rows];
      for (int64_t d = 0; d < run; ++d) {
        HK_UNROLL
        for (int r = 0; r < Rows; ++r)
          x[d][r] = splat<V>(block.x[(row + r) * channels + start + d]);
      }
      const V* y = block.y + begin * channels + start;
      for (int64_t column = begin; column < end; ++column, y += channels) {
        V sums[Rows];
        HK_UNROLL
        for (int r = 0; r < Rows; ++r) sums[r] = channel_cost<Manhattan>(y[0] - x[0][r]);
        for (int64_t d = 1; d < run; ++d) {
          HK_UNROLL
          for (int r = 0; r < Rows; ++r) sums[r] += channel_cost<Manhattan>(y[d] - x[d][r]);
        }
        HK_UNROLL
        for (int r = 0; r < Rows; ++r)
          costs[column][r] = start ? costs[column][r] + sums[r] : sums[r];
      }
    }
  }
};

// Computes a whole block as a matrix product first. In this layout the usual register-tiled inner
// kernel applies as it is, and the block stays in cache until the recurrence has read it.
template <class S>
struct ProductCosts {
  using V = Pack<S>;
  static constexpr int kRows = DifferenceCosts<S>::kRows;
  static constexpr bool kStored = true;
  static constexpr int kTileRows = 6, kTileColumns = kRegisters / 8;
  static constexpr int kBlockRows = 18 * kTileRows,
                       kBlockColumns = lesser(52, DifferenceCosts<S>::kBlockColumns);
  static constexpr int kDepth = 16384 / (kTileColumns * sizeof(V));  // a y tile fills half of L1
  static constexpr int kPitch = kDepth + kLanes<V>;                  // off a power of two

  V costs[kBlockColumns][kBlockRows];
  S x_panel[kBlockRows][kPitch];

  // y is centred, and is padded to whole tiles. The norms are those of the centred frames. Where a
  // few series would leave most lanes idle, each pack of y holds `fold` of their columns side by
  // side.
  void compute(CostBlock<S> block, const S* centre, const S* x_norms, const V* y_norms, int fold) {
    const int columns = std::exchange(block.columns, ceil_div(block.columns, fold));
    const int step = even_block(block.channels, kDepth);
    for (int start = 0; start < block.channels; start += step) {
      const int depth = lesser(step, block.channels - start);
      for (int row = 0; row < block.rows; ++row) {
        const S* x = block.x + int64_t{row} * block.channels + start;
        for (int d = 0; d < depth; ++d) x_panel[row][d] = 2 * (centre[start + d] - x[d]);
      }
      for (int column = 0; column < block.columns; column += kTileColumns) {
        const V* y = block.y + int64_t{column} * block.channels + start;
        add_rows<kTileRows>(0, block.rows, column, y, block.channels, depth,
                            start ? nullptr : x_norms, y_norms);
      }
    }
    for (int column = 0; block.metric == Metric::euclidean && column < block.columns; ++column) {
      for (int row = 0; row < block.rows; ++row) {
        costs[column][row] =
            root_of_product_cost(costs[column][row], y_norms[column] + x_norms[row]);
      }
    }
    for (int column = columns - 1; fold > 1 && column > 0; --column) {
      const S* folded =
          reinterpret_cast<const S*>(costs[column / fold]) + column % fold * (kLanes<V> / fold);
      for (int row = 0; row < block.rows; ++row)
        costs[column][row] = load<V>(folded + row * kLanes<V>);
    }
  }

  // A cost may be slightly negative; a total that this matters to is computed again.
  template <int Rows>
  HK_FN auto strip(int row, int, int) const {
    return [first = &costs[0][0] + row](int r, int64_t column) {
      return first[column * kBlockRows + r];
    };
  }

 private:
  // Given x_norms, the costs start from the norms.
  template <int Rows>
  __attribute__((noinline)) void add_rows(int row, int end, int column, const V* y,
                                          int64_t y_stride, int depth, const S* x_norms,
                                          const V* y_norms) {
    for (; row + Rows <= end; row += Rows) {
      V sums[Rows][kTileColumns] = {};
      const S* x = x_panel[row];
      HK_UNROLL_TWICE
      for (const V *at = y, *const last = y + depth; at < last; ++at, ++x)
        add_outer_product(sums, x, kPitch, at, y_stride);
      HK_UNROLL
      for (int c = 0; c < kTileColumns; ++c) {
        HK_UNROLL
        for (int r = 0; r < Rows; ++r) {
          V& cost = costs[column + c][row + r];
          cost = (x_norms ? y_norms[column + c] + x_norms[row + r] : cost) + sums[r][c];
        }
      }
    }
    if constexpr (Rows > 1) {
      if (row < end) add_rows<Rows - 1>(row, end, column, y, y_stride, depth, x_norms, y_norms);
    }
  }
};

}  // namespace hk::HK_TARGET
