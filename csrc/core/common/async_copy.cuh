// Copies from global to shared memory that take no registers, and run while the thread computes.
// Before sm_80 they are plain loads and stores.
#pragma once

#include <cuda_runtime.h>

#include <type_traits>

namespace hk::cuda {

// Starts to copy 16 bytes. Both addresses must be aligned to that.
__device__ __forceinline__ void copy_async(void* shared, const void* global) {
#if !defined(__CUDACC__)
  shim::copy_async(shared, global, 16);
#elif __CUDA_ARCH__ >= 800
  const auto target = static_cast<unsigned>(__cvta_generic_to_shared(shared));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(target), "l"(global) : "memory");
#else
  *static_cast<uint4*>(shared) = *static_cast<const uint4*>(global);
#endif
}

// The same for 4, 8 or 16 bytes, through L1: for small pieces, and data that others read too.
template <int Bytes>
__device__ __forceinline__ void copy_async_cached(void* shared, const void* global) {
#if !defined(__CUDACC__)
  shim::copy_async(shared, global, Bytes);
#elif __CUDA_ARCH__ >= 800
  const auto target = static_cast<unsigned>(__cvta_generic_to_shared(shared));
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(target), "l"(global), "n"(Bytes)
               : "memory");
#else
  using Piece =
      std::conditional_t<Bytes == 16, uint4, std::conditional_t<Bytes == 8, uint2, unsigned> >;
  *static_cast<Piece*>(shared) = *static_cast<const Piece*>(global);
#endif
}

// Makes a group of the copies that this thread started since its last group.
__device__ __forceinline__ void commit_copies() {
#if !defined(__CUDACC__)
  shim::commit_copies();
#elif __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all of this thread's groups but the last `Pending`. Other threads see the values only
// after a barrier.
template <int Pending>
__device__ __forceinline__ void wait_for_copies() {
#if !defined(__CUDACC__)
  shim::wait_for_copies(Pending);
#elif __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#else
  asm volatile("" ::: "memory");  // the values may be read as another type than they were copied as
#endif
}

}  // namespace hk::cuda
