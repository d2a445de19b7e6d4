// Takes the place of isa.cpp and cuda_status.cpp: the CPU's one "instruction set" is the CUDA code.
#include <stdexcept>

#include "core/common/cuda_status.h"
#include "core/common/device.h"
#include "core/simd/isa.h"
#include "shim.h"

namespace hk {

Target cpu_target() { return Target::cuda; }
std::string instruction_set() { return "shim"; }
std::string supported_instruction_sets() { return instruction_set(); }
void use_instruction_set(std::string) {}

std::string cuda_problem() { return "the CUDA shim runs on CPU tensors only"; }
double cuda_capacity(int) { return shim::gpu.memory_bytes; }
void* current_cuda_stream(int32_t) { throw std::runtime_error(cuda_problem()); }

void check_cuda(int status) {
  if (status != 0) throw std::runtime_error("CUDA shim: invalid launch configuration");
}

}  // namespace hk
