// What the lanes of a strip compute at one step, for both devices (see pair.h). Each kind has:
//   link            what a lane hands to its neighbour after a step, kParts values
//   outside(pair)   the link from beyond the matrix or the band
//   reads(n)        the table of its n-th input, of kInputs
//   kWrites         the table of the first of its kOutputs
//   step(k, incoming link, inputs, outputs), where only the last three bits of diagonal k matter
//   total(lane)     for those that find it, the value of a lane's last cell
// A kind is made from a pair, and the row of each lane.
#pragma once

#include <cfloat>

#include "ops/dtw/pair.h"
#include "ops/dtw/soft_minimum.h"

namespace hk::HK_TARGET {

template <class V, int Parts>
struct alignas(greater(sizeof(V), Parts > 2 ? 16 : Parts * sizeof(Scalar<V>))) Link {
  V parts[Parts];
};

// A CUDA thread has only its own.
template <class V>
HK_FN Scalar<V> lane_of(V values, int lane) {
  if constexpr (kIsScalar<V>) return values;
  if constexpr (!kIsScalar<V>) return values[lane];
}

// What each step into a row's cells pays, with the rules of the first row and of an open end's.
template <class S>
struct Tolls {
  using V = Lanes<S>;
  S weight;
  V diagonal, up, left;

  HK_FN Tolls(const Pair<S>& pair, V row) : weight(pair.chunk.weight) {
    diagonal = row == S(pair.rows) ? infinity<V>() : V{};
    left = row == S(pair.rows) ? V{} : splat<V>(pair.chunk.sideways);
    up = row == S(pair.rows) ? V{} : (row == 0 ? infinity<V>() : splat<V>(pair.chunk.penalty));
  }
  HK_FN Arrivals<V> operator()(V cost) const {
    return {cost * weight + diagonal, cost + up, cost + left};
  }

  // Whether every step pays just the cost.
  static bool are_even(const Recurrence& rule) {
    return rule.diagonal_weight == 1 && !rule.penalty && !rule.open() && !rule.monotonic;
  }
};

// Paths start by a diagonal step from row -1.
template <class S>
HK_FN S above_the_matrix(const Pair<S>& pair, int strip) {
  return strip == 0 && pair.args.open_begin ? 0 : INFINITY;
}

enum Step : int8_t { kFromDiagonal, kFromUp, kFromLeft };

// Records the step into each cell as a byte.
template <class S, bool Even, bool Records>
struct HardCells {
  using V = Lanes<S>;
  using Output = int8_t;
  static constexpr int kParts = 1, kInputs = 1, kOutputs = Records, kWrites = 0;
  static HK_FN int reads(int) { return kCosts; }
  static HK_FN Link<S, 1> outside(const Pair<S>& pair, int strip) {
    return {above_the_matrix(pair, strip)};
  }

  Link<V, 1> link{infinity<V>()};
  V diagonal;
  Tolls<S> tolls;

  HK_FN HardCells(const Pair<S>& pair, V row)
      : diagonal(row == 0 ? V{} : infinity<V>()), tolls(pair, row) {}

  HK_FN void step(int, const Link<V, 1>& above, const V* inputs, V* outputs) {
    const V up = above.parts[0], left = link.parts[0];
    if constexpr (Even) {
      link.parts[0] = inputs[0] + smaller(up, smaller(left, diagonal));
    } else {
      const Arrivals<V> paid = tolls(inputs[0]);
      const Arrivals<V> ways{diagonal + paid.diagonal, up + paid.up, left + paid.left};
      const V best = link.parts[0] = smaller(ways.up, smaller(ways.left, ways.diagonal));
      if constexpr (Records) {
        const V sideways = ways.up == best ? splat<V>(kFromUp) : splat<V>(kFromLeft);
        outputs[0] = ways.diagonal == best ? splat<V>(kFromDiagonal) : sideways;
      }
    }
    diagonal = up;
  }

  HK_FN S total(int lane) const { return lane_of(link.parts[0], lane); }
};

// A sum held as high + low, with twice the digits of V. Step probabilities depend on differences
// of sums in units of gamma, which one float32 would lose along a long path.
template <class V>
using LongSum = Link<V, 2>;

template <class V>
HK_FN LongSum<V> long_sum(V large, V small) {
  const V high = large + small;
  return {high, small - (high - large)};
}

template <class V, int Parts>
HK_FN V excess_over(V base, const Link<V, Parts>& sum) {
  return (sum.parts[0] - base) + sum.parts[1];
}

// A cell's value is a long sum less gamma ln(1 + surplus). The sum follows the best step, as in
// hard DTW, and the surplus gathers the odds of all other paths against that one. So a step takes
// no logarithm, no exponential waits for another, and a value far below gamma stays accurate.
//
// Records the probabilities of the two worse steps: the loser of diagonal and left, and the loser
// of their winner and up. A minus sign says that the second of the two won.
template <class S, bool Even, bool Records>
struct SoftCells {
  using V = Lanes<S>;
  using Output = S;
  static constexpr int kParts = 3, kInputs = 1, kOutputs = 2 * Records, kWrites = kSteps;
  static constexpr int kSurplus = 2;
  static HK_FN int reads(int) { return kCosts; }
  static HK_FN Link<S, 3> outside(const Pair<S>& pair, int strip) {
    return {above_the_matrix(pair, strip), 0, 0};
  }

