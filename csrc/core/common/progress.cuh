// A counter by which one block tells another, in the same launch, how far it has come. Blocks start
// in no fixed order, so each must draw its task from a counter and wait only for earlier tasks.
#pragma once

#include <cuda_runtime.h>

namespace hk::cuda {

// Releases what this thread wrote, and what others wrote before a barrier with it.
__device__ __forceinline__ void publish(int* progress, int value) {
#ifdef __CUDACC__
  asm volatile("st.release.gpu.s32 [%0], %1;" ::"l"(progress), "r"(value) : "memory");
#else
  shim::publish(progress, value);
#endif
}

// Returns once at least `value` is published.
__device__ __forceinline__ void wait_for(const int* progress, int value) {
#ifdef __CUDACC__
  for (;; __nanosleep(64)) {
    int seen;
    asm volatile("ld.acquire.gpu.s32 %0, [%1];" : "=r"(seen) : "l"(progress) : "memory");
    if (seen >= value) return;
  }
#else
  shim::wait_for(progress, value);
#endif
}

}  // namespace hk::cuda
