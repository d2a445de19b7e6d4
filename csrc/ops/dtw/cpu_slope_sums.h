// A pair's soft gradients on the CPU: products of its slopes with the differences of its frames,
// over the tiles that paths cross. Lanes go along y, and one difference serves both gradients.
// Bound by multiply-adds.
#pragma once

#include <algorithm>

#include "ops/dtw/cpu_tile_costs.h"

namespace hk::HK_TARGET {

// Some channels of one pair.
template <class S>
struct SumSlopes {
  using V = Pack<S>;
  static constexpr int kRows = kSide<S>, kMostTiles = 256 / kRows;
  static constexpr int kChannelsAtOnce = kPartLanes<V>, kRowsAtOnce = lesser(kRows, kRegisters / 8);
  // A run of tiles, as rows that line up with the planes of y.
  using Rows = V[kRows][kMostTiles + 1];

  PairChunk<S> chunk;
  int share;  // channels for one index

  int shares() const { return ceil_div(chunk.args.channels, share); }
  int64_t count() const { return chunk.slots() * shares(); }

  void operator()(int64_t index) const {
    const auto pair = Pair<S>::in_slot(chunk, index / shares());
    if (!pair.has_alignment()) return;
    const int channels = chunk.args.channels, first = index % shares() * share;
    const Span own{first, lesser(first + share, channels) - 1};
    const int64_t count = own.last + 1 - own.first;
    if (count == channels) {
      std::fill_n(pair.gradient(false), pair.rows * count, 0);
    } else {
      for (int64_t i = 0; i < pair.rows; ++i)
        std::fill_n(pair.gradient(false) + i * channels + first, count, 0);
    }
    if (chunk.args.y_grad)
      std::fill_n(pair.gradient(true) + int64_t{first} * chunk.y.pitch, count * chunk.y.pitch, 0);

    Rows rows;
    for (int strip = 0; strip * kRows < pair.rows; ++strip) {
      const Span blocks = pair.blocks_of(strip);
      for (int last = blocks.last; last >= blocks.first;) {
        int tiles = 0;
        while (tiles < kMostTiles && pair.slopes(strip, last - tiles)) ++tiles;
        if (tiles) {
          straighten(pair, strip, last, tiles, rows);
          const Run run{pair, rows, strip * kRows, (last + 1) * kRows - 1, tiles + 1};
          chunk.args.metric == Metric::manhattan ? add<true>(run, own) : add<false>(run, own);
        }
        last -= greater(tiles, 1);
      }
    }
  }

 private:
  struct Run {
    const Pair<S>& pair;
    const Rows& rows;
    int top, last_diagonal, packs;
  };

  static HK_FN void straighten(const Pair<S>& pair, int strip, int last, int tiles, Rows& rows) {
    for (auto& row : rows) row[0] = row[tiles] = V{};
    for (int tile = 0; tile < tiles; ++tile) {
      V lanes[kRows];
      const S* slopes = pair.tile(kSlopes, strip, last - tile);
      load_records<kRows>(slopes + kTileCells<S> - kRows, -kRows, lanes);
      HK_UNROLL
      for (int r = 0; r < kRows; ++r) store(reinterpret_cast<S*>(rows[r] + tile) + r, lanes[r]);
    }
  }

  template <bool Manhattan>
  void add(const Run& run, Span own) const {
    int d = own.first;
    for (; d + kChannelsAtOnce <= own.last + 1; d += kChannelsAtOnce) {
      chunk.args.y_grad ? add_channels<Manhattan, true, kChannelsAtOnce>(run, d)
                        : add_channels<Manhattan, false, kChannelsAtOnce>(run, d);
    }
    for (; d <= own.last; ++d) {
      chunk.args.y_grad ? add_channels<Manhattan, true, 1>(run, d)
                        : add_channels<Manhattan, false, 1>(run, d);
    }
  }

  template <bool Manhattan, bool OfY, int Channels>
  HK_FN void add_channels(const Run& run, int64_t first) const {
    const Pair<S>& pair = run.pair;
    const int64_t pitch = chunk.y.pitch, channels = chunk.args.channels;
    const auto at_run = [&](S* planes) {
      return reinterpret_cast<V*>(y_on_diagonal(pair, planes + first * pitch, run.last_diagonal) +
                                  run.top);
    };
    const V* const y = at_run(y_planes_of(pair));
    V* const y_sums = at_run(pair.gradient(true));
    const int64_t plane = pitch / kRows;
    const int rows = lesser(kRows, pair.rows - run.top), packs = run.packs;
    const S* const x_top = pair.frame(false, run.top) + first;
    S* const x_sums = pair.gradient(false) + run.top * channels + first;
    for (int row = 0; row < rows; row += kRowsAtOnce) {
      // Rows past the last have no slopes, and borrow its frame.
      S x[kRowsAtOnce][Channels];
      HK_UNROLL
      for (int r = 0; r < kRowsAtOnce; ++r)
        memcpy(x[r], x_top + lesser(row + r, rows - 1) * channels, sizeof(x[r]));
      V sums[kRowsAtOnce][Channels] = {};
      int pack = 0;
      do {
        V slopes[kRowsAtOnce];
        HK_UNROLL
        for (int r = 0; r < kRowsAtOnce; ++r) slopes[r] = in_register(run.rows[row + r][pack]);
        HK_UNROLL
        for (int d = 0; d < Channels; ++d) {
          const V frames = in_register(y[d * plane + pack]);
          V of_y = OfY ? y_sums[d * plane + pack] : V{};
          HK_UNROLL
          for (int r = 0; r < kRowsAtOnce; ++r) {
            const V slope = channel_slope<Manhattan>(frames - x[r][d]);
            sums[r][d] -= slopes[r] * slope;
            of_y += slopes[r] * slope;
          }
          if (OfY) y_sums[d * plane + pack] = of_y;
        }
      } while (++pack < packs);
      HK_UNROLL
      for (int r = 0; r < kRowsAtOnce; ++r) {
        if (row + r < rows) add_lanes(sums[r], x_sums + (row + r) * channels);
      }
    }
  }

  static HK_FN void add_lanes(V (&sums)[1], S* target) { *target += sum_lanes(sums[0]); }
  static HK_FN void add_lanes(V (&sums)[kChannelsAtOnce], S* target) {
    transpose_parts(sums);
    HK_UNROLL
    for (int d = 1; d < kChannelsAtOnce; ++d) sums[0] += sums[d];
    store(target, load<Part<S>>(target) + sum_parts(sums[0]));
  }

  template <class Wide>
  static HK_FN Part<S> sum_parts(Wide value) {
    if constexpr (sizeof(Wide) == sizeof(Part<S>)) {
      return value;
    } else {
      using Half = Vector<S, kLanes<Wide> / 2>;
      const auto* bytes = reinterpret_cast<const char*>(&value);
      return sum_parts(load_bytes<Half>(bytes) + load_bytes<Half>(bytes + sizeof(Half)));
    }
  }
};

}  // namespace hk::HK_TARGET
