// Takes the place of the CUDA runtime, so that .cu files compile and run on the host. It checks
// indexing, logic, races and rounding. It says nothing about speed.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>

#define __global__ __attribute__((abi_tag("kernel")))  // lets controls.py list the kernels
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

namespace shim {
inline struct Builtins {
  dim3 thread, block, block_size, grid_size;
} builtins;
}  // namespace shim
static constexpr const dim3 &threadIdx = shim::builtins.thread, &blockIdx = shim::builtins.block,
                            &blockDim = shim::builtins.block_size,
                            &gridDim = shim::builtins.grid_size;

using cudaStream_t = void*;
enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration };
enum cudaDeviceAttr {
  cudaDevAttrMultiProcessorCount,
  cudaDevAttrMaxSharedMemoryPerBlockOptin,
  cudaDevAttrL2CacheSize
};
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

namespace shim {

// gpus.cpp
cudaError_t launch(const void* kernel, const cudaLaunchConfig_t& config,
                   const std::function<void()>& thread);
cudaError_t allow_shared_bytes(const void* kernel, int bytes);
int blocks_that_fit(const void* kernel, int threads, size_t shared_bytes);

// fibers.cpp
void wait_for_block();
void wait_for_warp();
// Offers a value to the warp, and returns what each lane offered. It orders no memory access.
const uint64_t* exchange(uint64_t value);
void multiply_tiles(float (&sums)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]);

// tensor_cores.cpp
uint32_t add_halves(uint32_t a, uint32_t b);

// memory.cpp
void copy_async(void* target, const void* source, int bytes);
void commit_copies();
void wait_for_copies(int pending);
void publish(int* progress, int value);
void wait_for(const int* progress, int value);

template <class T>
T shuffle(T value, int lane) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof(T));
  bits = exchange(bits)[lane];
  memcpy(&value, &bits, sizeof(T));
  return value;
}

inline int lane() { return threadIdx.x % 32; }

}  // namespace shim

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  return shim::launch(reinterpret_cast<const void*>(kernel), *config,
                      [&] { kernel(arguments...); });
}

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute, int bytes) {
  return shim::allow_shared_bytes(reinterpret_cast<const void*>(kernel), bytes);
}

template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel* kernel, int threads,
                                                          size_t shared_bytes) {
  *blocks = shim::blocks_that_fit(reinterpret_cast<const void*>(kernel), threads, shared_bytes);
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);
cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t stream);

unsigned __ballot_sync(unsigned, bool vote);

inline void __syncthreads() { shim::wait_for_block(); }
inline void __syncwarp() { shim::wait_for_warp(); }

template <class T>
T __shfl_sync(unsigned, T value, int lane) {
  return shim::shuffle(value, lane % 32);
}

template <class T>
T __shfl_up_sync(unsigned, T value, int step) {
  return shim::shuffle(value, shim::lane() < step ? shim::lane() : shim::lane() - step);
}

template <class T>
T __shfl_down_sync(unsigned, T value, int step) {
  return shim::shuffle(value, shim::lane() + step < 32 ? shim::lane() + step : shim::lane());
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

// Out of line, and so out of the race detector's sight.
unsigned long long atomicAdd(unsigned long long* counter, unsigned long long step);
int atomicOr(int* word, int bits);
