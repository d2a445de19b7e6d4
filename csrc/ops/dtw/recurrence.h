// The recurrence that every DTW kernel follows. Rows belong to x and columns to y:
//   D[i][j] = min(D[i-1][j-1] + weight c, D[i-1][j] + c + penalty, D[i][j-1] + c + penalty)
// with c the cell's cost, infinite outside the window. A path starts by a diagonal step into (0,
// 0), or with an open beginning into any cell of row 0. With gamma > 0 the minimum is soft.
// A monotonic path takes no step from D[i][j-1].
#pragma once

#include "core/simd/lanes.h"
#include "ops/dtw/args.h"

namespace hk::HK_TARGET {

// Allows low <= j - i <= high.
struct Band {
  int low, high;

  HK_FN static Band of(int radius, int rows, int columns) {
    if (radius == Recurrence::kNoBand) return {-rows, columns};
    return {-radius - greater(0, rows - columns), radius + greater(0, columns - rows)};
  }
};

struct Span {
  int first, last;

  HK_FN bool has(int index) const { return index >= first && index <= last; }
};

// The columns that a row may use. The parallelogram is widened to the cells that the straight line
// between the corners passes, so a path always exists.
HK_FN Span window_of(const Recurrence& rule, int row, int rows, int columns) {
  if (!rule.itakura || rows == 1 || columns == 1) {
    const Band band = Band::of(rule.radius, rows, columns);
    return {row + band.low, row + band.high};
  }
  constexpr double kSlack = 1e-6;
  const double scale = (columns - 1.0) / (rows - 1), done = row * scale, left = columns - 1 - done;
  const double reach = greater(scale, 1.0) / 2, slope = rule.itakura;
  const double first = lesser(done - reach, greater(done / slope, columns - 1 - left * slope));
  const double last = greater(done + reach, lesser(done * slope, columns - 1 - left / slope));
  return {static_cast<int>(std::ceil(first - kSlack)), static_cast<int>(std::floor(last + kSlack))};
}

// Non-negative floats order like integers, whose minimum is cheaper: it has more ports on x86, and
// takes three operands on Hopper. NaN is dropped, and is dealt with per series instead.
template <class V>
HK_FN V least(V a, V b) {
  if constexpr (std::is_same_v<V, float>) {
    return same_bits<float>(lesser(same_bits<int>(a), same_bits<int>(b)));
  } else if constexpr (kIsFloat<V> && kLanes<V> >= 8) {
    using Signed = decltype(a < b);
    return V(lesser(Signed(a), Signed(b)));
  } else {
    return lesser(a, b);
  }
}

template <class V>
HK_FN V least(V a, V b, V c) {
  return least(least(a, b), c);
}

// Kernels are specialised for the default steps, without and with a band.
enum class StepKind { plain, banded, general };

// The three ways into a cell.
template <class V>
struct Arrivals {
  V diagonal, up, left;

  HK_FN V best() const { return lesser(diagonal, lesser(up, left)); }
};

template <class S>
struct Steps {
  S weight, penalty;

  HK_FN explicit Steps(const Recurrence& rule)
      : weight(rule.diagonal_weight), penalty(rule.penalty) {}

  template <class V>
  HK_FN Arrivals<V> operator()(V cost, V diagonal, V up, V left) const {
    return {diagonal + cost * weight, up + (cost + penalty), left + (cost + penalty)};
  }
};

template <class V>
HK_FN V magnitude(V value) {
  return greater(value, -value);
}

// What a channel adds to a cost. The Euclidean cost is the root of the sum.
template <bool Manhattan, class V>
HK_FN V channel_cost(V difference) {
  return Manhattan ? magnitude(difference) : difference * difference;
}

// The derivative of that by the first frame's value, up to a factor that the slopes hold.
template <bool Manhattan, class V>
HK_FN V channel_slope(V difference) {
  if constexpr (Manhattan)
    return (difference > 0 ? splat<V>(1) : V{}) - (difference < 0 ? splat<V>(1) : V{});
  return difference;
}

constexpr int kChannelRun = 64;  // channels in one sum: a longer one would round too often

}  // namespace hk::HK_TARGET
