// The one way that kernels are launched. Grids are one-dimensional, so they reach 2^31 - 1 blocks.
#pragma once

#include <cuda_runtime.h>

#include <climits>
#include <stdexcept>

#include "core/common/cuda_status.h"
#include "core/common/device.h"

namespace hk::cuda {

struct Grid {
  int64_t blocks;
  int threads;
  int shared_bytes = 0;
};

constexpr Grid grid_covering(int64_t total_threads, int threads = 256) {
  return {ceil_div(total_threads, threads), threads};
}

inline int attribute_of(const Device& device, cudaDeviceAttr attribute) {
  int value;
  check_cuda(cudaDeviceGetAttribute(&value, attribute, device.index));
  return value;
}

inline int multiprocessors(const Device& device) {
  return attribute_of(device, cudaDevAttrMultiProcessorCount);
}

// What one block may ask for: 64 KB or more.
inline int most_shared_bytes(const Device& device) {
  return attribute_of(device, cudaDevAttrMaxSharedMemoryPerBlockOptin);
}

// Always raises the limit to the most, so that no thread lowers it under another's launch.
template <class Kernel>
void allow_shared_memory(const Device& device, Kernel kernel, int bytes) {
  if (bytes <= 48 * 1024) return;
  check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  most_shared_bytes(device)));
}

template <class... Parameters, class... Arguments>
void launch(const Device& device, void (*kernel)(Parameters...), Grid grid,
            const Arguments&... arguments) {
  if (grid.blocks == 0) return;
  if (grid.blocks > INT_MAX) throw std::runtime_error("input too large for one CUDA launch");
  allow_shared_memory(device, kernel, grid.shared_bytes);
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks));
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = static_cast<cudaStream_t>(device.stream);
  check_cuda(cudaLaunchKernelEx(&config, kernel, arguments...));
}

// How many blocks of this kernel the whole device holds at once.
template <class Kernel>
int resident_blocks(const Device& device, Kernel kernel, int threads, int shared_bytes = 0) {
  allow_shared_memory(device, kernel, shared_bytes);
  int each;
  check_cuda(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, threads, shared_bytes));
  return multiprocessors(device) * each;
}

inline void fill_with_zeros(const Device& device, void* data, int64_t bytes) {
  check_cuda(cudaMemsetAsync(data, 0, bytes, static_cast<cudaStream_t>(device.stream)));
}

// Readies a counter from which resident blocks draw their tasks.
inline unsigned long long* zeroed_counter(const Device& device, const Allocation& counter) {
  fill_with_zeros(device, counter.as<void>(), sizeof(unsigned long long));
  return counter.as<unsigned long long>();
}

__device__ __forceinline__ int64_t global_thread() {
  return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

extern __shared__ __align__(16) unsigned char shared_memory[];

}  // namespace hk::cuda
