// Takes the place of the CUDA runtime, so that .cu files compile and run on the host. It checks
// indexing and logic. It says nothing about speed, and little about races.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>

#define __global__
#define __device__
#define __shared__
#define __grid_constant__
#define __noinline__ __attribute__((noinline))
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

struct dim3 {
  unsigned x;
  dim3(unsigned x = 1) : x(x) {}
};
inline dim3 threadIdx, blockIdx, blockDim;

using cudaStream_t = void*;
enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration };
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount };
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

namespace shim {

cudaError_t run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread);
void wait_for_block();
// Offers a value to the warp, and returns the one that `lane` offered.
uint64_t exchange(uint64_t value, int lane);

void multiply_tiles(float (&sums)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]);

template <class T>
T shuffle(T value, int lane) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof(T));
  bits = exchange(bits, lane);
  memcpy(&value, &bits, sizeof(T));
  return value;
}

inline int lane() { return threadIdx.x % 32; }

}  // namespace shim

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  return shim::run_grid(*config, [&] { kernel(arguments...); });
}

// A very small device, so that small inputs already make resident warps loop.
inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int) {
  *value = 2;
  return cudaSuccess;
}

template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel, int, size_t) {
  *blocks = 1;
  return cudaSuccess;
}

inline cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t) {
  memset(data, value, bytes);
  return cudaSuccess;
}

inline void __syncthreads() { shim::wait_for_block(); }
inline void __syncwarp() { shim::exchange(0, 0); }

template <class T>
T __shfl_sync(unsigned, T value, int lane) {
  return shim::shuffle(value, lane % 32);
}

template <class T>
T __shfl_up_sync(unsigned, T value, int step) {
  return shim::shuffle(value, shim::lane() < step ? shim::lane() : shim::lane() - step);
}

template <class T>
T __shfl_xor_sync(unsigned, T value, int bits) {
  return shim::shuffle(value, shim::lane() ^ bits);
}

inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }

template <class T>
T __ldg(const T* data) {
  return *data;
}

inline unsigned long long atomicAdd(unsigned long long* counter, unsigned long long step) {
  return (*counter += step) - step;
}
