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

// Walks strips of Rows rows from left to right, their last column held in registers. The rows give
// the CPU independent work while a cell waits for the one before.
template <int Rows, bool Banded, class V, class Costs>
void sweep_strips(const Costs& costs, const Frontier<V> frontier, int row) {
  V* const top = frontier.top;
  for (; row + Rows <= frontier.rows; row += Rows) {
    const int begin = Banded ? greater(0, row + frontier.band.low) : 0;
    const int end =
        Banded ? lesser(frontier.columns, row + Rows + frontier.band.high) : frontier.columns;
    V cells[Rows];
    HK_UNROLL
    for (int r = 0; r < Rows; ++r) cells[r] = frontier.left[row + r];
    V corner = top[begin - 1];
    top[-1] = cells[Rows - 1];
    for (int column = begin; column < end; ++column) {
      V cost[Rows];
      costs.column(row, column, cost);
      V diagonal = corner, up = corner = top[column];
      HK_UNROLL
      for (int r = 0; r < Rows; ++r) {
        if constexpr (Banded) cost[r] += frontier.outside[column - row - r];
        up = cost[r] + least(cells[r], diagonal, up);
        diagonal = cells[r];
        cells[r] = up;
      }
      top[column] = up;
    }
    HK_UNROLL
    for (int r = 0; r < Rows; ++r) frontier.left[row + r] = cells[r];
  }
  if constexpr (Rows > 1) {
    if (row < frontier.rows) sweep_strips<Rows / 2, Banded>(costs, frontier, row);
  }
}

template <class V, class Costs>
void sweep(const Costs& costs, const Frontier<V>& frontier) {
  if (frontier.outside) return sweep_strips<Costs::kRows, true>(costs, frontier, 0);
  sweep_strips<Costs::kRows, false>(costs, frontier, 0);
}

}  // namespace hk::HK_TARGET
