// Moves records of K values (poses, feature rows) between memory and lanes: record l in lane l,
// one pack per field. Each 16-byte part of a pack is loaded straight from its record, so only
// shuffles within 16 bytes remain, which are cheap on every CPU.
#pragma once

#include "core/simd/pack.h"

namespace hk::HK_TARGET {

template <class V>
constexpr int kPartLanes = kLanes<Part<Scalar<V>>>;

// The values of a and b, laid end to end, at these places.
template <size_t... Source, class V>
HK_FN V shuffled(V a, V b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Source...);
#else
  return __builtin_shuffle(a, b, Mask<V>{Source...});
#endif
}

// In each 16-byte part, alternates the lanes of the low (or high) halves of a and b.
template <bool High, class V, size_t... Lane>
HK_FN V interleave(V a, V b, std::index_sequence<Lane...>) {
  constexpr size_t kPart = kPartLanes<V>;
  return shuffled<(Lane / kPart * kPart + Lane % kPart / 2 + High * kPart / 2 +
                   Lane % 2 * kLanes<V>)...>(a, b);
}

template <class V>
HK_FN void transpose_parts(V (&rows)[kPartLanes<V>]) {
  constexpr int kPart = kPartLanes<V>;
  constexpr auto kEveryLane = std::make_index_sequence<kLanes<V>>{};
  HK_UNROLL
  for (int round = 1; round < kPart; round *= 2) {
    V mixed[kPart];
    HK_UNROLL
    for (int row = 0; row < kPart / 2; ++row) {
      mixed[2 * row] = interleave<false>(rows[row], rows[row + kPart / 2], kEveryLane);
      mixed[2 * row + 1] = interleave<true>(rows[row], rows[row + kPart / 2], kEveryLane);
    }
    HK_UNROLL
    for (int row = 0; row < kPart; ++row) rows[row] = mixed[row];
  }
}

template <class V>
HK_FN V load_parts(const Scalar<V>* data, int64_t stride) {
#ifdef __AVX2__
  [[maybe_unused]] const auto part = [&](int index) {
    return load_bytes<__m128>(data + index * stride);
  };
  if constexpr (sizeof(V) == 32) return V(_mm256_set_m128(part(1), part(0)));
#endif
#ifdef __AVX512F__
  if constexpr (sizeof(V) == 64) {
    const __m512 low = _mm512_castps256_ps512(_mm256_set_m128(part(1), part(0)));
    return V(_mm512_insertf32x8(low, _mm256_set_m128(part(3), part(2)), 1));
  }
#endif
  V value;
  for (size_t index = 0; index < sizeof(V) / 16; ++index) {
    memcpy(reinterpret_cast<char*>(&value) + 16 * index, data + index * stride, 16);
  }
  return value;
}

template <class V>
HK_FN void store_part(Scalar<V>* data, V value, int part) {
#ifdef __AVX512F__
  if constexpr (sizeof(V) == 64) {
    const __m256 half = part < 2 ? _mm512_extractf32x8_ps(__m512(value), 0)
                                 : _mm512_extractf32x8_ps(__m512(value), 1);
    return store_part(reinterpret_cast<float*>(data), Vector<float, 8>(half), part % 2);
  }
#endif
#ifdef __AVX2__
  if constexpr (sizeof(V) == 32) {
    const __m128 piece =
        part ? _mm256_extractf128_ps(__m256(value), 1) : _mm256_castps256_ps128(__m256(value));
    return _mm_storeu_ps(reinterpret_cast<float*>(data), piece);
  }
#endif
  memcpy(data, reinterpret_cast<const char*>(&value) + 16 * part, 16);
}

// Records lie `pitch` values apart; single values must be adjacent. Records shorter than 16 bytes
// are read, and written, a little past the last one.
template <int K, class V>
HK_FN void load_records(const Scalar<V>* data, int64_t pitch, V* fields) {
  constexpr int kPart = kPartLanes<V>;
  if constexpr (K == 1) return void(fields[0] = load<V>(data));
  HK_UNROLL
  for (int start = 0; start < K; start += kPart) {
    const int first = clamp(start, 0, K - kPart);  // the last part overlaps the one before
    V rows[kPart];
    HK_UNROLL
    for (int row = 0; row < kPart; ++row)
      rows[row] = load_parts<V>(data + row * pitch + first, kPart * pitch);
    transpose_parts(rows);
    HK_UNROLL
    for (int row = 0; row < kPart; ++row) {
      if (row < K) fields[first + row] = rows[row];
    }
  }
}

template <int K, class V>
HK_FN void store_records(Scalar<V>* data, int64_t pitch, const V* fields) {
  constexpr int kPart = kPartLanes<V>;
  if constexpr (K == 1) return store(data, fields[0]);
  HK_UNROLL
  for (int start = 0; start < K; start += kPart) {
    const int first = clamp(start, 0, K - kPart);
    V rows[kPart];
    HK_UNROLL
    for (int row = 0; row < kPart; ++row) rows[row] = fields[lesser(first + row, K - 1)];
    transpose_parts(rows);
    HK_UNROLL
    for (int record = 0; record < kLanes<V>; ++record) {
      store_part(data + record * pitch + first, rows[record % kPart], record / kPart);
    }
  }
}

}  // namespace hk::HK_TARGET
