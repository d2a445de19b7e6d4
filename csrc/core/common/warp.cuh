// Every warp-level instruction that the kernels use. All 32 lanes must make each call.
#pragma once

#include <cuda_runtime.h>

#include "core/common/macros.h"

namespace hk::cuda {

constexpr int kWarp = 32;
constexpr unsigned kWholeWarp = 0xffffffff;

__device__ __forceinline__ int lane_index() { return threadIdx.x % kWarp; }

// Also orders the lanes' memory accesses.
__device__ __forceinline__ void sync_warp() { __syncwarp(); }

template <class T>
__device__ __forceinline__ T from_previous_lane(T value) {
  return __shfl_up_sync(kWholeWarp, value, 1);
}

template <class T>
__device__ __forceinline__ T from_next_lane(T value) {
  return __shfl_down_sync(kWholeWarp, value, 1);
}

// A bit for each lane in which this holds.
__device__ __forceinline__ unsigned lanes_where(bool holds) {
  return __ballot_sync(kWholeWarp, holds);
}

template <class T>
__device__ __forceinline__ T from_first_lane(T value) {
  return __shfl_sync(kWholeWarp, value, 0);
}

// Over aligned groups of `width` lanes, a power of two. Every lane gets its group's result.
template <class T>
__device__ __forceinline__ T group_sum(T value, int width = kWarp) {
  for (int step = width / 2; step > 0; step /= 2) value += __shfl_xor_sync(kWholeWarp, value, step);
  return value;
}

// Over the lanes that are a multiple of `stride` apart, a power of two.
template <class T>
__device__ __forceinline__ T strided_sum(T value, int stride) {
  for (int step = stride; step < kWarp; step *= 2)
    value += __shfl_xor_sync(kWholeWarp, value, step);
  return value;
}

// strided_sum(values[k], kWarp / Count) for every k, in Count - 1 shuffles. A lane gets only the
// sum whose k is its place among the lanes that were added.
template <class T, int Count>
__device__ __forceinline__ T scattered_sums(const T (&values)[Count]) {
  if constexpr (Count == 1) {
    return values[0];
  } else {
    constexpr int kStride = kWarp / Count;
    const bool odd = lane_index() & kStride;
    T kept[Count / 2];
    HK_UNROLL
    for (int k = 0; k < Count / 2; ++k) {
      const T first = values[2 * k], second = values[2 * k + 1];
      kept[k] = (odd ? second : first) + __shfl_xor_sync(kWholeWarp, odd ? first : second, kStride);
    }
    return scattered_sums(kept);
  }
}

template <class T>
__device__ __forceinline__ T group_max(T value, int width = kWarp) {
  for (int step = width / 2; step > 0; step /= 2) {
    value = greater(value, __shfl_xor_sync(kWholeWarp, value, step));
  }
  return value;
}

// Adds the two float16 values in each word.
__device__ __forceinline__ uint32_t add_halves(uint32_t a, uint32_t b) {
#ifdef __CUDACC__
  asm("add.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
#else
  return shim::add_halves(a, b);
#endif
}

// sums[16, 8] += a[16, 16] b[16, 8] on the tensor cores, with two float16 values in a word. Lane
// 4 g + t holds rows g and g + 8 of `a` (words 0, 2 and 1, 3) and column g of `b`, at four depths
// that are the same in both. Its sums are rows g (0, 1) and g + 8 (2, 3) at columns 2 t and 2 t
// + 1.
__device__ __forceinline__ void multiply_tiles(float (&sums)[4], const uint32_t (&a)[4],
                                               const uint32_t (&b)[2]) {
#if !defined(__CUDACC__)
  shim::multiply_tiles(sums, a, b);
#elif __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
  HK_UNROLL
  for (int half = 0; half < 2; ++half) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
        "{%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(b[half]));
  }
#endif
}

}  // namespace hk::cuda
