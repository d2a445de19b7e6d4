// The CPU vector: a compiler vector-extension type as wide as the target's registers.
#pragma once

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "core/simd/lanes.h"
#include "core/simd/series.h"

#define HK_UNROLL_TWICE _Pragma("GCC unroll 2")

namespace hk::HK_TARGET {

constexpr int kPackBytes = HK_PACK_BYTES;
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

template <class S, int Bytes>
struct VectorOf {
  typedef S type __attribute__((vector_size(Bytes)));
};
template <class S, int Lanes>
using Vector = typename VectorOf<S, Lanes * sizeof(S)>::type;
template <class S>
using Pack = Vector<S, kPackBytes / sizeof(S)>;
// The narrowest vector, for what is left of a row.
template <class S>
using Part = Vector<S, 16 / sizeof(S)>;
// Signed integers of the same width: what comparisons give.
template <class V>
using Mask = Vector<std::conditional_t<sizeof(Scalar<V>) == 4, int32_t, int64_t>, kLanes<V>>;

template <class V>
struct BitsOf<V, false> {
  using type = Vector<Bits<Scalar<V>>, kLanes<V>>;
};

template <class V>
HK_FN V load_bytes(const void* data) {
  V value;
  memcpy(&value, data, sizeof(V));
  return value;
}

template <class V>
struct LaneOps<V, std::enable_if_t<!kIsScalar<V>>> {
  using S = Scalar<V>;
  using Shorts = Vector<uint16_t, kLanes<V>>;
  using Words = Vector<uint32_t, kLanes<V>>;

  static HK_FN V load(const S* data) { return load_bytes<V>(data); }
  static HK_FN void store(S* data, V value) { memcpy(data, &value, sizeof(V)); }

  static HK_FN V load(const BFloat16* data) {
#ifdef __AVX2__
    // GCC splits the portable form into halves.
    if constexpr (sizeof(V) == 32)
      return V(Words(_mm256_cvtepu16_epi32(load_bytes<__m128i>(data))) << 16);
#endif
    return V(__builtin_convertvector(load_bytes<Shorts>(data), Words) << 16);
  }

  static HK_FN void store(BFloat16* data, V value) {
    const Words bits = Words(value);
    const Words nearest_even = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
    const Words rounded = value == value ? nearest_even : 0x7fc0;
#ifdef __AVX2__
    if constexpr (sizeof(V) == 32) {
      return _mm_storeu_si128(reinterpret_cast<__m128i*>(data),
                              _mm_packus_epi32(_mm256_castsi256_si128(__m256i(rounded)),
                                               _mm256_extracti128_si256(__m256i(rounded), 1)));
    }
#endif
    const Shorts shorts = __builtin_convertvector(rounded, Shorts);
    memcpy(static_cast<void*>(data), &shorts, sizeof(shorts));
  }

  static HK_FN V load(const Half* data) {
#ifdef __AVX512F__
    if constexpr (sizeof(V) == 64) return _mm512_maskz_cvtph_ps(-1, load_bytes<__m256i>(data));
#endif
#ifdef __F16C__
    if constexpr (sizeof(V) == 32) return _mm256_cvtph_ps(load_bytes<__m128i>(data));
    if constexpr (sizeof(V) == 16) return _mm_cvtph_ps(_mm_loadu_si64(data));
#endif
    return load_singly(data);
  }

  // Without an instruction for it, a conversion is long, and copies of it would fill the library.
  __attribute__((noinline)) static V load_singly(const Half* data) {
    V value{};
    for (int lane = 0; lane < kLanes<V>; ++lane) value[lane] = data[lane];
    return value;
  }
  __attribute__((noinline)) static void store_singly(Half* data, V value) {
    for (int lane = 0; lane < kLanes<V>; ++lane) data[lane] = value[lane];
  }

  static HK_FN void store(Half* data, V value) {
#ifdef __AVX512F__
    if constexpr (sizeof(V) == 64) {
      return _mm256_storeu_si256(reinterpret_cast<__m256i*>(data),
                                 _mm512_maskz_cvtps_ph(-1, value, 0));
    }
#endif
#ifdef __F16C__
    if constexpr (sizeof(V) == 32) {
      return _mm_storeu_si128(reinterpret_cast<__m128i*>(data), _mm256_cvtps_ph(value, 0));
    }
    if constexpr (sizeof(V) == 16) return _mm_storeu_si64(data, _mm_cvtps_ph(value, 0));
#endif
    store_singly(data, value);
  }

  static HK_FN S sum(V value) {
    if constexpr (kLanes<V> == 2) {
      return value[0] + value[1];
    } else {
      using Halves = Vector<S, kLanes<V> / 2>;
      const auto* bytes = reinterpret_cast<const char*>(&value);
      return sum_lanes(load_bytes<Halves>(bytes) + load_bytes<Halves>(bytes + sizeof(Halves)));
    }
  }

  static HK_FN bool all(V mask) {
#ifdef __AVX2__
    if constexpr (sizeof(V) == 32) return _mm256_movemask_epi8(__m256i(mask)) == -1;
#endif
    return sum(mask) == -kLanes<V>;
  }

  // One instruction, given -fno-math-errno.
  static HK_FN V square_root(V value) {
    V root{};
    HK_UNROLL
    for (int lane = 0; lane < kLanes<V>; ++lane) root[lane] = std::sqrt(value[lane]);
    return root;
  }

  // value = 2^e m with m in [sqrt 1/2, sqrt 2), and ln m = 2 atanh((m - 1) / (m + 1)).
  static HK_FN V logarithm(V value) {
    constexpr int kFraction = kFractionBits<V>;
    const Mask<V> exponent = (Mask<V>(value) - Mask<V>(splat<V>(M_SQRT1_2))) >> kFraction;
    const V m = V(Mask<V>(value) - exponent * (Scalar<Mask<V>>(1) << kFraction));
    const V z = (m - 1) / (m + 1);
    const V atanh = z + z * z * z * odd_reciprocal_series<kIsFloat<V> ? 4 : 10>(z * z);
    const V result = __builtin_convertvector(exponent, V) * S(M_LN2) + 2 * atanh;
    return value == value ? result : value;
  }

  // e^value = 2^n e^r with |r| <= ln(2) / 2. Results that would be subnormal are 0.
  static HK_FN V exponential(V value) {
    constexpr int kFraction = kFractionBits<V>;
    constexpr S kHigh = 0.693145751953125, kLow = 1.42860682030941723212e-6,
                kShifter = 3LL << (kFraction - 1);
    const V shifted = value * S(M_LOG2E) + kShifter, n = shifted - kShifter;
    const V series = exponential_series<kIsFloat<V> ? 6 : 13>((value - n * kHigh) - n * kLow);
    return value > S(kIsFloat<V> ? -80 : -700)
               ? V(Bits<V>(series) + (Bits<V>(shifted) << kFraction))
               : V{};
  }

  static HK_FN V gate(V opener, V value) { return opener <= 0 ? V{} : value; }
};

// Copies `count` values between a storage type and its compute type.
template <class To, class From>
HK_FN void convert(const From* from, To* to, int64_t count) {
  using V = Pack<Compute<From>>;
  int64_t index = 0;
  for (; index + kLanes<V> <= count; index += kLanes<V>) store(to + index, load<V>(from + index));
  for (; index < count; ++index) store(to + index, load<Scalar<V>>(from + index));
}

}  // namespace hk::HK_TARGET
