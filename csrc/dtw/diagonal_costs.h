// The costs of a pair's cells, with lanes along anti-diagonals.
#pragma once

#include "dtw/pair.h"

namespace hk::HK_TARGET {

// costs[p][q] is at the p-th pack of positions from i on, on diagonal k + q + p lanes. So each load
// of y, which is seldom aligned, serves every pack.
template <bool Manhattan, int Packs, int Count, class V, class S>
HK_FN void sum_channels(const Pair<S>& pair, int k, int i, V (&costs)[Packs][Count]) {
  constexpr int kRun = 64;  // channels in one sum: a longer one would round too often
  const S *x = pair.x_plane() + i, *y = pair.y_plane(k) + i;
  const int64_t x_pitch = pair.chunk.x.pitch, y_pitch = pair.chunk.y.pitch;
  for (int remaining = pair.args.channels; remaining > 0; remaining -= kRun) {
    V sums[Packs][Count] = {};
    for (int d = lesser(kRun, remaining); d > 0; --d, x += x_pitch, y += y_pitch) {
      HK_UNROLL
      for (int q = 0; q < Count; ++q) {
        const V frames = Packs > 1 ? in_register(load<V>(y - q)) : load<V>(y - q);
        HK_UNROLL
        for (int p = 0; p < Packs; ++p)
          sums[p][q] += channel_cost<Manhattan>(load<V>(x + p * kLanes<V>) - frames);
      }
    }
    HK_UNROLL
    for (int n = 0; n < Packs * Count; ++n)
      costs[n / Count][n % Count] += sums[n / Count][n % Count];
  }
}

// Diagonal k of this pair's matrix in [count, x.time, y.time]; zero outside the pair.
template <class V, class S>
HK_FN V diagonal_of(const void* matrices, const Pair<S>& pair, int k, int i) {
  const int64_t pitch = pair.args.y.time;
  const S* matrix = static_cast<const S*>(matrices) + pair.x * pair.args.x.time * pitch + k;
  const int first = greater(0, k - pair.columns + 1), last = lesser(pair.rows - 1, k);
  if (i >= first && i + kLanes<V> - 1 <= last)
    return from_lanes<V>([&](int lane) { return matrix[(i + lane) * (pitch - 1)]; });
  return from_lanes<V>([&](int lane) {
    return i + lane >= first && i + lane <= last ? matrix[(i + lane) * (pitch - 1)] : 0;
  });
}

// Adds the costs, before any window, to zeros.
template <int Packs, int Count, class V, class S>
HK_FN void costs_at(const Pair<S>& pair, int k, int i, V (&costs)[Packs][Count]) {
  const DtwPairs& args = pair.args;
  if (args.metric == Metric::manhattan) return sum_channels<true>(pair, k, i, costs);
  if (args.metric != Metric::given) sum_channels<false>(pair, k, i, costs);
  HK_UNROLL
  for (int n = 0; n < Packs * Count; ++n) {
    const int shift = n / Count * kLanes<V>;
    V& cost = costs[n / Count][n % Count];
    if (args.metric == Metric::euclidean) cost = square_root(cost);
    if (Packs == 1 && args.metric == Metric::given)
      cost = diagonal_of<V>(args.x.values, pair, k + n % Count + shift, i + shift);
  }
}

template <class V, class S>
HK_FN V cost_at(const Pair<S>& pair, int k, int i) {
  V cost[1][1] = {};
  costs_at(pair, k, i, cost);
  return cost[0][0];
}

// The costs of a group of diagonals, infinite outside the window.
template <class S>
class CostLines {
  using V = Lanes<S, S>;
  static constexpr int kAtOnce = lesser(4, kIsScalar<V> ? 4 : kLanes<V>);

 public:
  // A large group shares more loads, but computes more cells past the ends of its diagonals.
  static int group_for(int channels, int width) {
    return !kIsScalar<V> && channels >= 8 && width >= 8 * kLanes<V> ? 2 * kLanes<V> : kAtOnce;
  }
  static int lines(int group) { return group + 2; }  // and each row's window

  HK_FN CostLines(const Pair<S>& pair, S* memory)
      : pair_(pair),
        line_(pair.chunk.line()),
        group_(pair.chunk.group),
        memory_(memory + kMargin) {}

  template <class Team>
  HK_FN void start(const Team& team) const {
    for (int i = team.rank; pair_.args.itakura && i < pair_.rows; i += team.size) {
      const Span window = window_of(pair_.args, i, pair_.rows, pair_.columns);
      line(group_)[i] = window.first + i;  // as diagonals
      line(group_ + 1)[i] = window.last + i;
    }
  }

  HK_FN bool starts_group(int k) const { return (k & (group_ - 1)) == 0; }
  HK_FN const S* of(int k) const { return line(k & (group_ - 1)); }

  template <class Team>
  HK_FN void fill(const Team& team, int k) const {
    constexpr int kStep = kLanes<V>;
    if constexpr (!kIsScalar<V>) {
      if (group_ > kAtOnce) {
        const int first = lesser(pair_.first_on(k), pair_.first_on(k + kStep) - kStep) & -kStep;
        const int last =
            greater(pair_.last_on(k + kStep - 1), pair_.last_on(k + 2 * kStep - 1) - kStep) + 1;
        for (int i = first; i <= last; i += kStep) {
          for (int q = 0; q < kStep; q += kAtOnce) fill_tile<2>(k, q, i);
        }
        return;
      }
    }
    const int last = pair_.last_on(k + kAtOnce - 1) + 1;
    for (int i = pair_.first_on(k) + team.rank * kStep; i <= last; i += team.size * kStep)
      fill_tile<1>(k, 0, i);
  }

 private:
  HK_FN S* line(int index) const { return memory_ + index * line_; }

  template <int Packs>
  HK_FN void fill_tile(int k, int q, int i) const {
    V costs[Packs][kAtOnce] = {};
    costs_at(pair_, k + q, i, costs);
    HK_UNROLL
    for (int n = 0; n < Packs * kAtOnce; ++n) {
      const int shift = n / kAtOnce * kLanes<V>, index = q + n % kAtOnce + shift, at = i + shift;
      V cost = costs[n / kAtOnce][n % kAtOnce];
      if (pair_.args.itakura) {
        const auto outside = (load<V>(line(group_) + at) > S(k + index)) |
                             (load<V>(line(group_ + 1) + at) < S(k + index));
        cost = outside ? infinity<V>() : cost;
      }
      store(line(index) + at, cost);
    }
  }

  const Pair<S>& pair_;
  const int line_, group_;
  S* const memory_;
};

}  // namespace hk::HK_TARGET
