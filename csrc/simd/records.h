// Moves records of K values (poses, feature rows) between memory and lanes: record l in lane l,
// one pack per field. Each 16-byte part of a pack is loaded straight from its record, so only
// shuffles within 16 bytes remain, which are cheap on every CPU.
#pragma once

#include "simd/pack.h"

namespace hk::HK_TARGET {

template <class V>
constexpr int kPartLanes = 16 / sizeof(Scalar<V>);

// In each 16-byte part, alternates the lanes of the low (or high) halves of a and b.
template <bool High, class V, size_t... Lane>
HK_FN V interleave(V a, V b, std::index_sequence<Lane...>) {
  constexpr size_t kPart = kPartLanes<V>;
#define HK_SOURCE \
  (Lane / kPart * kPart + Lane % kPart / 2 + High * kPart / 2 + Lane % 2 * kLanes<V>)
#ifdef __clang__
  return __builtin_shufflevector(a, b, HK_SOURCE...);
#else
  return __builtin_shuffle(a, b, Mask<V>{HK_SOURCE...});
#endif
#undef HK_SOURCE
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
HK_FN V load_parts(const Scalar<V>* data, int stride) {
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

// Records shorter than 16 bytes are read, and written, a little past the last one.
constexpr int kRecordOverrun = 4;

template <int K, class V>
HK_FN void load_records(const Scalar<V>* data, V* fields) {
  constexpr int kPart = kPartLanes<V>;
  HK_UNROLL
  for (int start = 0; start < K; start += kPart) {
    const int first = clamp(start, 0, K - kPart);  // the last part overlaps the one before
    V rows[kPart];
    HK_UNROLL
    for (int row = 0; row < kPart; ++row)
      rows[row] = load_parts<V>(data + row * K + first, kPart * K);
    transpose_parts(rows);
    HK_UNROLL
    for (int row = 0; row < kPart; ++row) {
      if (row < K) fields[first + row] = rows[row];
    }
  }
}

template <int K, class V>
HK_FN void store_records(Scalar<V>* data, const V* fields) {
  constexpr int kPart = kPartLanes<V>;
  HK_UNROLL
  for (int start = 0; start < K; start += kPart) {
    const int first = clamp(start, 0, K - kPart);
    V rows[kPart];
    HK_UNROLL
    for (int row = 0; row < kPart; ++row) rows[row] = fields[lesser(first + row, K - 1)];
    transpose_parts(rows);
    HK_UNROLL
    for (int record = 0; record < kLanes<V>; ++record) {
      store_part(data + record * K + first, rows[record % kPart], record / kPart);
    }
  }
}

// An array of records, handed out in batches of the compute type S. Whole batches are used in
// place; half-precision ones, and the last of a thread's range, go through a padded buffer.
template <class S, int K>
class RecordBatches {
 public:
  static constexpr int kBatch = 64;

  RecordBatches(const void* data, DType dtype, int64_t end)
      : data_(const_cast<void*>(data)), dtype_(dtype), end_(end) {}

  const S* read(int64_t first) {
    if (in_place(first)) return static_cast<S*>(data_) + first * K;
    const int64_t count = values_from(first);
    with_typed(first, [&](auto* source) { convert(source, buffer_, count); });
    memset(buffer_ + count, 0, sizeof(buffer_) - count * sizeof(S));
    return buffer_;
  }

  S* start_writing(int64_t first) {
    return in_place(first) ? static_cast<S*>(data_) + first * K : buffer_;
  }

  void finish_writing(int64_t first) {
    if (in_place(first)) return;
    with_typed(first, [&](auto* target) { convert(buffer_, target, values_from(first)); });
  }

 private:
  bool in_place(int64_t first) const {
    return dtype_ == compute_dtype(dtype_) && first + kBatch < end_;
  }
  int64_t values_from(int64_t first) const { return lesser<int64_t>(kBatch, end_ - first) * K; }

  template <class Body>
  void with_typed(int64_t first, const Body& body) {
    with_storage_type(dtype_, [&](auto stored) {
      using T = decltype(stored);
      if constexpr (std::is_same_v<Compute<T>, S>) body(static_cast<T*>(data_) + first * K);
    });
  }

  void* data_;
  DType dtype_;
  int64_t end_;
  alignas(64) S buffer_[kBatch * K + kRecordOverrun];
};

}  // namespace hk::HK_TARGET
