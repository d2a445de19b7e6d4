// What the hard and the soft recurrence along anti-diagonals share. A Team (one CPU thread, or a
// CUDA block) owns a pair: it has a rank, a size, sync(), and stopped(work). Lanes may run past a
// diagonal's last cell; what they leave there is never used.
#pragma once

#include "dtw/diagonal_costs.h"

namespace hk::HK_TARGET {

// The state starts with the last three diagonals' sums, of type A, and then Extra lines of S.
template <class S, class A, int Extra>
class Diagonals {
 public:
  static int line_bytes(int group) {
    return 3 * sizeof(A) + (Extra + CostLines<S>::lines(group)) * sizeof(S);
  }

  HK_FN Diagonals(const Pair<S>& pair, char* state)
      : pair_(pair), args_(pair.args), line_(pair.chunk.line()), state_(state) {}

 protected:
  HK_FN A* sums(int k) const {
    return reinterpret_cast<A*>(state_) + (k + 2) % 3 * line_ + kMargin;
  }
  HK_FN S* extra() const { return reinterpret_cast<S*>(state_ + 3 * line_ * sizeof(A)); }

  template <class Team, class T>
  HK_FN void fill_lines(const Team& team, T* first, int lines, T value) const {
    for (int i = team.rank; i < lines * line_; i += team.size) first[i] = value;
  }

  // advance(k, first, last, costs) writes a diagonal's sums, and says if it met no NaN.
  // total(sum, k, i) reads one. Returns whether the pair's total is finite.
  template <class Team, class Advance, class Total>
  HK_FN bool forward(const Team& team, const Advance& advance, const Total& total) const {
    const CostLines<S> costs(pair_, extra() + Extra * line_);
    fill_lines(team, reinterpret_cast<A*>(state_), 3, A(INFINITY));
    costs.start(team);
    if (team.rank == 0) pair_.total() = pair_.valid ? 0 : NAN;
    team.sync();

    bool clean = true;
    for (int k = 0; k <= pair_.last_diagonal(); ++k) {
      if (costs.starts_group(k)) {
        if (team.stopped(int64_t{pair_.chunk.width} * (args_.channels + 8))) return false;
        costs.fill(team, k);
        team.sync();
      }
      const int first = pair_.first_on(k), last = pair_.last_on(k);
      // Paths start by a diagonal step from row -1, which only rank 0 reads.
      if (team.rank == 0 && (k == 0 || args_.open_begin)) sums(k - 2)[-1] = 0;
      clean &= advance(k, first, last, costs.of(k));
      if (team.rank == 0) sums(k)[first - 1] = sums(k)[last + 1] = INFINITY;
      team.sync();
    }
    if (!clean) pair_.total() = NAN;
    team.sync();
    const int k = pair_.last_diagonal(), i = pair_.last_row();
    const S found = pair_.total() + static_cast<S>(total(sums(k)[i], k, i));
    team.sync();
    if (team.rank == 0) pair_.total() = found;
    if (team.rank == 0 && args_.output) write_total(args_, pair_.x, pair_.y, found);
    return found - found == 0;
  }

  const Pair<S>& pair_;
  const DtwPairs& args_;
  const int line_;
  char* const state_;
};

}  // namespace hk::HK_TARGET
