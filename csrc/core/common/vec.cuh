// What one CUDA thread moves in one access: up to 16 bytes of consecutive values.
#pragma once

#include <cuda_runtime.h>

#include "core/simd/lanes.h"

namespace hk::cuda {

template <class T, int N>
struct alignas(sizeof(T) * N) Chunk {
  T values[N];
};

template <class T>
constexpr int kChunkValues = 16 / sizeof(T);

// What a chunk moves as, since nvcc may split a struct's load or store into narrow ones.
template <class T, int N>
using ChunkBits = std::conditional_t<
    sizeof(T) * N == 16, unsigned __int128,
    std::conditional_t<sizeof(T) * N == 8, uint64_t,
                       std::conditional_t<sizeof(T) * N == 4, uint32_t, Chunk<T, N>>>>;

// N values in one access, not yet widened.
template <int N, class T>
HK_FN Chunk<T, N> load_chunk(const T* data) {
  return same_bits<Chunk<T, N>>(*reinterpret_cast<const ChunkBits<T, N>*>(data));
}

template <class T, int N>
HK_FN void store_chunk(T* data, const Chunk<T, N>& chunk) {
  *reinterpret_cast<ChunkBits<T, N>*>(data) = same_bits<ChunkBits<T, N>>(chunk);
}

HK_FN bool is_chunk_aligned(const void* data) {
  return reinterpret_cast<uintptr_t>(data) % 16 == 0;
}

// A chunk, widened to its compute type.
template <class S, int N>
struct Vec {
  S values[N];

  HK_FN S operator[](int lane) const { return values[lane]; }

  template <class Body>
  static HK_FN Vec each(const Body& body) {
    Vec result;
    HK_UNROLL
    for (int lane = 0; lane < N; ++lane) result.values[lane] = body(lane);
    return result;
  }
  HK_FN Vec operator+(const Vec& other) const {
    return each([&](int lane) { return values[lane] + other[lane]; });
  }
  HK_FN Vec operator*(const Vec& other) const {
    return each([&](int lane) { return values[lane] * other[lane]; });
  }
  HK_FN Vec operator*(S factor) const {
    return each([&](int lane) { return values[lane] * factor; });
  }
};

template <class S, int N>
struct LaneOps<Vec<S, N>> {
  using V = Vec<S, N>;

  template <class T>
  static HK_FN V load(const T* data) {
    const auto chunk = *reinterpret_cast<const Chunk<T, N>*>(data);
    return V::each([&](int lane) { return static_cast<S>(chunk.values[lane]); });
  }
  template <class T>
  static HK_FN void store(T* data, V value) {
    Chunk<T, N> chunk;
    HK_UNROLL
    for (int lane = 0; lane < N; ++lane) chunk.values[lane] = static_cast<T>(value[lane]);
    store_chunk(data, chunk);
  }
  static HK_FN S sum(V value) {
    S total = value[0];
    HK_UNROLL
    for (int lane = 1; lane < N; ++lane) total += value[lane];
    return total;
  }
  static HK_FN V gate(V opener, V value) {
    return V::each([&](int lane) { return LaneOps<S>::gate(opener[lane], value[lane]); });
  }
};

}  // namespace hk::cuda
