#include "core/simd/isa.h"

#include <atomic>

#include "core/common/tensor.h"

namespace hk {
namespace {

// In the order of Target. The baseline is SSE2 on x86-64 and NEON on Arm.
constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};

int best_supported() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  return avx512 ? 2 : 1;
#else
  return 0;
#endif
}

std::atomic<int> chosen{best_supported()};

}  // namespace

Target cpu_target() { return static_cast<Target>(chosen.load(std::memory_order_relaxed)); }

std::string instruction_set() { return kNames[chosen]; }

std::string supported_instruction_sets() {
  std::string names = kNames[0];
  for (int level = 1; level <= best_supported(); ++level) names += message(" ", kNames[level]);
  return names;
}

void use_instruction_set(std::string name) {
  int level = best_supported();
  while (level >= 0 && name != kNames[level]) --level;
  HK_CHECK(level >= 0, "HOIKERNELS_ISA: expected an instruction set that this CPU supports (",
           supported_instruction_sets(), "), got '", name, "'");
  chosen = level;
}

}  // namespace hk
