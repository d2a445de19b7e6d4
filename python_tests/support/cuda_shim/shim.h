// What the shim's own files share. Kernels see only cuda_runtime.h.
#pragma once

#include <string>

#include "cuda_runtime.h"

// For controls.py.
#define SHIM_CONTROL extern "C" __attribute__((visibility("default")))

namespace shim {
constexpr unsigned kMaxThreads = 1024, kWarp = 32;
constexpr size_t kMostSharedBytes = 227 * 1024, kStackBytes = 128 * 1024;
}  // namespace shim

namespace hk::cuda {
extern unsigned char shared_memory[shim::kMostSharedBytes];
}

namespace shim {

struct Gpu {
  int multiprocessors;
  int threads, blocks, shared_bytes;  // that one multiprocessor holds
  int block_shared_bytes, cache_bytes;
  double memory_bytes;
};

// gpus.cpp
extern Gpu gpu;
// Notes a launch if a test is recording. Returns whether it should also run.
bool record(const void* kernel, int64_t blocks, int threads, size_t shared_bytes);

// fibers.cpp
extern char stacks[kMaxThreads][kStackBytes];
// Throws, with the fault, if a thread makes one.
void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread);
// Ends the running grid. The fault is described later, as a fiber's stack is too small for that.
using Fault = std::function<std::string()>;
[[noreturn]] void fail(const Fault& fault);

// memory.cpp: events that decide which accesses are ordered.
void begin_grid();
void begin_block();
void end_thread();
void end_grid();
void pass_block_barrier();
void pass_warp_barrier();

// tensor_cores.cpp: sum + a . b, for float16 values held as float32.
float tensor_core_dot(float sum, const float* a, const float* b, int64_t depth);

}  // namespace shim
