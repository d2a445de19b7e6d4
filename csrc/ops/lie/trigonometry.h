// Sines, cosines and arctangents, in the pieces that the Lie formulas also use by themselves.
#pragma once

#include "core/simd/dual.h"

namespace hk::HK_TARGET {

// fk = the sum over n of (-y)^n / (2n + k)!, for the square y of an angle of at most 1.
template <class V>
struct SineSeries {
  V f4, f5, f2, f3;

  HK_FN explicit SineSeries(V y)
      : f4(factorial_series<4>(y)),
        f5(factorial_series<5>(y)),
        f2(Scalar<V>(0.5) - y * f4),
        f3(Scalar<V>(1.0 / 6) - y * f5) {}
};

// An angle as whole quarter turns, and the radians that are left.
template <class V>
struct QuarterTurns {
  using S = Scalar<V>;
  V turns, rest;

  // The angle is `value`, or more exactly coarse + fine.
  static HK_FN QuarterTurns of(V value, V coarse, V fine) {
    // pi/2 in three parts, the first two short enough for exact multiples.
    constexpr S kHigh = 1.5703125, kMiddle = 4.837512969970703125e-4;
    constexpr S kLow = 7.54978995489188216916e-8;
    const V turns = round_to_bits<0>(value * S(M_2_PI));
    return bounded(turns, ((coarse - turns * kHigh) - turns * kMiddle) + (fine - turns * kLow));
  }
  static HK_FN QuarterTurns of_degrees(V degrees) {
    const V turns = round_to_bits<0>(degrees * S(1.0 / 90));
    return bounded(turns, (degrees - 90 * turns) * S(M_PI / 180));
  }

 private:
  // Absurd angles still give a rotation.
  static HK_FN QuarterTurns bounded(V turns, V rest) {
    return {turns, choose(rest > 1, splat<V>(1), choose(rest < -1, splat<V>(-1), rest))};
  }
};

template <class V>
struct SineCosine {
  V sin, cos;

  // Of the angle r, given its square y and the series of that.
  static HK_FN SineCosine of(V r, V y, const SineSeries<V>& series) {
    return {r - r * y * series.f3, 1 - y * series.f2};
  }
  static HK_FN SineCosine of(const QuarterTurns<V>& angle) {
    const V y = angle.rest * angle.rest;
    return of(angle.rest, y, SineSeries<V>(y)).after(angle.turns);
  }

  HK_FN SineCosine after(V quarter_turns) const {
    const V quadrant = quarter_turns - 4 * round_to_bits<0>(quarter_turns * Scalar<V>(0.25));
    const V size = quadrant * quadrant;  // of -2 to 2
    return {choose(size == 1, quadrant * cos, choose(size == 4, -sin, sin)),
            choose(size == 1, -quadrant * sin, choose(size == 4, -cos, cos))};
  }
};

// atan2(y, x) for y, x >= 0, as a multiple of pi/4 plus atan(z), with |z| <= tan(pi/8).
template <class V>
struct Arctangent {
  using S = Scalar<V>;
  decltype(V{} < V{}) low;   // the multiple is zero
  V z, tail, over_z, angle;  // atan(z) = z over_z = z (1 - z^2 tail)

  HK_FN Arctangent(V y, V x) : low(y <= x * S(M_SQRT2 - 1)) {
    const auto high = y > x * S(M_SQRT2 + 1);
    z = choose(low, y, choose(high, -x, y - x)) / choose(low, x, choose(high, y, y + x));
    tail = odd_reciprocal_series<kIsFloat<V> ? 9 : 20>(-z * z);
    over_z = 1 - z * z * tail;
    angle = choose(low, V{}, choose(high, splat<V>(M_PI_2), splat<V>(M_PI_4))) + z * over_z;
  }
};

// atan2(y, x), from -pi to pi.
template <class V>
HK_FN V arctangent(V y, V x) {
  const V acute = Arctangent<V>(choose(y < 0, -y, y), choose(x < 0, -x, x)).angle;
  const V upper = choose(x < 0, Scalar<V>(M_PI) - acute, acute);
  return choose(y < 0, -upper, upper);
}

}  // namespace hk::HK_TARGET