  Link<V, 3> link{infinity<V>(), V{}, V{}}, diagonal;
  Tolls<S> tolls;
  S halving, halvings;

  HK_FN SoftCells(const Pair<S>& pair, V row)
      : diagonal{row == 0 ? V{} : infinity<V>(), V{}, V{}},
        tolls(pair, row),
        halving(pair.chunk.halving),
        halvings(pair.chunk.halvings) {}

  HK_FN void step(int k, const Link<V, 3>& above, const V* inputs, V* outputs) {
    const V base = smaller(above.parts[0], smaller(link.parts[0], diagonal.parts[0]));
    Arrivals<V> ways{excess_over(base, diagonal), excess_over(base, above),
                     excess_over(base, link)};
    V toll = inputs[0];
    if constexpr (!Even) {
      const Arrivals<V> paid = tolls(toll);
      toll = smaller(paid.diagonal, paid.left);
      ways = {ways.diagonal + (paid.diagonal - toll), ways.up + (paid.up - toll),
              ways.left + (paid.left - toll)};
    }
    const V winner = smaller(ways.left, ways.diagonal), best = smaller(ways.up, winner);
    const auto left_wins = ways.left < ways.diagonal, up_wins = ways.up < winner;
    const V of_winner = left_wins ? link.parts[kSurplus] : diagonal.parts[kSurplus];
    const auto odds = [&](V way, V surplus) {
      const V alone = odds_of((best - way) * halvings);
      return alone + alone * surplus;
    };
    const V first = odds(larger(ways.left, ways.diagonal),
                         left_wins ? diagonal.parts[kSurplus] : link.parts[kSurplus]);
    const V second = odds(larger(ways.up, winner), up_wins ? of_winner : above.parts[kSurplus]);
    V surplus = (up_wins ? above.parts[kSurplus] : of_winner) + first + second;
    if constexpr (Records) {
      const V scale = quick_reciprocal(1 + surplus);
      outputs[0] = first * (left_wins ? -scale : scale);
      outputs[1] = second * (up_wins ? -scale : scale);
    }

    LongSum<V> sum = long_sum(base, toll);
    sum.parts[1] += best;
    // Every path meets one of any two diagonals. There the surplus is brought back below 1.
    const bool settles = (k & 6) == 6;
    if (settles) {
      const V power = exponent_of(1 + surplus);
      surplus = power == 0 ? surplus : (1 + surplus) * power_of_two(-power) - 1;
      sum.parts[1] -= power * halving;
    }
    if (settles || !Even) sum = long_sum(sum.parts[0], without_nan(sum.parts[1]));
    link = {sum.parts[0], without_nan(sum.parts[1]), surplus};
    diagonal = above;
  }

  HK_FN S total(int lane) const {
    const S others = std::log1p(lane_of(link.parts[kSurplus], lane)) * S(M_LOG2E) * halving;
    return lane_of(link.parts[0], lane) + (lane_of(link.parts[1], lane) - others);
  }

 private:
  // The low part of an infinite sum is NaN. Any finite value will do for it.
  static HK_FN V without_nan(V low) {
    return larger(low, splat<V>(kIsFloat<S> ? -FLT_MAX : -DBL_MAX));
  }
};

// The probability of each step into a cell, from the record of SoftCells. A forbidden step's is 0.
template <class V>
HK_FN Arrivals<V> step_probabilities(V first, V second) {
  constexpr int kSignBit = 8 * sizeof(Scalar<V>) - 1;
  const auto is_negative = [](V value) { return same_bits<Bits<V>>(value) >> kSignBit != 0; };
  const auto size_of = [](V value) {
    if constexpr (kIsScalar<V>) return std::abs(value);
    if constexpr (!kIsScalar<V>) return V(Bits<V>(value) & ~Bits<V>(-V{}));
  };
  const V loser = size_of(first), runner_up = size_of(second), best = 1 - (loser + runner_up);
  const V winner = is_negative(second) ? runner_up : best;
  return {is_negative(first) ? loser : winner, is_negative(second) ? best : runner_up,
          is_negative(first) ? winner : loser};
}

// How fast each sum changes as the costs move in a direction. Records how fast the probabilities of
// the diagonal step and of the step from above then change.
template <class S>
struct ChangeCells {
  using V = Lanes<S>;
  using Output = S;
  static constexpr int kParts = 2, kInputs = 3, kOutputs = 2, kWrites = kChanges;
  static HK_FN int reads(int n) { return n; }  // the direction waits in the first output's place
  static HK_FN LongSum<S> outside(const Pair<S>&, int) { return {}; }

  LongSum<V> link{}, diagonal{};
  S weight, per_gamma;

  HK_FN ChangeCells(const Pair<S>& pair, V)
      : weight(pair.chunk.weight), per_gamma(pair.chunk.halvings * S(M_LN2)) {}

