// exp(-D / gamma) for a pack of cells, as (1 + excess) / 2^halvings. The halvings are a whole
// number in float64, so nothing overflows; and as the 1 is left out, a D far below gamma stays
// accurate.
#pragma once

#include "simd/series.h"

namespace hk::HK_TARGET {

template <class S>
struct Odds {
  using V = Lanes<S, S>;
  using Doubles = Lanes<double, double>;
  static constexpr int kHalves = kLanes<V> / kLanes<Doubles>;

  V excess;
  Doubles halvings[kHalves];

  static HK_FN Odds at(const S* excesses, const double* halvings, int i) {
    Odds odds{load<V>(excesses + i)};
    HK_UNROLL
    for (int h = 0; h < kHalves; ++h)
      odds.halvings[h] = load<Doubles>(halvings + i + h * kLanes<Doubles>);
    return odds;
  }

  HK_FN void put(S* excesses, double* all_halvings, int i) const {
    store(excesses + i, excess);
    HK_UNROLL
    for (int h = 0; h < kHalves; ++h) store(all_halvings + i + h * kLanes<Doubles>, halvings[h]);
  }

  // The first step to 2^-power(h), where power(h) is the h-th half of the lanes: the excess is
  // left as the logarithm of 1 + it.
  template <class Power>
  static HK_FN Odds split(const Power& power) {
    Odds odds;
    Doubles rests[kHalves];
    HK_UNROLL
    for (int h = 0; h < kHalves; ++h) {
      const Doubles exact = power(h);
      odds.halvings[h] = round_to_bits<0>(exact);
      rests[h] = odds.halvings[h] - exact;
    }
    // Past 2^51 the rest means nothing, and for an infinite power it is NaN.
    const V rest = narrowed<V>(rests);
    odds.excess = rest * rest < S(0.3) ? rest * S(M_LN2) : V{};
    return odds;
  }

  HK_FN Odds raised() const {
    Odds odds = *this;
    odds.excess += excess * excess * exponential_series<kIsFloat<V> ? 7 : 13, V, 2>(excess);
    return odds;
  }

  // With 1 + excess brought within a factor of sqrt 2 of 1. Only a forbidden cell has 0.
  HK_FN Odds normalized() const {
    const V whole = greater(1 + excess, splat<V>(0x1p-20)), power = exponent_of(whole * S(M_SQRT2));
    Odds odds{power == 0 ? excess : whole * power_of_two(-power) - 1};
    HK_UNROLL
    for (int h = 0; h < kHalves; ++h) odds.halvings[h] = halvings[h] - widened(power, h);
    return odds;
  }

  HK_FN Odds operator*(const Odds& other) const {
    Odds product{excess + (other.excess + excess * other.excess)};
    HK_UNROLL
    for (int h = 0; h < kHalves; ++h) product.halvings[h] = halvings[h] + other.halvings[h];
    return product;
  }

  // 2^(fewer - halvings); 0 where that is negligible or the cell is forbidden.
  HK_FN V scale_to(const Doubles (&fewer)[kHalves]) const {
    Doubles gaps[kHalves];
    HK_UNROLL
    for (int h = 0; h < kHalves; ++h) gaps[h] = fewer[h] - halvings[h];
    const V gap = narrowed<V>(gaps);
    return gap > S(kIsFloat<V> ? -70 : -256) ? power_of_two(gap) : V{};
  }
};

}  // namespace hk::HK_TARGET
