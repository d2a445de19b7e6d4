// A pair in each lane, for both devices. The recurrence goes row by row and records two bits a
// cell, and then each lane walks its path back.
#pragma once

#include "core/simd/across.h"
#include "ops/dtw/summary.h"
#include "ops/dtw_average/args.h"

namespace hk::HK_TARGET {

// A bit for each lane in which that step is as good as any.
struct Turns {
  uint16_t diagonal, up;
};

// Scratch holds values that lie `Step` apart.
template <class V, int Step>
struct PathLanes {
  using S = Scalar<V>;

  const DtwPathSums& args;
  V* frames;  // x's, then y's, then room for a row of the matrix
  Turns* turns;
  int lengths[kLanes<V>];

  HK_FN static int64_t frames_size(const DtwJob& args) {
    return int64_t{args.x.time + args.y.time} * args.channels + args.y.time + 1;
  }
  HK_FN static int64_t turns_size(const DtwJob& args) { return int64_t{args.x.time} * args.y.time; }

  HK_FN void sweep() const {
    const int64_t channels = args.channels, columns = args.y.time;
    const V* const y = frames + args.x.time * channels * Step;
    V* const top = last_row();
    const Steps<S> steps(args);
    top[-Step] = V{};
    for (int64_t j = 0; j < columns; ++j) top[j * Step] = infinity<V>();
    for (int row = 0; row < args.x.time; ++row) {
      S firsts[kLanes<V>], lasts[kLanes<V>];
      Span window{}, cover{args.y.time, 0};
      for (int lane = 0; lane < kLanes<V>; ++lane) {
        if (lane == 0 || lengths[lane] != lengths[lane - 1]) {
          window = window_of(args, row, args.x.time, lengths[lane]);
          window = {greater(window.first, 0), lesser(window.last, lengths[lane] - 1)};
          cover = {lesser(cover.first, window.first), greater(cover.last, window.last)};
        }
        firsts[lane] = window.first, lasts[lane] = window.last;
      }
      const V first = load<V>(firsts),
              last = load<V>(lasts), *const x = frames + row * channels * Step;
      Turns* const recorded = turns + row * columns * Step;
      V diagonal = top[(cover.first - 1) * int64_t{Step}], column = splat<V>(cover.first);
      V left = top[(cover.first - 1) * int64_t{Step}] = infinity<V>();
      for (int64_t j = cover.first; j <= cover.last; ++j, column += 1) {
        V cost = channel_cost<false>(x[0] - y[j * channels * Step]);
        HK_ROLLED
        for (int64_t d = 1; d < channels; ++d) {
          cost += channel_cost<false>(x[d * Step] - y[(j * channels + d) * Step]);
        }
        cost = column < first ? infinity<V>() : (column > last ? infinity<V>() : cost);
        const Arrivals<V> ways = steps(cost, diagonal, top[j * Step], left);
        diagonal = top[j * Step];
        top[j * Step] = left = lesser(ways.left, lesser(ways.diagonal, ways.up));
        recorded[j * Step] = {uint16_t(lanes_at_most(ways.diagonal, left)),
                              uint16_t(lanes_at_most(ways.up, left))};
      }
    }
  }

  // After the sweep. Among equally good steps the diagonal wins, then the one from above.
  HK_FN void write_sums(int lane, int64_t pair) const {
    const int64_t channels = args.channels, columns = args.y.time,
                  size = args.x.time * (channels + 1);
    const S* const y = static_cast<const S*>(args.y.values) + pair * columns * channels;
    double* const sums = args.sums + pair * size;
    int64_t row = args.x.time - 1, column = lengths[lane] - 1;
    const S total = reinterpret_cast<const S*>(last_row() + column * Step)[lane];
    const bool has_path = taint_of(total) == 0;
    for (int64_t i = 0; i < size; ++i) sums[i] = has_path ? 0 : NAN;
    while (has_path && (row | column) >= 0) {
      double* const own = sums + row * (channels + 1);
      HK_ROLLED
      for (int64_t d = 0; d < channels; ++d) own[d] += y[column * channels + d];
      own[channels] += 1;
      const Turns turn = turns[(row * columns + column) * Step];
      row -= (turn.diagonal | turn.up) >> lane & 1;
      column -= (turn.diagonal | ~turn.up) >> lane & 1;
    }
  }

  HK_FN V* last_row() const { return frames + (frames_size(args) - args.y.time) * Step; }
};

}  // namespace hk::HK_TARGET