  HK_FN void step(int, const LongSum<V>& above, const V* inputs, V* outputs) {
    const Arrivals<V> chance = step_probabilities(inputs[0], inputs[1]);
    const auto mean_of = [&](V by_diagonal, V by_up, V by_left) {
      return chance.diagonal * by_diagonal + chance.left * by_left + chance.up * by_up;
    };
    const V move = inputs[2], base = mean_of(diagonal.parts[0], above.parts[0], link.parts[0]);
    const Arrivals<V> ways{excess_over(base, diagonal) + move * weight,
                           excess_over(base, above) + move, excess_over(base, link) + move};
    const V mean = mean_of(ways.diagonal, ways.up, ways.left);
    outputs[0] = chance.diagonal * (mean - ways.diagonal) * per_gamma;
    outputs[1] = chance.up * (mean - ways.up) * per_gamma;
    link = long_sum(base, mean);
    diagonal = above;
  }
};

// The way back, up the rows and down the diagonals: the probability of passing through each cell
// flows along the three steps. Records the derivative of the total by the cell's cost, or if Rooted
// by half its square; if Directed, how fast that changes.
template <class S, bool Directed, bool Rooted>
struct FlowCells {
  using V = Lanes<S>;
  using Output = S;
  static constexpr int kParts = 1 + Directed, kInputs = 2 * kParts + Rooted;
  static constexpr int kOutputs = 1, kWrites = kSlopes;
  static HK_FN int reads(int n) { return n < 2 * kParts ? n : kCosts; }
  static HK_FN Link<S, kParts> outside(const Pair<S>&, int) { return {}; }

  // Of the probability 1 that crosses each diagonal. Cells dropped cost nothing further on.
  static constexpr S kNegligible = kIsFloat<S> ? 1e-11 : 1e-22;

  // The flow, then its change. A diagonal step's waits a step before it joins the link.
  Link<V, kParts> link{}, leftwards{}, diagonal{};
  V counted;  // 0 in an open end's row
  S extra_weight;

  HK_FN FlowCells(const Pair<S>& pair, V row)
      : counted(row < S(pair.rows) ? splat<V>(1) : V{}), extra_weight(pair.chunk.weight - 1) {
    leftwards.parts[0] = row == S(pair.last_row()) ? splat<V>(1) : V{};
  }

  // A mask of the lanes that have nothing left to pass on.
  HK_FN auto idle() const { return link.parts[0] + leftwards.parts[0] + diagonal.parts[0] == 0; }

  HK_FN void step(int, const Link<V, kParts>& below, const V* inputs, V* outputs) {
    const Arrivals<V> chance = step_probabilities(inputs[0], inputs[1]);
    const V arriving = below.parts[0] + leftwards.parts[0];
    const auto kept = [&](V value) { return arriving >= kNegligible ? value : V{}; };
    const V flow = kept(arriving);
    V slope = send(0, flow, {flow * chance.diagonal, flow * chance.up, flow * chance.left});
    if constexpr (Directed) {
      const V change = kept(below.parts[1] + leftwards.parts[1]);
      const V by_diagonal = kept(change * chance.diagonal + flow * inputs[2]);
      const V by_up = kept(change * chance.up + flow * inputs[3]);
      slope = send(1, change, {by_diagonal, by_up, change - by_diagonal - by_up});
    }
    if constexpr (Rooted) slope = inputs[kInputs - 1] == 0 ? V{} : slope / inputs[kInputs - 1];
    outputs[0] = slope;
  }

 private:
  HK_FN V send(int part, V whole, const Arrivals<V>& shares) {
    link.parts[part] = shares.up + diagonal.parts[part];
    diagonal.parts[part] = shares.diagonal;
    leftwards.parts[part] = shares.left;
    return (whole + extra_weight * shares.diagonal) * counted;
  }
};

template <class Cells>
struct Kind {
  using type = Cells;
};

// Calls body(Kind<Cells>{}) with the cells of the chunk's pass.
template <class S, class Body>
void with_forward_cells(const PairChunk<S>& chunk, const Body& body) {
  const DtwPairs& args = chunk.args;
  const bool even = Tolls<S>::are_even(args);
  if (chunk.has_tables)
    return even ? body(Kind<SoftCells<S, true, true>>{}) : body(Kind<SoftCells<S, false, true>>{});
  if (args.gamma)
    return even ? body(Kind<SoftCells<S, true, false>>{})
                : body(Kind<SoftCells<S, false, false>>{});
  if (chunk.pass.records) return body(Kind<HardCells<S, false, true>>{});
  return even ? body(Kind<HardCells<S, true, false>>{}) : body(Kind<HardCells<S, false, false>>{});
}

template <class S, class Body>
void with_flow_cells(const PairChunk<S>& chunk, const Body& body) {
  const bool rooted = chunk.keeps_costs();
  if (chunk.args.direction)
    return rooted ? body(Kind<FlowCells<S, true, true>>{})
                  : body(Kind<FlowCells<S, true, false>>{});
  return rooted ? body(Kind<FlowCells<S, false, true>>{})
                : body(Kind<FlowCells<S, false, false>>{});
}

}  // namespace hk::HK_TARGET
