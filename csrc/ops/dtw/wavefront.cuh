// The recurrence on CUDA. A group of lanes owns a pair. Each lane keeps Costs::kRows rows in
// registers and does two columns a step, one step behind the lane above, which hands its last row
// down by shuffle. Taller matrices go in strips, joined by one row in global memory.
//
// Costs gives: load_rows(first row); seek(column) and load_next(), a cursor over the columns;
// unreachable(), a column of infinite costs; and cost<General>(loaded column, row of this lane),
// which only if General need allow for other metrics than the squared one. kIdleLanesMayLoad says
// that the cursor is safe to use in lanes that have no rows.
#pragma once

#include "core/common/warp.cuh"
#include "ops/dtw/summary.h"

namespace hk::cuda {

template <class S>
struct CudaJob {
  DtwMatrix args;
  const Summary<S>*x, *y;
};

struct LaneGroups {
  int size;  // any number up to a warp; lanes left over idle

  HK_FN int per_warp() const { return kWarp / size; }
  __device__ int group() const { return lane_index() / size; }
  __device__ int rank() const { return lane_index() % size; }
};

template <class S>
struct Alignment {
  const Recurrence& rule;
  int rows, columns;  // no rows for an idle group
  Band band;
  S* seam;          // the row between strips: column j is seam[j * seam_stride], from j = -1
  int seam_stride;  // 0 if one strip is enough, which spares the loop a tenth of its instructions
};

// Leaves the last column of this lane's rows in `cells`.
template <StepKind Kind, bool Seams, class S, class Costs>
__device__ __forceinline__ void sweep_strip(Costs& costs, const Alignment<S>& pair,
                                            LaneGroups groups, int strip_row,
                                            S (&cells)[Costs::kRows]) {
  constexpr int kRows = Costs::kRows;
  constexpr bool kBanded = Kind != StepKind::plain, kGeneral = Kind == StepKind::general;
  constexpr bool kHasSteadyLoop = !kBanded && Costs::kIdleLanesMayLoad;
  const S inf = infinity<S>();
  const int rank = groups.rank(), next_strip_row = strip_row + groups.size * kRows;
  const int row = strip_row + rank * kRows;
  const int begin = kBanded ? greater(0, strip_row + pair.band.low) : 0;
  const int end = kBanded ? lesser(pair.columns, next_strip_row + pair.band.high) : pair.columns;
  const int steps = row < pair.rows ? (end - begin + 1) / 2 : 0;
  const int warp_steps = group_max(steps ? steps + rank : 0);

  // An odd number of columns starts one early, on a column that no path can use.
  int column = end - 2 * (kHasSteadyLoop ? (end + 1) / 2 : steps);
  const bool leads = rank == 0, writes_seam = rank == groups.size - 1 && next_strip_row < pair.rows;
  const int seam_end =
      leads && strip_row > 0 && steps > 0 ? lesser(end, strip_row + pair.band.high) : 0;
  const auto above = [&](int j) {
    if (!Seams || strip_row == 0) return leads && j == -1 ? S{0} : inf;
    const bool written = j >= greater(0, strip_row - 1 + pair.band.low) && j < seam_end;
    return written ? pair.seam[int64_t{j} * pair.seam_stride] : inf;
  };
  S corner = above(column - 1), next_up[2] = {above(column), above(column + 1)};
  S* seam = pair.seam + int64_t{column} * pair.seam_stride;
  typename Costs::Column next[2] = {costs.unreachable(), costs.unreachable()};
  if (steps > 0 || kHasSteadyLoop) {
    costs.seek(greater(column, 0));
    if (column >= 0) next[0] = costs.load_next();
    next[1] = costs.load_next();
  }
  HK_UNROLL
  for (int r = 0; r < kRows; ++r) cells[r] = inf;

  const Steps<S> step_costs(pair.rule);
  Span windows[kRows];
  HK_UNROLL
  for (int r = 0; r < kRows; ++r)
    windows[r] = kGeneral ? window_of(pair.rule, row + r, pair.rows, pair.columns) : Span{};
  const bool starts_anywhere = pair.rule.open_begin && row == 0;
  const int coasting_row =
      pair.rule.open_end ? pair.rows - 1 - row : -1;  // carries its best cell on for free

  S last_row[2] = {inf, inf};
  // In a steady step, every lane computes and has a next step to load for.
  const auto take_step = [&](int step, auto steady) {
    S up[2] = {from_previous_lane(last_row[0]), from_previous_lane(last_row[1])};
    if (Seams) sync_warp();  // the last lane overwrites seam cells that the first read earlier
    if (!steady && static_cast<unsigned>(step) >= static_cast<unsigned>(steps)) return;
    const bool has_edge = Seams || !steady;
    if (leads) up[0] = has_edge ? next_up[0] : inf, up[1] = has_edge ? next_up[1] : inf;

    // The next step's loads go out now, and arrive while this one computes.
    const typename Costs::Column now[2] = {next[0], next[1]};
    const int at = column;
    if (!steady) column += 2;
    if (steady || column < end) next[0] = costs.load_next(), next[1] = costs.load_next();
    HK_UNROLL
    for (int side = 0; has_edge && side < 2; ++side) {
      const bool written = Seams && (steady ? seam_end > 0 : column + side < seam_end);
      next_up[side] = written ? seam[(2 + side) * pair.seam_stride] : inf;
    }

    S diagonal = corner;
    corner = up[1];
    // Bit r + 1 says that row r may use the first column, and bit r the second.
    const uint64_t in_band = (uint64_t{1} << clamp(at - row - pair.band.low + 2, 0, 40)) -
                             (uint64_t{1} << clamp(at - row - pair.band.high + 1, 0, 40));
    const auto cell = [&](int r, int side, S from_diagonal, S from_up, S from_left) {
      const S cost = costs.template cost<kGeneral>(now[side], r);
      if constexpr (kGeneral) {
        const bool inside = at + side >= windows[r].first && at + side <= windows[r].last;
        if (r == 0 && starts_anywhere) from_diagonal = 0;
        if (r == 0 && row == 0) from_up = inf;
        const S best = step_costs(inside ? cost : inf, from_diagonal, from_up, from_left).best();
        return r == coasting_row ? lesser(best, from_left) : best;
      } else {
        const S best = cost + least(from_left, from_diagonal, from_up);
        return !kBanded || in_band >> (r + 1 - side) & 1 ? best : inf;
      }
    };
    HK_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const S first = cell(r, 0, diagonal, up[0], cells[r]),
              second = cell(r, 1, up[0], up[1], first);
      diagonal = cells[r];
      up[0] = first;
      up[1] = cells[r] = second;
    }
    last_row[0] = up[0], last_row[1] = up[1];
    if (Seams && writes_seam) seam[0] = up[0], seam[pair.seam_stride] = up[1];
    seam += 2 * pair.seam_stride;
  };

