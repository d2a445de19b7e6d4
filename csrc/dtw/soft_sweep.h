// Soft-DTW along anti-diagonals. A cell holds the summed odds of all paths to it (see odds.h). So
// it takes one exponential and no logarithm, and its step probabilities stay accurate however large
// D is. They are stored, never rebuilt.
#pragma once

#include "dtw/diagonals.h"
#include "dtw/odds.h"

namespace hk::HK_TARGET {

// The record's tables are the probabilities of the diagonal step and of the step from above, and
// with a direction, their derivatives along it.
template <class S>
class SoftSweep : public Diagonals<S, double, 3> {
  using Base = Diagonals<S, double, 3>;  // three lines of excesses
  using V = Lanes<S, S>;
  using Doubles = typename Odds<S>::Doubles;
  using Base::args_, Base::line_, Base::pair_, Base::state_, Base::sums;

 public:
  using Base::Base;

  // The way back reuses the state.
  static int line_bytes(int group, bool directed) {
    return greater<int>(Base::line_bytes(group), (1 + directed) * Flows::kLines * sizeof(S));
  }

  template <class Team>
  HK_FN void run(const Team& team) const {
    const double scale = M_LOG2E / args_.gamma;  // halvings for a cost of 1
    const bool even = args_.diagonal_weight == 1 && !args_.penalty && !args_.open_end;
    this->fill_lines(team, this->extra(), 3, S(0));
    const bool finite = this->forward(
        team,
        [&](int k, int first, int last, const S* costs) {
          return even ? advance<true>(team, k, first, last, costs, scale)
                      : advance<false>(team, k, first, last, costs, scale);
        },
        [&](double halvings, int k, int i) {
          return (halvings - std::log1p(double{excesses(k)[i]}) * M_LOG2E) / scale;
        });
    if (!finite || !args_.traces()) return;
    if (!args_.direction) return spread_back<false>(team);
    follow_direction(team);
    spread_back<true>(team);
  }

 private:
  HK_FN S* excesses(int k) const { return this->extra() + (k + 2) % 3 * line_ + kMargin; }
  HK_FN S* recorded(int table, int k) const { return pair_.template recorded<S>(table, k); }

  // With even steps all three ways pay the same, so the cost can follow their sum.
  template <bool Even, class Team>
  HK_FN bool advance(const Team& team, int k, int first, int last, const S* costs,
                     double scale) const {
    const S *const older = excesses(k - 2), *const old = excesses(k - 1);
    const double *const older_sums = sums(k - 2), *const old_sums = sums(k - 1);
    S *const now = excesses(k), *const by_diagonal = args_.traces() ? recorded(0, k) : nullptr,
             *const by_up = recorded(1, k);
    double* const now_sums = sums(k);
    const double weight = args_.diagonal_weight * scale, penalty = args_.penalty;
    const S end = lesser(pair_.rows, last + 1);
    // Short passes let a CPU overlap more packs. On CUDA each thread meets only its own cells
    // again, so they need no barrier between them.
    const auto pass = [&](const auto& body) {
      for (int i = first + team.rank * kLanes<V>; i <= last; i += team.size * kLanes<V>) body(i);
    };
    auto clean = V{} == 0;
    pass([&](int i) {
      const V cost = load<V>(costs + i);
      clean = clean & ((counting_from<V>(i) >= end) | (cost == cost));
      if constexpr (Even)
        Odds<S>::split([&](int h) { return widened(cost, h) * scale; }).put(now, now_sums, i);
    });
    if constexpr (Even)
      pass([&](int i) { store(now + i, Odds<S>{load<V>(now + i)}.raised().excess); });
    pass([&](int i) {
      auto diagonal = Odds<S>::at(older, older_sums, i - 1), up = Odds<S>::at(old, old_sums, i - 1),
           left = Odds<S>::at(old, old_sums, i);
      if constexpr (!Even) {
        const V cost = load<V>(costs + i);
        const auto costless = counting_from<V>(i) >= end;
        const V paid = costless ? V{} : cost, charged = costless ? V{} : splat<V>(1),
                entry = costless ? infinity<V>() : cost;
        const auto side = Odds<S>::split([&](int h) {
                            return (widened(paid, h) + widened(charged, h) * penalty) * scale;
                          }).raised();
        diagonal =
            diagonal * Odds<S>::split([&](int h) { return widened(entry, h) * weight; }).raised();
        up = up * side;
        left = left * side;
      }
      Odds<S> all;
      HK_UNROLL
      for (int h = 0; h < all.kHalves; ++h)
        all.halvings[h] = lesser(diagonal.halvings[h], lesser(up.halvings[h], left.halvings[h]));
      const V scales[] = {diagonal.scale_to(all.halvings), up.scale_to(all.halvings),
                          left.scale_to(all.halvings)};
      all.excess = (scales[0] + scales[1] + scales[2] - 1) +
                   (scales[0] * diagonal.excess + scales[1] * up.excess + scales[2] * left.excess);
      if (by_diagonal) {
        const V from_diagonal = scales[0] + scales[0] * diagonal.excess,
                from_up = scales[1] + scales[1] * up.excess,
                from_left = scales[2] + scales[2] * left.excess;
        // The last term is lost in rounding, except in a cell that cannot be reached.
        const V sum = (from_diagonal + from_up) + (from_left + S(kIsFloat<V> ? 0x1p-40 : 0x1p-80));
        const V share = from_diagonal / sum;
        store(by_diagonal + i, share);
        store(by_up + i, from_left == 0 ? 1 - share : from_up / sum);  // keeps 0 exact
      }
      (Even ? all * Odds<S>::at(now, now_sums, i) : all).put(now, now_sums, i);
    });
    // A step changes 1 + excess by a factor of 0.7 to 4.3, and every path meets one of any two
    // diagonals.
    if (k % 8 >= 6)
      pass([&](int i) { Odds<S>::at(now, now_sums, i).normalized().put(now, now_sums, i); });
    return all_lanes(clean);
  }

