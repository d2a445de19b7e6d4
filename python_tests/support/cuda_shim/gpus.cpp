// The limits of the GPU that the shim plays, and the record of launches. In a dry run no kernel
// runs, so the host code can be given input of any size.
#include <algorithm>
#include <map>

#include "core/common/macros.h"
#include "shim.h"

namespace shim {
namespace {

constexpr size_t kDefaultSharedBytes = 48 * 1024;
constexpr int kRegisterFile = 64 * 1024, kSchedulers = 4;

using Recorder = void (*)(const void* kernel, int64_t blocks, int threads, size_t shared_bytes);
Recorder recorder;
bool dry;
std::map<const void*, size_t> shared_limits;
std::map<const void*, int> registers;

size_t shared_limit(const void* kernel) {
  return shared_limits.count(kernel) ? shared_limits[kernel] : kDefaultSharedBytes;
}

// A very small device, so that small inputs already make resident blocks loop.
constexpr Gpu kTiny{2, 1024, 1, 64 * 1024, 64 * 1024, 64 * 1024, 1e10};

}  // namespace

Gpu gpu = kTiny;

bool record(const void* kernel, int64_t blocks, int threads, size_t shared_bytes) {
  if (recorder) recorder(kernel, blocks, threads, shared_bytes);
  return !dry;
}

cudaError_t allow_shared_bytes(const void* kernel, int bytes) {
  if (bytes > gpu.block_shared_bytes) return cudaErrorInvalidConfiguration;
  shared_limits[kernel] = bytes;
  return cudaSuccess;
}

int blocks_that_fit(const void* kernel, int threads, size_t shared_bytes) {
  if (shared_bytes > shared_limit(kernel)) return 0;
  const int reserved = gpu.shared_bytes - gpu.block_shared_bytes;
  const int warp_registers = hk::round_up(std::max(registers[kernel], 1), 8) * kWarp;
  const int warps = kRegisterFile / kSchedulers / warp_registers * kSchedulers;
  return std::min<int64_t>({gpu.blocks, std::min<int>(gpu.threads, warps * kWarp) / threads,
                            gpu.shared_bytes / std::max<int64_t>(shared_bytes + reserved, 1)});
}

cudaError_t launch(const void* kernel, const cudaLaunchConfig_t& config,
                   const std::function<void()>& thread) {
  const unsigned blocks = config.gridDim.x, threads = config.blockDim.x;
  if (blocks == 0 || threads == 0 || threads % kWarp != 0 || threads > kMaxThreads ||
      blocks_that_fit(kernel, threads, config.dynamicSmemBytes) == 0)
    return cudaErrorInvalidConfiguration;
  if (record(kernel, blocks, threads, config.dynamicSmemBytes)) run_grid(config, thread);
  return cudaSuccess;
}

// Null for the tiny one.
SHIM_CONTROL void shim_use_gpu(const Gpu* chosen) {
  gpu = chosen ? *chosen : kTiny;
  shared_limits.clear();
  registers.clear();
}

SHIM_CONTROL void shim_set_registers(const void* kernel, int count) { registers[kernel] = count; }

SHIM_CONTROL void shim_record(Recorder given, bool only) { recorder = given, dry = only; }

}  // namespace shim

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  const int values[] = {shim::gpu.multiprocessors, shim::gpu.block_shared_bytes,
                        shim::gpu.cache_bytes};
  *value = values[attribute];
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t) {
  if (!shim::dry) memset(data, value, bytes);
  return cudaSuccess;
}
