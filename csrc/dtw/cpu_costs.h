// The two sources of costs on the CPU. Both pair one x series with a pack of y series, whose frames
// are laid out as [column][channel][lane], so a value of x is broadcast and a value of y is a load.
#pragma once

#include "dtw/math.h"
#include "simd/pack.h"

namespace hk::HK_TARGET {

// A block of the cost matrix: the x frames of its rows, and the packed y frames of its columns.
template <class S>
struct CostBlock {
  const S* x;
  const Pack<S>* y;
  int rows, columns, channels;
};

constexpr int kSomeChannels = 0, kManyChannels = -1;

// Sums squared differences as the recurrence asks for them.
template <class S, int Channels>
struct DifferenceCosts {
  using V = Pack<S>;
  static constexpr int kRows = Channels == 1 ? kRegisters / 2 : kRegisters * 3 / 8;
  CostBlock<S> block;

  template <int Rows>
  HK_FN void column(int row, int column, V (&costs)[Rows]) const {
    if constexpr (Channels == kManyChannels) {
      constexpr int kRun = 64;  // one long sum would round too often
      sum_channels(row, column, 0, lesser(kRun, block.channels), costs);
      for (int start = kRun; start < block.channels; start += kRun) {
        V partial[Rows];
        sum_channels(row, column, start, lesser(start + kRun, block.channels), partial);
        HK_UNROLL
        for (int r = 0; r < Rows; ++r) costs[r] += partial[r];
      }
    } else {
      sum_channels(row, column, 0, channels(), costs);
    }
  }

 private:
  HK_FN int64_t channels() const { return Channels > 0 ? Channels : block.channels; }
  static HK_FN V square(V value) { return value * value; }

  template <int Rows>
  HK_FN void sum_channels(int row, int column, int64_t begin, int64_t end, V (&sums)[Rows]) const {
    const S* x = block.x + row * channels();
    const V* y = block.y + column * channels();
    HK_UNROLL
    for (int r = 0; r < Rows; ++r) sums[r] = square(y[begin] - x[r * channels() + begin]);
    for (int64_t d = begin + 1; d < end; ++d) {
      HK_UNROLL
      for (int r = 0; r < Rows; ++r) sums[r] += square(y[d] - x[r * channels() + d]);
    }
  }
};

// Computes a whole block as a matrix product first. In this layout the usual register-tiled inner
// kernel applies as it is, and the block stays in cache until the recurrence has read it.
template <class S>
struct ProductCosts {
  using V = Pack<S>;
  static constexpr int kRows = 8;
  static constexpr int kTileRows = 6, kTileColumns = kRegisters / 8;
  static constexpr int kBlockRows = 18 * kTileRows, kBlockColumns = 52;
  static constexpr int kDepth = 16384 / (kTileColumns * sizeof(V));  // a y tile fills half of L1
  static constexpr int kPitch = kDepth + kLanes<V>;                  // off a power of two

  V costs[kBlockColumns][kBlockRows];
  S x_panel[kBlockRows][kPitch];

  // y is centred, and is padded to whole tiles. The norms are those of the centred frames.
  void compute(const CostBlock<S>& block, const S* centre, const S* x_norms, const V* y_norms) {
    for (int column = 0; column < round_up(block.columns, kTileColumns); ++column) {
      for (int row = 0; row < block.rows; ++row)
        costs[column][row] = y_norms[column] + x_norms[row];
    }
    const int step = even_block(block.channels, kDepth);
    for (int start = 0; start < block.channels; start += step) {
      const int depth = lesser(step, block.channels - start);
      for (int row = 0; row < block.rows; ++row) {
        const S* x = block.x + int64_t{row} * block.channels + start;
        for (int d = 0; d < depth; ++d) x_panel[row][d] = 2 * (centre[start + d] - x[d]);
      }
      for (int column = 0; column < block.columns; column += kTileColumns) {
        const V* y = block.y + int64_t{column} * block.channels + start;
        add_rows<kTileRows>(0, block.rows, column, y, block.channels, depth);
      }
    }
  }

  template <int Rows>
  HK_FN void column(int row, int column, V (&out)[Rows]) const {
    HK_UNROLL
    for (int r = 0; r < Rows; ++r) out[r] = greater(costs[column][row + r], V{});
  }

 private:
  template <int Rows>
  void add_rows(int row, int end, int column, const V* y, int64_t y_stride, int depth) {
    for (; row + Rows <= end; row += Rows) {
      V sums[kTileColumns][Rows] = {};
      for (int64_t d = 0; d < depth; ++d) {
        HK_UNROLL
        for (int r = 0; r < Rows; ++r) {
          HK_UNROLL
          for (int c = 0; c < kTileColumns; ++c)
            sums[c][r] += y[c * y_stride + d] * x_panel[row + r][d];
        }
      }
      HK_UNROLL
      for (int c = 0; c < kTileColumns; ++c) {
        HK_UNROLL
        for (int r = 0; r < Rows; ++r) costs[column + c][row + r] += sums[c][r];
      }
    }
    if constexpr (Rows > 1) {
      if (row < end) add_rows<Rows - 1>(row, end, column, y, y_stride, depth);
    }
  }
};

}  // namespace hk::HK_TARGET