  // How fast each D and each step's probability change as the costs move in the direction.
  template <class Team>
  HK_FN void follow_direction(const Team& team) const {
    using Narrow = Lanes<S, double>;
    constexpr int kStep = kLanes<Doubles>;
    this->fill_lines(team, reinterpret_cast<double*>(state_), 3, 0.0);
    team.sync();
    const double weight = args_.diagonal_weight, per_gamma = 1 / args_.gamma;
    for (int k = 0; k <= pair_.last_diagonal(); ++k) {
      const int first = pair_.first_on(k), last = pair_.last_on(k);
      const double *const older = sums(k - 2), *const old = sums(k - 1);
      double* const now = sums(k);
      S* const tables[] = {recorded(0, k), recorded(1, k), recorded(2, k), recorded(3, k)};
      for (int i = first + team.rank * kStep; i <= last; i += team.size * kStep) {
        const auto move = cast_lanes<Doubles>(diagonal_of<Narrow>(args_.direction, pair_, k, i));
        const auto by_diagonal = cast_lanes<Doubles>(load<Narrow>(tables[0] + i)),
                   by_up = cast_lanes<Doubles>(load<Narrow>(tables[1] + i));
        const Doubles diagonal = load<Doubles>(older + i - 1) + move * weight,
                      up = load<Doubles>(old + i - 1) + move, left = load<Doubles>(old + i) + move;
        const Doubles mean = left + by_diagonal * (diagonal - left) + by_up * (up - left);
        store(now + i, mean);
        store(tables[2] + i, cast_lanes<Narrow>(by_diagonal * (mean - diagonal) * per_gamma));
        store(tables[3] + i, cast_lanes<Narrow>(by_up * (mean - up) * per_gamma));
      }
      if (team.rank == 0) now[first - 1] = now[last + 1] = 0;
      team.sync();
    }
  }

  // What diagonal k sends back by each step, and what reaches it from the two after it.
  struct Flows {
    static constexpr int kLines = 7, kReach = 4;
    S *diagonal, *up, *left;
    const S *from_diagonal, *from_up, *from_left;

    HK_FN Flows(S* lines, int line, int k)
        : diagonal(lines + k % 3 * line),
          up(lines + (3 + k % 2) * line),
          left(lines + (5 + k % 2) * line),
          from_diagonal(lines + (k + 2) % 3 * line + 1),
          from_up(lines + (3 + (k + 1) % 2) * line + 1),
          from_left(lines + (5 + (k + 1) % 2) * line) {}

