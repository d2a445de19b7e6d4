// Every warp-level instruction that the kernels use. All 32 lanes must make each call.
#pragma once

#include <cuda_runtime.h>

#include "common/macros.h"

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

template <class T>
__device__ __forceinline__ T group_max(T value, int width = kWarp) {
  for (int step = width / 2; step > 0; step /= 2) {
    value = greater(value, __shfl_xor_sync(kWholeWarp, value, step));
  }
  return value;
}

}  // namespace hk::cuda
