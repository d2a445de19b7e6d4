// Operations across lanes. A CUDA thread has one lane, and needs only the first of them.
#pragma once

#include "core/simd/lanes.h"

#ifdef HK_PACK_BYTES
#include "core/simd/pack.h"
#endif

namespace hk::HK_TARGET {

// A bit for each lane in which a <= b.
template <class V>
HK_FN unsigned lanes_at_most(V a, V b) {
#if !defined(HK_PACK_BYTES)
  return a <= b;
#elif defined(__AVX512F__)
  if constexpr (kIsFloat<V>) return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
  if constexpr (!kIsFloat<V>) return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ);
#elif defined(__AVX2__)
  if constexpr (kIsFloat<V>) return _mm256_movemask_ps(V(a <= b));
  if constexpr (!kIsFloat<V>) return _mm256_movemask_pd(V(a <= b));
#else
  unsigned bits = 0;
  for (int lane = 0; lane < kLanes<V>; ++lane) bits |= unsigned{a[lane] <= b[lane]} << lane;
  return bits;
#endif
}

#ifdef HK_PACK_BYTES
// a[First], b[First], a[First + 1], b[First + 1], ...
template <int First, class V, size_t... Lane>
HK_FN V zipped(V a, V b, std::index_sequence<Lane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, (First + Lane / 2 + Lane % 2 * kLanes<V>)...);
#else
  return __builtin_shuffle(a, b, Mask<V>{(First + Lane / 2 + Lane % 2 * kLanes<V>)...});
#endif
}

// packs[i][lane] = rows[lane][i], for i below `count`.
template <class V>
void interleave(const Scalar<V>* const* rows, int64_t count, V* packs) {
  constexpr int kCount = kLanes<V>;
  constexpr std::make_index_sequence<kCount> kEach;
  for (int64_t i = 0; count < kCount && i < count; ++i) {
    packs[i] = from_lanes<V>([&](int lane) { return rows[lane][i]; });
  }
  for (int64_t next = 0; count >= kCount && next < count; next += kCount) {
    const int64_t first = lesser(next, count - kCount);
    V square[kCount], mixed[kCount];
    HK_UNROLL
    for (int i = 0; i < kCount; ++i) square[i] = load<V>(rows[i] + first);
    HK_UNROLL
    for (int round = 1; round < kCount; round *= 2) {
      HK_UNROLL
      for (int i = 0; i < kCount / 2; ++i) {
        mixed[2 * i] = zipped<0>(square[i], square[i + kCount / 2], kEach);
        mixed[2 * i + 1] = zipped<kCount / 2>(square[i], square[i + kCount / 2], kEach);
      }
      HK_UNROLL
      for (int i = 0; i < kCount; ++i) square[i] = mixed[i];
    }
    HK_UNROLL
    for (int i = 0; i < kCount; ++i) packs[first + i] = square[i];
  }
}
#endif

}  // namespace hk::HK_TARGET
