// Where a kernel runs, and what it may ask of torch there: scratch memory and threads.
#pragma once

#include <cstdint>

#include "core/common/dtype.h"

struct AtenTensorOpaque;

namespace hk {

// Each kernel is compiled once per target, into the namespace of that name (HK_TARGET).
enum class Target { baseline, avx2, avx512, cuda };

struct Device {
  Target target;
  int32_t type;  // torch's device type and index
  int32_t index;
  void* stream;
};

Target cpu_target();

// Throws, with the remedy, if this build cannot run CUDA kernels.
void* current_cuda_stream(int32_t device_index);

// Uninitialised memory from torch's allocator, aligned to 64 bytes.
class Allocation {
 public:
  Allocation(const Device& device, int64_t count, DType dtype);
  Allocation(const Device& device, int64_t bytes);
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation();

  template <class T>
  HK_FN T* as() const {
    return static_cast<T*>(data_);
  }

 private:
  AtenTensorOpaque* tensor_;
  void* data_;
};

// How the message of a failed allocation starts. The stable ABI cannot throw torch's own error for
// a GPU, so hoikernels/ops/library.py raises that when it reads these words.
constexpr char kGpuOutOfMemory[] = "CUDA out of memory. ";
inline const char* out_of_memory(const Device& device) {
  return device.target == Target::cuda ? kGpuOutOfMemory : "Out of memory. ";
}

// Throws at once, as MemoryError, if this much is more than the machine can give. Linux would
// grant it, and kill the process later.
void check_fits(const Device& device, double bytes, const char* what, const char* advice);

int thread_count();
void run_in_parallel(int64_t count, int64_t grain, void (*body)(int64_t, int64_t, void*),
                     void* context);

// Calls body(begin, end) on torch's threads. The body must not throw: the message would be lost.
template <class Body>
void parallel_for(int64_t count, int64_t grain, Body body) {
  run_in_parallel(
      count, grain,
      [](int64_t begin, int64_t end, void* context) { (*static_cast<Body*>(context))(begin, end); },
      &body);
}

}  // namespace hk

// Declares `run(device, args)` for each target, and the function that picks among them. They are
// weak because a build has only some targets, and a device never names one that it lacks.
#define HK_DECLARE_FOR(target, Args)                          \
  namespace target {                                          \
  __attribute__((weak)) void run(const Device&, const Args&); \
  }
#define HK_KERNEL(Args)                                          \
  HK_DECLARE_FOR(baseline, Args)                                 \
  HK_DECLARE_FOR(avx2, Args)                                     \
  HK_DECLARE_FOR(avx512, Args)                                   \
  HK_DECLARE_FOR(cuda, Args)                                     \
  inline void dispatch(const Device& device, const Args& args) { \
    switch (device.target) {                                     \
      case Target::baseline:                                     \
        return baseline::run(device, args);                      \
      case Target::avx2:                                         \
        return avx2::run(device, args);                          \
      case Target::avx512:                                       \
        return avx512::run(device, args);                        \
      case Target::cuda:                                         \
        return cuda::run(device, args);                          \
    }                                                            \
  }
