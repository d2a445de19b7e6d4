// The recurrence along anti-diagonals, and the way back. A Team (one CPU thread, or a CUDA block)
// owns a pair: it has a rank, a size, sync(), and stopped(work). Soft sums are kept in float64,
// because step probabilities come from their differences over gamma; the probabilities are then
// stored, never rebuilt. Hard DTW stores one byte a cell.
#pragma once

#include "dtw/pair.h"

namespace hk::HK_TARGET {

enum Step : int8_t { kFromDiagonal, kFromUp, kFromLeft };

// The costs of Count diagonals from k on, at positions i and on, before any window.
template <int Count, bool Manhattan, class V, class S>
HK_FN void sum_channels(const Pair<S>& pair, int k, int i, V (&costs)[Count]) {
  constexpr int kRun = 64;  // channels in one sum: a longer one would round too often
  const S *x = pair.x_plane() + i, *y = pair.y_plane(k) + i;
  const int64_t x_pitch = pair.chunk.x.pitch, y_pitch = pair.chunk.y.pitch;
  for (int remaining = pair.args.channels; remaining > 0; remaining -= kRun) {
    V sums[Count] = {};
    for (int d = lesser(kRun, remaining); d > 0; --d, x += x_pitch, y += y_pitch) {
      HK_UNROLL
      for (int q = 0; q < Count; ++q)
        sums[q] += channel_cost<Manhattan>(load<V>(x) - load<V>(y - q));
    }
    HK_UNROLL
    for (int q = 0; q < Count; ++q) costs[q] += sums[q];
  }
}

template <int Count, class V, class S>
HK_FN void costs_at(const Pair<S>& pair, int k, int i, V (&costs)[Count]) {
  const DtwPairs& args = pair.args;
  if (args.metric == Metric::manhattan) return sum_channels<Count, true>(pair, k, i, costs);
  if (args.metric != Metric::given) sum_channels<Count, false>(pair, k, i, costs);
  HK_UNROLL
  for (int q = 0; q < Count; ++q) {
    if (args.metric == Metric::euclidean) costs[q] = square_root(costs[q]);
    if (args.metric != Metric::given) continue;
    const S* given = static_cast<const S*>(args.x.values) + pair.x * args.x.time * args.y.time;
    S values[kLanes<V>];
    for (int lane = 0, row = i; lane < kLanes<V>; ++lane, ++row) {
      const bool inside = row < pair.rows && k + q - row >= 0 && k + q - row < pair.columns;
      values[lane] = inside ? given[int64_t{row} * args.y.time + (k + q - row)] : 0;
    }
    costs[q] = load<V>(values);
  }
}

template <class S, bool Soft>
class DiagonalSweep {
  using A = std::conditional_t<Soft, double, S>;
  using Sums = Lanes<A, A>;
  using Narrow = Lanes<S, A>;
  using Wide = Lanes<S, S>;

 public:
  // Three diagonals of sums, kDiagonals of costs, two window tables, and if soft the three ways'
  // gaps to the best. The way back reuses them.
  static constexpr int kLineBytes = 3 * sizeof(A) + (kDiagonals + 2 + 3 * Soft) * sizeof(S);

  HK_FN DiagonalSweep(const Pair<S>& pair, char* state)
      : pair_(pair), args_(pair.args), line_(pair.chunk.line()), state_(state) {}

  template <class Team>
  HK_FN void run(const Team& team) const {
    if (!forward(team) || !args_.traces()) return;
    if constexpr (Soft) spread_back(team);
    if constexpr (!Soft) trace_back(team);
  }

 private:
  HK_FN A* sums(int k) const {
    return reinterpret_cast<A*>(state_) + (k + 2) % 3 * line_ + kMargin;
  }
  HK_FN S* table(int index) const {
    return reinterpret_cast<S*>(state_ + 3 * line_ * sizeof(A)) + index * line_ + kMargin;
  }