  // The wavefront fills, runs steadily, and drains. Both ends share their code.
  const int filled = greater(groups.size - 1, 1);
  const int steady_pairs = kHasSteadyLoop ? greater(0, (end + 1) / 2 - 1 - filled) / 2 : 0;
  HK_ROLLED
  for (int turn = 0; turn < warp_steps; ++turn) {
    if (kHasSteadyLoop && turn == filled) {
      HK_ROLLED
      for (int left = steady_pairs; left > 0; --left) {  // in pairs, no register needs moving
        take_step(0, std::true_type{});
        take_step(0, std::true_type{});
      }
      turn += 2 * steady_pairs, column += 4 * steady_pairs;
    }
    take_step(turn - rank, std::false_type{});
  }
}

// Sweeps rows [begin, end) of the warp's pairs. The lane that holds a pair's last cell calls
// finish(total). `end` is the same in every lane.
template <StepKind Kind, class S, class Costs, class Finish>
__device__ __forceinline__ void sweep_rows(Costs& costs, const Alignment<S>& pair,
                                           LaneGroups groups, int begin, int end,
                                           const Finish& finish) {
  constexpr int kRows = Costs::kRows;
  for (int strip_row = begin; strip_row < end; strip_row += groups.size * kRows) {
    const int row = strip_row + groups.rank() * kRows;
    if (row < pair.rows) costs.load_rows(row, pair.rows);
    S cells[kRows];
    if (Kind == StepKind::plain && pair.seam_stride == 0) {
      sweep_strip<StepKind::plain, false>(costs, pair, groups, strip_row, cells);
    } else {
      sweep_strip<Kind, true>(costs, pair, groups, strip_row, cells);
    }
    sync_warp();
    if (row < pair.rows && pair.rows <= row + kRows) {
      S total = cells[0];
      HK_UNROLL
      for (int r = 1; r < kRows; ++r) total = row + r < pair.rows ? cells[r] : total;
      finish(total);
    }
  }
}

inline StepKind step_kind(const Recurrence& rule) {
  if (!rule.has_plain_steps() || rule.metric != Metric::squared) return StepKind::general;
  return rule.banded() ? StepKind::banded : StepKind::plain;
}

// Whether the kernel for few channels covers this job, and that kernel.
bool has_few_channels(const DtwMatrix& args);
template <class S>
void run_few_channels(const Device& device, const CudaJob<S>& job);

// For many channels: all pairs, or only those that write_or_mark has marked.
template <class S>
void run_differences(const Device& device, const CudaJob<S>& job, bool only_marked);

}  // namespace hk::cuda
