// Dual numbers: a formula that runs on them also gives its derivative along one direction. Such a
// formula selects by choose(), since `mask ? a : b` cannot be overloaded.
#pragma once

#include "core/simd/series.h"

namespace hk::HK_TARGET {

template <class M, class V>
HK_FN V choose(M mask, V a, V b) {
  return mask ? a : b;
}

template <class V>
struct Dual {
  using S = Scalar<V>;
  V value, slope;

  HK_FN Dual operator-() const { return {-value, -slope}; }
  HK_FN Dual& operator-=(Dual b) { return *this = *this - b; }

  friend HK_FN Dual operator+(Dual a, Dual b) { return {a.value + b.value, a.slope + b.slope}; }
  friend HK_FN Dual operator+(Dual a, S b) { return {a.value + b, a.slope}; }
  friend HK_FN Dual operator+(S a, Dual b) { return b + a; }
  friend HK_FN Dual operator-(Dual a, Dual b) { return {a.value - b.value, a.slope - b.slope}; }
  friend HK_FN Dual operator-(Dual a, S b) { return {a.value - b, a.slope}; }
  friend HK_FN Dual operator-(S a, Dual b) { return {a - b.value, -b.slope}; }
  friend HK_FN Dual operator*(Dual a, Dual b) {
    return {a.value * b.value, a.slope * b.value + a.value * b.slope};
  }
  friend HK_FN Dual operator*(Dual a, S b) { return {a.value * b, a.slope * b}; }
  friend HK_FN Dual operator*(S a, Dual b) { return b * a; }
  friend HK_FN Dual operator/(Dual a, Dual b) {
    const V inverse = 1 / b.value, ratio = a.value * inverse;
    return {ratio, (a.slope - ratio * b.slope) * inverse};
  }
  friend HK_FN Dual operator/(S a, Dual b) { return Dual{splat<V>(a), V{}} / b; }

#define HK_COMPARE_VALUES(op)                                                  \
  friend HK_FN auto operator op(Dual a, Dual b) { return a.value op b.value; } \
  friend HK_FN auto operator op(Dual a, S b) { return a.value op b; }
  HK_COMPARE_VALUES(<)
  HK_COMPARE_VALUES(<=)
  HK_COMPARE_VALUES(>)
  HK_COMPARE_VALUES(>=)
  HK_COMPARE_VALUES(==)
#undef HK_COMPARE_VALUES
};

template <class V>
struct LaneOf<Dual<V>> : LaneOf<V> {};

template <class V>
constexpr bool kIsDual = false;
template <class V>
constexpr bool kIsDual<Dual<V>> = true;

template <class M, class V>
HK_FN Dual<V> choose(M mask, Dual<V> a, Dual<V> b) {
  return {mask ? a.value : b.value, mask ? a.slope : b.slope};
}

using hk::greater, hk::lesser;

template <class V>
HK_FN Dual<V> lesser(Dual<V> a, Dual<V> b) {
  return choose(a < b, a, b);
}

template <class V>
HK_FN Dual<V> greater(Dual<V> a, Dual<V> b) {
  return choose(a > b, a, b);
}

// At zero the slope is taken as zero, which is right for any smooth function of a length.
template <class V>
HK_FN Dual<V> square_root(Dual<V> a) {
  const V root = square_root(a.value);
  return {root, root == 0 ? V{} : a.slope / (root + root)};
}

template <class V>
HK_FN Dual<V> logarithm(Dual<V> a) {
  return {logarithm(a.value), a.slope / a.value};
}

template <class V>
HK_FN Dual<V> gate(Dual<V> opener, Dual<V> a) {
  return {gate(opener.value, a.value), gate(opener.value, a.slope)};
}

template <int Bits, class V>
HK_FN Dual<V> round_to_bits(Dual<V> a) {
  return {round_to_bits<Bits>(a.value), V{}};
}

}  // namespace hk::HK_TARGET
