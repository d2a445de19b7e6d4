// Power series behind the elementary functions. Coefficients are made at compile time, and the
// number of terms follows the precision of V.
#pragma once

#include "core/simd/lanes.h"

namespace hk::HK_TARGET {

HK_FN constexpr double factorial(int n) {
  double product = 1;
  for (int k = 2; k <= n; ++k) product *= k;
  return product;
}

// Sum over n of (-y)^n / (2n + K)!. K = 0 gives cos(sqrt y). Precondition: y <= 1 and K >= 4.
template <int K, class V, int N = 0>
HK_FN V factorial_series(V y) {
  constexpr auto kCoefficient = static_cast<Scalar<V>>(1 / factorial(2 * N + K));
  if constexpr (N == (kIsFloat<V> ? 3 : 7)) {
    return splat<V>(kCoefficient);
  } else {
    return kCoefficient - y * factorial_series<K, V, N + 1>(y);
  }
}

// Sum over n from N to Degree of r^(n - N) / n!. Two terms a step halve the chain of operations.
template <int Degree, class V, int N = 0>
HK_FN V exponential_series(V r) {
  constexpr auto kFirst = static_cast<Scalar<V>>(1 / factorial(N)),
                 kSecond = static_cast<Scalar<V>>(1 / factorial(N + 1));
  if constexpr (N == Degree) {
    return splat<V>(kFirst);
  } else if constexpr (N + 1 == Degree) {
    return kFirst + r * kSecond;
  } else if constexpr (N == 0) {
    return kFirst + (r + (r * r) * exponential_series<Degree, V, 2>(r));  // rounds least
  } else {
    return (kFirst + r * kSecond) + (r * r) * exponential_series<Degree, V, N + 2>(r);
  }
}

// Sum over n < Terms of y^n / (2n + 3): atanh(z) = z + z^3 * this(z^2), and atan with y = -z^2.
template <int Terms, class V, int N = 0>
HK_FN V odd_reciprocal_series(V y) {
  constexpr auto kCoefficient = static_cast<Scalar<V>>(1.0 / (2 * N + 3));
  if constexpr (N == Terms - 1) {
    return splat<V>(kCoefficient);
  } else if constexpr (N > 0 && N + 2 < Terms) {  // two terms a step shorten the chain
    return (kCoefficient + y * static_cast<Scalar<V>>(1.0 / (2 * N + 5))) +
           (y * y) * odd_reciprocal_series<Terms, V, N + 2>(y);
  } else {
    return kCoefficient + y * odd_reciprocal_series<Terms, V, N + 1>(y);
  }
}

// Rounds to a multiple of 2^-Bits. Precondition: |value| * 2^Bits is well inside the significand.
template <int Bits, class V>
HK_FN V round_to_bits(V value) {
  constexpr auto kShifter = static_cast<Scalar<V>>(3LL << ((kIsFloat<V> ? 22 : 51) - Bits));
  return (value + kShifter) - kShifter;
}

}  // namespace hk::HK_TARGET
