// The arithmetic of a soft minimum, in as few instructions as each device allows.
#pragma once

#include "core/simd/series.h"

namespace hk::HK_TARGET {

// One instruction on both devices. A NaN in `a` gives `b`.
template <bool Larger, class V>
HK_FN V extreme_of(V a, V b) {
  if constexpr (kIsScalar<V>) {
    return Larger ? std::fmax(a, b) : std::fmin(a, b);
  } else {
#ifdef __AVX__  // GCC would often compare and blend, which takes three times as long
    V result;
    if (Larger && kIsFloat<V>) asm("vmaxps %2, %1, %0" : "=v"(result) : "v"(a), "vm"(b));
    if (Larger && !kIsFloat<V>) asm("vmaxpd %2, %1, %0" : "=v"(result) : "v"(a), "vm"(b));
    if (!Larger && kIsFloat<V>) asm("vminps %2, %1, %0" : "=v"(result) : "v"(a), "vm"(b));
    if (!Larger && !kIsFloat<V>) asm("vminpd %2, %1, %0" : "=v"(result) : "v"(a), "vm"(b));
    return result;
#endif
    return Larger ? greater(a, b) : lesser(a, b);
  }
}

template <class V>
HK_FN V smaller(V a, V b) {
  return extreme_of<false>(a, b);
}

template <class V>
HK_FN V larger(V a, V b) {
  return extreme_of<true>(a, b);
}

// 2^power, for a power of at most 0, and 0 for NaN. A CPU gives 0 well before its products could be
// subnormal.
template <class V>
HK_FN V odds_of(V power) {
  using S = Scalar<V>;
  if constexpr (kIsScalar<V>) power = larger(power, S(-2000));
#ifdef __CUDA_ARCH__
  if constexpr (kIsFloat<V>) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power));
    return power;
  }
#endif
  if constexpr (kIsScalar<V>) {
    return std::exp2(power);
  } else {
    constexpr S kShifter = 3LL << (kFractionBits<V> - 1);
    const V shifted = power + kShifter, rest = power - (shifted - kShifter);
    V series;
    if constexpr (kIsFloat<V>) {  // minimax, with a relative error under 1e-7
      series =
          1 +
          rest * (0.693147004f +
                  rest * (0.240222424f + rest * (0.0555073358f +
                                                 rest * (0.00967151299f + rest * 0.00132647296f))));
    } else {
      series = exponential_series<13>(rest * M_LN2);
    }
    return power > S(kIsFloat<V> ? -64 : -400)
               ? V(Bits<V>(series) + (Bits<V>(shifted) << kFractionBits<V>))
               : V{};
  }
}

}  // namespace hk::HK_TARGET
