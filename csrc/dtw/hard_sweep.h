// Hard DTW along anti-diagonals. It records a byte a cell, and follows them back.
#pragma once

#include "dtw/diagonals.h"

namespace hk::HK_TARGET {

template <class S>
class HardSweep : public Diagonals<S, S, 0> {
  using Base = Diagonals<S, S, 0>;
  using V = Lanes<S, S>;
  using Base::args_, Base::pair_, Base::sums;
  enum Step : int8_t { kFromDiagonal, kFromUp, kFromLeft };

 public:
  using Base::Base;

  template <class Team>
  HK_FN void run(const Team& team) const {
    const bool finite = this->forward(
        team,
        [&](int k, int first, int last, const S* costs) {
          return advance(team, k, first, last, costs);
        },
        [](S sum, int, int) { return sum; });
    if (finite && args_.traces()) trace_back(team);
  }

 private:
  template <class Team>
  HK_FN bool advance(const Team& team, int k, int first, int last, const S* costs) const {
    const Steps<S> steps(args_);
    const S *const older = sums(k - 2), *const old = sums(k - 1);
    S* const now = sums(k);
    int8_t* const record = args_.traces() ? pair_.template recorded<int8_t>(0, k) : nullptr;
    const bool open_end = args_.open_end;
    const S end = lesser(pair_.rows, last + 1);
    auto clean = V{} == 0;
    for (int i = first + team.rank * kLanes<V>; i <= last; i += team.size * kLanes<V>) {
      const V cost = load<V>(costs + i), up = load<V>(old + i - 1), left = load<V>(old + i);
      Arrivals<V> ways = steps(cost, load<V>(older + i - 1), up, left);
      const auto costless = counting_from<V>(i) >= end;
      if (open_end) {
        ways = {costless ? infinity<V>() : ways.diagonal, costless ? up : ways.up,
                costless ? left : ways.left};
      }
      clean = clean & (costless | (cost == cost));
      const V best = ways.best();
      store(now + i, best);
      if (!record) continue;
      const V step = ways.diagonal == best
                         ? splat<V>(kFromDiagonal)
                         : (ways.up == best ? splat<V>(kFromUp) : splat<V>(kFromLeft));
      const auto bytes = low_bytes(cast_lanes<Lanes<int32_t, S>>(step));
      memcpy(record + i, &bytes, kLanes<V>);
    }
    return all_lanes(clean);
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
};

}  // namespace hk::HK_TARGET