  // Returns whether the total is finite.
  template <class Team>
  HK_FN bool forward(const Team& team) const {
    for (int i = team.rank; i < 3 * line_; i += team.size)
      reinterpret_cast<A*>(state_)[i] = INFINITY;
    for (int i = team.rank; args_.itakura && i < pair_.rows; i += team.size) {
      const Span window = window_of(args_, i, pair_.rows, pair_.columns);
      table(kDiagonals)[i] = window.first + i;  // as diagonals
      table(kDiagonals + 1)[i] = window.last + i;
    }
    if (team.rank == 0) pair_.total() = pair_.valid ? 0 : NAN;
    team.sync();

    const Steps<A> steps(args_);
    auto clean = Sums{} == 0;
    for (int k = 0; k <= pair_.last_diagonal(); ++k) {
      if (k % kDiagonals == 0) {
        if (team.stopped(int64_t{pair_.chunk.width} * (args_.channels + 8))) return false;
        fill_costs(team, k);
        team.sync();
      }
      const int first = pair_.first_on(k), last = pair_.last_on(k);
      const A *older = sums(k - 2), *old = sums(k - 1);
      const S* costs = table(k % kDiagonals);
      A* now = sums(k);
      if (team.rank == 0) now[first - 1] = INFINITY;
      for (int i = first + team.rank * kLanes<Sums>; i <= last + 1; i += team.size * kLanes<Sums>) {
        const Sums row = counting_from<Sums>(i), cost = cast_lanes<Sums>(load<Narrow>(costs + i));
        const auto outside = row > A(last);
        Sums diagonal = load<Sums>(older + i - 1);
        if (i == 0 && (k == 0 || args_.open_begin)) diagonal = row == 0 ? Sums{} : diagonal;
        const Sums up = load<Sums>(old + i - 1), left = load<Sums>(old + i);
        Arrivals<Sums> ways = steps(cost, diagonal, up, left);
        auto costless = outside;
        if (args_.open_end) {
          costless = row >= A(lesser(pair_.rows, last + 1));
          ways = {costless ? infinity<Sums>() : ways.diagonal, costless ? up : ways.up,
                  costless ? left : ways.left};
        }
        clean = clean & (costless | (cost == cost));
        const Sums best = choose_step(ways, k, i);
        store(now + i, outside ? infinity<Sums>() : best);
      }
      if constexpr (Soft) soften(team, k, first, last);
      team.sync();
    }
    if (!all_lanes(clean)) pair_.total() = NAN;
    team.sync();
    const A sum = sums(pair_.last_diagonal())[pair_.last_row()];
    const S total = pair_.total() + static_cast<S>(sum);
    team.sync();
    if (team.rank == 0) pair_.total() = total;
    if (team.rank == 0 && args_.output) write_total(args_, pair_.x, pair_.y, total);
    return total - total == 0;
  }

  template <class Team>
  HK_FN void fill_costs(const Team& team, int k) const {
    const int end = pair_.last_on(k + kDiagonals - 1) + 1;
    for (int i = pair_.first_on(k) + team.rank * kLanes<Wide>; i <= end;
         i += team.size * kLanes<Wide>) {
      Wide costs[kDiagonals] = {};
      costs_at(pair_, k, i, costs);
      HK_UNROLL
      for (int q = 0; q < kDiagonals; ++q) {
        if (args_.itakura) {
          const auto outside = (load<Wide>(table(kDiagonals) + i) > S(k + q)) |
                               (load<Wide>(table(kDiagonals + 1) + i) < S(k + q));
          costs[q] = outside ? infinity<Wide>() : costs[q];
        }
        store(table(q) + i, costs[q]);
      }
    }
  }

  HK_FN S* gaps(int step) const { return table(kDiagonals + 2 + step); }

  // Turns a diagonal's minima into soft ones. As a pass of its own it runs at the full width of S.
  // On CUDA each thread meets only its own cells again, so the passes need no barrier between them.
  template <class Team>
  HK_FN void soften(const Team& team, int k, int first, int last) const {
    const S gamma = args_.gamma, per_gamma = 1 / gamma;
    S *const to_diagonal = gaps(kFromDiagonal), *const to_up = gaps(kFromUp),
             *const to_left = gaps(kFromLeft);
    S *const by_diagonal = pair_.template recorded<S>(0, k), *const by_up =
                                                                 pair_.template recorded<S>(1, k);
    const bool traces = args_.traces();
    for (int i = first + team.rank * kLanes<Wide>; i <= last; i += team.size * kLanes<Wide>) {
      const auto outside = counting_from<Wide>(i) > S(last);
      const auto odds = [&](const S* gap) {
        return exponential((outside ? Wide{} : load<Wide>(gap + i)) * per_gamma);
      };
      const Wide diagonal = odds(to_diagonal), up = odds(to_up), left = odds(to_left),
                 all = diagonal + up + left;
      store(to_left + i, all);
      if (!traces) continue;
      const Wide share = 1 / all;
      store(by_diagonal + i, diagonal * share);
      store(by_up + i, left == 0 ? 1 - load<Wide>(by_diagonal + i) : up * share);  // keeps 0 exact
    }
    for (int i = first + team.rank * kLanes<Wide>; i <= last; i += team.size * kLanes<Wide>) {
      store(to_left + i, gamma * logarithm(load<Wide>(to_left + i)));
    }
    A* const now = sums(k);
    for (int i = first + team.rank * kLanes<Sums>; i <= last; i += team.size * kLanes<Sums>) {
      store(now + i, load<Sums>(now + i) - cast_lanes<Sums>(load<Narrow>(to_left + i)));
    }
  }