    HK_FN V arriving(int i) const {
      return load<V>(from_diagonal + i) + load<V>(from_up + i) + load<V>(from_left + i);
    }
    HK_FN void send(int i, V by_diagonal, V by_up, V by_left) const {
      store(diagonal + i, by_diagonal);
      store(up + i, by_up);
      store(left + i, by_left);
    }
    // Earlier diagonals read no further than this past a span.
    HK_FN void clear_around(Span span) const {
      for (S* line : {diagonal, up, left}) {
        for (int n = 0; n < kReach; ++n) line[span.first - kReach + n] = 0;
        for (int n = 0; n < kReach; ++n) line[span.last + 1 + n] = 0;
      }
    }
  };

  // The probability of passing through each cell flows back along the three steps. Table 0 of the
  // record becomes the derivative of the total by the cell's cost, or for a Euclidean one, by its
  // square over 2; if Directed, how fast that changes. It is 0 outside the diagonal's span, which a
  // CPU narrows to the cells that matter.
  template <bool Directed, class Team>
  HK_FN void spread_back(const Team& team) const {
    S* const lines = reinterpret_cast<S*>(state_) + kMargin;
    this->fill_lines(team, lines - kMargin, (1 + Directed) * Flows::kLines, S(0));
    team.sync();
    const int end = pair_.last_diagonal();
    if (team.rank == 0) Flows(lines, line_, end + 1).left[pair_.last_row()] = 1;
    team.sync();
    // Of the probability 1 that crosses each diagonal. Cells dropped cost nothing further on.
    constexpr S kNegligible = kIsFloat<S> ? 1e-11 : 1e-22;
    const S extra = args_.diagonal_weight - 1;
    const bool rooted = args_.metric == Metric::euclidean && !args_.alignments;
    Span next{pair_.last_row(), pair_.last_row()}, after_next = next;
    for (int k = end; k >= 0; --k) {
      Span span{pair_.first_on(k), pair_.last_on(k)};
      if constexpr (!kIsScalar<V>) {
        span = {greater(span.first, lesser(next.first, after_next.first) - 1),
                lesser(span.last, greater(next.last, after_next.last - 1))};
      }
      const Flows flows(lines, line_, k), changes(lines + Flows::kLines * line_, line_, k);
      S* const tables[] = {recorded(0, k), recorded(1, k), recorded(2, k), recorded(3, k)};
      for (int i = span.first + team.rank * kLanes<V>; i <= span.last; i += team.size * kLanes<V>) {
        const V arriving = flows.arriving(i), share = arriving >= kNegligible ? arriving : V{};
        const V by_diagonal = load<V>(tables[0] + i), by_up = load<V>(tables[1] + i);
        flows.send(i, share * by_diagonal, share * by_up,
                   share * greater((1 - by_diagonal) - by_up, V{}));
        V slope = share + extra * share * by_diagonal;
        if constexpr (Directed) {
          const V change = changes.arriving(i);
          const auto kept = [&](V value) { return share == 0 ? V{} : value; };
          const V diagonal = kept(change * by_diagonal + share * load<V>(tables[2] + i)),
                  up = kept(change * by_up + share * load<V>(tables[3] + i));
          changes.send(i, diagonal, up, kept(change - diagonal - up));
          slope = kept(change + extra * diagonal);
        }
        if (rooted) {
          const V cost = cost_at<V>(pair_, k, i);
          slope = cost == 0 ? V{} : slope / cost;
        }
        store(tables[0] + i, slope);
      }
      if (team.rank == 0) {
        flows.clear_around(span);
        if (Directed) changes.clear_around(span);
      }
      if constexpr (!kIsScalar<V>) {
        const auto idle = [&](int i) {
          return flows.diagonal[i] + flows.up[i] + flows.left[i] == 0;
        };
        while (span.first < span.last && idle(span.first)) ++span.first;
        while (span.first < span.last && idle(span.last)) --span.last;
      }
      if (team.rank == 0) pair_.diagonal_spans()[k] = span;
      after_next = next;
      next = span;
      team.sync();
    }
  }
};

}  // namespace hk::HK_TARGET
