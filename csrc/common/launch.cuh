// The one way that kernels are launched. Grids are one-dimensional, so they reach 2^31 - 1 blocks.
#pragma once

#include <cuda_runtime.h>

#include <climits>
#include <stdexcept>

#include "common/cuda_status.h"
#include "common/device.h"

namespace hk::cuda {

struct Grid {
  int64_t blocks;
  int threads;
  int shared_bytes = 0;
};

constexpr Grid grid_covering(int64_t total_threads, int threads = 256) {
  return {ceil_div(total_threads, threads), threads};
}

template <class... Parameters, class... Arguments>
void launch(const Device& device, void (*kernel)(Parameters...), Grid grid,
            const Arguments&... arguments) {
  if (grid.blocks == 0) return;
  if (grid.blocks > INT_MAX) throw std::runtime_error("input too large for one CUDA launch");
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks));
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = static_cast<cudaStream_t>(device.stream);
  check_cuda(cudaLaunchKernelEx(&config, kernel, arguments...));
}

// How many blocks of this kernel the whole device holds at once.
template <class Kernel>
int resident_blocks(const Device& device, Kernel kernel, int threads) {
  int multiprocessors, each;
  check_cuda(
      cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device.index));
  check_cuda(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, threads, 0));
  return multiprocessors * each;
}

// Readies a counter from which resident blocks draw their tasks.
inline unsigned long long* zeroed_counter(const Device& device, const Allocation& counter) {
  check_cuda(cudaMemsetAsync(counter.as<void>(), 0, sizeof(unsigned long long),
                             static_cast<cudaStream_t>(device.stream)));
  return counter.as<unsigned long long>();
}

__device__ __forceinline__ int64_t global_thread() {
  return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

extern __shared__ __align__(16) unsigned char shared_memory[];

}  // namespace hk::cuda