  HK_FN Sums choose_step(const Arrivals<Sums>& ways, int k, int i) const {
    const Sums best = ways.best();
    if constexpr (Soft) {
      // In a cell that cannot be reached, all three count as equal.
      const auto gap = [&](Sums way) {
        return cast_lanes<Narrow>(way == best ? Sums{} : best - way);
      };
      store(gaps(kFromDiagonal) + i, gap(ways.diagonal));
      store(gaps(kFromUp) + i, gap(ways.up));
      store(gaps(kFromLeft) + i, gap(ways.left));
      return best;
    } else {
      if (args_.traces()) {
        const Sums step = ways.diagonal == best
                              ? splat<Sums>(kFromDiagonal)
                              : (ways.up == best ? splat<Sums>(kFromUp) : splat<Sums>(kFromLeft));
        const auto bytes = low_bytes(cast_lanes<Lanes<int32_t, A>>(step));
        memcpy(pair_.template recorded<int8_t>(0, k) + i, &bytes, kLanes<Sums>);
      }
      return best;
    }
  }

  // Follows the steps back from the last cell, noting the cells of each row and column.
  template <class Team>
  HK_FN void trace_back(const Team& team) const {
    for (int j = team.rank; j < pair_.columns; j += team.size) pair_.column_spans()[j] = {0, -1};
    team.sync();
    if (team.rank != 0) return;
    int row_seen = -1, column_seen = -1;
    for (int i = pair_.last_row(), j = pair_.columns - 1; i >= 0 && j >= 0;) {
      const int step = pair_.template recorded<int8_t>(0, i + j)[i];
      if (i < pair_.rows) {
        if (i != row_seen) pair_.row_spans()[row_seen = i].last = j;
        if (j != column_seen) pair_.column_spans()[column_seen = j].last = i;
        pair_.row_spans()[i].first = j;
        pair_.column_spans()[j].first = i;
        pair_.path_factors()[i + j] = step == kFromDiagonal ? args_.diagonal_weight : 1;
      }
      i -= step != kFromLeft;
      j -= step != kFromUp;
    }
  }

  // The probability of passing through each cell flows back along the three steps. Table 0 of the
  // record becomes the derivative of the total by the cell's cost, or for a Euclidean one, by its
  // square over 2.
  template <class Team>
  HK_FN void spread_back(const Team& team) const {
    const auto flows = [&](int first, int count, int k) {
      return reinterpret_cast<S*>(state_) + (first + k % count) * line_ + kMargin;
    };
    for (int i = team.rank; i < 7 * line_; i += team.size) reinterpret_cast<S*>(state_)[i] = 0;
    team.sync();
    if (team.rank == 0) flows(5, 2, pair_.last_diagonal() + 1)[pair_.last_row()] = 1;
    team.sync();
    // Of the probability 1 that crosses each diagonal. Cells dropped cost nothing further on.
    constexpr S kNegligible = kIsFloat<S> ? 1e-11 : 1e-22;
    const S extra = args_.diagonal_weight - 1;
    const bool rooted = args_.metric == Metric::euclidean && !args_.alignments;
    for (int k = pair_.last_diagonal(); k >= 0; --k) {
      const int first = pair_.first_on(k), last = pair_.last_on(k);
      S *diagonal = flows(0, 3, k), *up = flows(3, 2, k), *left = flows(5, 2, k);
      const S *from_diagonal = flows(0, 3, k + 2) + 1, *from_up = flows(3, 2, k + 1) + 1,
              *from_left = flows(5, 2, k + 1);
      S* record = pair_.template recorded<S>(0, k);
      const S* up_record = pair_.template recorded<S>(1, k);
      if (team.rank == 0) diagonal[first - 1] = up[first - 1] = left[first - 1] = 0;
      for (int i = first + team.rank * kLanes<Wide>; i <= last + 1; i += team.size * kLanes<Wide>) {
        const auto outside = counting_from<Wide>(i) > S(last);
        Wide share =
            load<Wide>(from_diagonal + i) + load<Wide>(from_up + i) + load<Wide>(from_left + i);
        share = outside | (share < kNegligible) ? Wide{} : share;
        const Wide by_diagonal = outside ? Wide{} : load<Wide>(record + i),
                   by_up = outside ? Wide{} : load<Wide>(up_record + i);
        store(diagonal + i, share * by_diagonal);
        store(up + i, share * by_up);
        store(left + i, share * greater((1 - by_diagonal) - by_up, Wide{}));
        Wide slope = share + extra * share * by_diagonal;
        if (rooted) {
          Wide cost[1] = {};
          costs_at(pair_, k, i, cost);
          slope = cost[0] == 0 ? Wide{} : slope / cost[0];
        }
        store(record + i, slope);
      }
      team.sync();
    }
  }

  const Pair<S>& pair_;
  const DtwPairs& args_;
  const int line_;
  char* const state_;
};

}  // namespace hk::HK_TARGET
