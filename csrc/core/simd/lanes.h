// Formulas are templates over a type V: a scalar, a CPU pack (pack.h) or a CUDA thread's 16 bytes
// (vec.cuh). Scalars and packs share arithmetic, comparisons and `mask ? a : b`; this header adds
// what the language does not.
#pragma once

#include <cmath>
#include <cstring>
#include <utility>

#include "core/common/dtype.h"

namespace hk::HK_TARGET {

template <class V, class = void>
struct LaneOf {
  using type = V;
};
template <class V>
struct LaneOf<V, std::void_t<decltype(std::declval<V>()[0])>> {
  using type = std::decay_t<decltype(std::declval<V>()[0])>;
};

template <class V>
using Scalar = typename LaneOf<V>::type;
template <class V>
constexpr int kLanes = sizeof(V) / sizeof(Scalar<V>);
template <class V>
constexpr bool kIsScalar = std::is_arithmetic_v<V>;
template <class V>
constexpr bool kIsFloat = std::is_same_v<Scalar<V>, float>;

// Unsigned integers with the same lanes.
template <class V, bool = kIsScalar<V>>
struct BitsOf {
  using type = std::conditional_t<sizeof(V) == 4, uint32_t, uint64_t>;
};
template <class V>
using Bits = typename BitsOf<V>::type;

template <class V>
HK_FN V splat(Scalar<V> value) {
  return value - V{};
}

template <class V>
HK_FN V infinity() {
  return splat<V>(INFINITY);
}

template <class To, class From>
HK_FN To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// Specialised for packs and CUDA vectors.
template <class V, class = void>
struct LaneOps {
  template <class T>
  static HK_FN V load(const T* data) {
    return static_cast<V>(*data);
  }
  template <class T>
  static HK_FN void store(T* data, V value) {
    *data = static_cast<T>(value);
  }
  static HK_FN V sum(V value) { return value; }
  static HK_FN bool all(V mask) { return mask; }
  static HK_FN V square_root(V value) { return std::sqrt(value); }
  static HK_FN V logarithm(V value) { return std::log(value); }
  static HK_FN V exponential(V value) { return std::exp(value); }
  // By a mask, as a compiler would branch to skip the rounding of a zero.
  static HK_FN V gate(V opener, V value) {
    return same_bits<V>(same_bits<Bits<V>>(value) & (Bits<V>(opener <= 0) - 1));
  }
};

// Reads kLanes<V> consecutive values, widening them from their storage type.
template <class V, class T>
HK_FN V load(const T* data) {
  return LaneOps<V>::load(data);
}

template <class V, class T>
HK_FN void store(T* data, V value) {
  LaneOps<V>::store(data, value);
}

template <class V>
HK_FN Scalar<V> sum_lanes(V value) {
  return LaneOps<V>::sum(value);
}

// Whether a comparison holds in every lane.
template <class M>
HK_FN bool all_lanes(M mask) {
  return LaneOps<M>::all(mask);
}

template <class V>
HK_FN V square_root(V value) {
  return LaneOps<V>::square_root(value);
}

// Precondition: the value is a positive normal number, or NaN.
template <class V>
HK_FN V logarithm(V value) {
  return LaneOps<V>::logarithm(value);
}

// Precondition: the value is at most 0.
template <class V>
HK_FN V exponential(V value) {
  return LaneOps<V>::exponential(value);
}

// Within an ulp. Precondition: the value is from 1 to 2^100.
template <class V>
HK_FN V quick_reciprocal(V value) {
#ifdef __CUDA_ARCH__
  if constexpr (kIsFloat<V>) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
  }
#endif
  return 1 / value;
}

// Keeps GCC from loading a value again for each use.
template <class V>
HK_FN V in_register(V value) {
#if defined(__x86_64__) && !defined(__CUDACC__)
  if constexpr (!kIsScalar<V>) asm("" : "+v"(value));
#endif
  return value;
}

// Lane by lane, to a type with as many lanes.
template <class To, class From>
HK_FN To cast_lanes(From value) {
#ifndef __CUDACC__
  if constexpr (!kIsScalar<From>) return __builtin_convertvector(value, To);
#endif
  if constexpr (kIsScalar<From>) return static_cast<To>(value);
}

template <class V, class Value, size_t... Lane>
HK_FN V from_lanes(const Value& value, std::index_sequence<Lane...>) {
  return V{value(Lane)...};
}

// value(0), value(1), ...
template <class V, class Value>
HK_FN V from_lanes(const Value& value) {
  return from_lanes<V>(value, std::make_index_sequence<kLanes<V>>{});
}

template <class V>
constexpr int kFractionBits = kIsFloat<V> ? 23 : 52;
template <class V>
constexpr int kExponentBias = kIsFloat<V> ? 127 : 1023;

// Precondition: the power is a whole number, and the result a normal one.
template <class V>
HK_FN V power_of_two(V power) {
  constexpr Scalar<V> kShifter = (1LL << kFractionBits<V>)+kExponentBias<V>;
  return same_bits<V>(same_bits<Bits<V>>(power + kShifter) << kFractionBits<V>);
}

// The floor of log2. Precondition: the value is a positive normal number.
template <class V>
HK_FN V exponent_of(V value) {
  constexpr Scalar<V> kShifter = 1LL << kFractionBits<V>;
  const Bits<V> biased = same_bits<Bits<V>>(value) >> kFractionBits<V>;
  return same_bits<V>(biased | same_bits<Bits<V>>(splat<V>(kShifter))) -
         (kShifter + kExponentBias<V>);
}

// first, first + 1, ...
template <class V>
HK_FN V counting_from(int first) {
  V steps{};
  if constexpr (!kIsScalar<V>) {
    HK_UNROLL
    for (int lane = 0; lane < kLanes<V>; ++lane) steps[lane] = lane;
  }
  return steps + static_cast<Scalar<V>>(first);
}

// Zero where `opener` <= 0, else `value`. gate(x, x) is a ReLU that keeps NaN.
template <class V>
HK_FN V gate(V opener, V value) {
  return LaneOps<V>::gate(opener, value);
}

}  // namespace hk::HK_TARGET
