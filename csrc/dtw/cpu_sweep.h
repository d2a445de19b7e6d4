// The recurrence on the CPU, over one block of the cost matrix and one pair per lane.
#pragma once

#include "dtw/math.h"
#include "simd/pack.h"

namespace hk::HK_TARGET {

// Rows and columns count from the block's corner.
template <class V>
struct Frontier {
  V* top;   // D above the next row; top[-1] is the corner
  V* left;  // D left of the block, replaced by D in its last column
  int rows, columns;
  Band band;         // covers every lane's band
  const V* outside;  // by column - row: infinity outside a lane's band, else 0; null without a band
};

// Walks strips of Rows rows from left to right, their last column held in registers. Each row runs
// one column behind the row above, which makes the cells of a step independent.
template <int Rows, bool Banded, class V, class Costs>
void sweep_strips(Costs& costs, const Frontier<V> frontier, int row) {
  // The integer minimum pays only where multiply-adds are busy on the floating-point ports.
  const auto best = [](V a, V b) { return Costs::kStored ? lesser(a, b) : least(a, b); };
  V* const top = frontier.top;
  for (; row + Rows <= frontier.rows; row += Rows) {
    const int begin = Banded ? greater(0, row + frontier.band.low) : 0;
    const int end =
        Banded ? lesser(frontier.columns, row + Rows + frontier.band.high) : frontier.columns;
    const auto cost_at = costs.template strip<Rows>(row, begin, end);

    V cells[Rows], behind[Rows];  // `behind` is the better of the left and diagonal neighbours
    HK_UNROLL
    for (int r = 0; r < Rows; ++r) {
      cells[r] = frontier.left[row + r];
      behind[r] = best(cells[r], r ? cells[r - 1] : top[begin - 1]);
    }
    top[-1] = cells[Rows - 1];

    // Advances rows first to last, the top one being at column `lead`.
    const auto step = [&](int64_t lead, int first, int last) __attribute__((always_inline)) {
      HK_UNROLL
      for (int r = Rows - 1; r >= 0; --r) {
        if (r < first || r > last) continue;
        V cost = cost_at(r, lead - r);
        if constexpr (Banded) cost += frontier.outside[lead - row - 2 * r];
        const V up = r ? cells[r - 1] : top[lead];
        cells[r] = cost + best(behind[r], up);
        behind[r] = best(cells[r], up);
        if (r == Rows - 1) top[lead - r] = cells[r];
      }
    };
    if (end - begin < Rows) {
      for (int lead = begin; lead < end + Rows - 1; ++lead)
        step(lead, lead - end + 1, lead - begin);
    } else {
      HK_UNROLL
      for (int k = 0; k < Rows - 1; ++k) step(int64_t{begin} + k, 0, k);
      for (int64_t lead = begin + Rows - 1; lead < end; ++lead) step(lead, 0, Rows - 1);
      HK_UNROLL
      for (int k = 1; k < Rows; ++k) step(int64_t{end} + k - 1, k, Rows - 1);
    }
    HK_UNROLL
    for (int r = 0; r < Rows; ++r) frontier.left[row + r] = cells[r];
  }
  if constexpr (Rows > 1) {
    if (row < frontier.rows) sweep_strips<Rows - 1, Banded>(costs, frontier, row);
  }
}

template <class V, class Costs>
void sweep(Costs&& costs, const Frontier<V>& frontier) {
  constexpr int kRows = std::decay_t<Costs>::kRows;
  if (frontier.outside) return sweep_strips<kRows, true>(costs, frontier, 0);
  sweep_strips<kRows, false>(costs, frontier, 0);
}

}  // namespace hk::HK_TARGET
