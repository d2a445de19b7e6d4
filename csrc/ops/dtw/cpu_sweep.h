// The recurrence on the CPU, over one block of the cost matrix and one pair per lane.
#pragma once

#include "core/simd/pack.h"
#include "ops/dtw/summary.h"

namespace hk::HK_TARGET {

// Rows and columns count from the block's corner.
template <class V>
struct Frontier {
  V* top;   // D above the next row; top[-1] is the corner
  V* left;  // D left of the block, replaced by D in its last column
  int rows, columns;
  Band band;         // covers every lane's band
  const V* outside;  // by column - row: infinity outside a lane's band, else 0; null without a band

  // For general steps only.
  const Recurrence* rule;
  const V*
      windows;  // each row's first and last column, counted from the series' start; may be null
  int first_column;
  bool has_first_row, has_last_row;
};

// Walks strips of Rows rows from left to right, their last column held in registers. Each row runs
// one column behind the row above, which makes the cells of a step independent.
template <int Rows, StepKind Kind, class V, class Costs>
void sweep_strips(Costs& costs, const Frontier<V> frontier, int row) {
  // The integer minimum pays only where multiply-adds are busy on the floating-point ports.
  const auto best = [](V a, V b) { return Costs::kStored ? lesser(a, b) : least(a, b); };
  constexpr bool kBanded = Kind != StepKind::plain, kGeneral = Kind == StepKind::general;
  const Steps<Scalar<V>> steps(*frontier.rule);
  V* const top = frontier.top;
  for (; row + Rows <= frontier.rows; row += Rows) {
    const int begin = kBanded ? greater(0, row + frontier.band.low) : 0;
    const int end =
        kBanded ? lesser(frontier.columns, row + Rows + frontier.band.high) : frontier.columns;
    const auto cost_at = costs.template strip<Rows>(row, begin, end);

    V cells[Rows],
        behind[Rows];  // the diagonal neighbour; with plain steps, the left one if better
    HK_UNROLL
    for (int r = 0; r < Rows; ++r) {
      cells[r] = frontier.left[row + r];
      behind[r] = r ? cells[r - 1] : top[begin - 1];
      if constexpr (!kGeneral) behind[r] = best(cells[r], behind[r]);
    }
    top[-1] = cells[Rows - 1];
    const bool starts = frontier.has_first_row && row == 0;
    const bool coasts =
        frontier.rule->open_end && frontier.has_last_row && row + Rows == frontier.rows;

    V window[Rows][2] = {};  // in terms of the top row's column
    for (int k = 0; kGeneral && frontier.windows && k < 2 * Rows; ++k) {
      window[k / 2][k % 2] =
          frontier.windows[2 * row + k] + Scalar<V>(k / 2 - frontier.first_column);
    }

    // Advances rows first to last, the top one being at column `lead`.
    const auto step = [&](int64_t lead, int first, int last) __attribute__((always_inline)) {
      [[maybe_unused]] const V top_column = splat<V>(static_cast<int>(lead));
      HK_UNROLL
      for (int r = Rows - 1; r >= 0; --r) {
        if (r < first || r > last) continue;
        V cost = cost_at(r, lead - r);
        const V up = r ? cells[r - 1] : top[lead];
        if constexpr (kGeneral) {
          if (frontier.windows) {
            cost = (window[r][0] > top_column) | (window[r][1] < top_column) ? infinity<V>() : cost;
          }
          const V cell =
              steps(cost, behind[r], r == 0 && starts ? infinity<V>() : up, cells[r]).best();
          // With an open end, the last row carries its best cell on for free.
          cells[r] = r == Rows - 1 && coasts ? lesser(cell, cells[r]) : cell;
          behind[r] = up;
        } else {
          if constexpr (kBanded) cost += frontier.outside[lead - row - 2 * r];
          cells[r] = cost + best(behind[r], up);
          behind[r] = best(cells[r], up);
        }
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
    if (row < frontier.rows)
      sweep_strips<kGeneral ? Rows / 2 : Rows - 1, Kind>(costs, frontier, row);
  }
}

template <class V, class Costs>
void sweep(Costs&& costs, const Frontier<V>& frontier) {
  constexpr int kRows = std::decay_t<Costs>::kRows;
  if (!frontier.rule->has_plain_steps())
    return sweep_strips<5, StepKind::general>(costs, frontier, 0);
  if (frontier.outside) return sweep_strips<kRows, StepKind::banded>(costs, frontier, 0);
  sweep_strips<kRows, StepKind::plain>(costs, frontier, 0);
}

}  // namespace hk::HK_TARGET
