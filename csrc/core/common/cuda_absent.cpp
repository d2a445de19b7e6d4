// Stands in for cuda_status.cpp in a build without nvcc.
#include <stdexcept>

#include "core/common/cuda_status.h"
#include "core/common/device.h"

namespace hk {

std::string cuda_problem() {
  return "this build of hoikernels is CPU-only, because nvcc was not found when it was installed. "
         "Move the tensors to the CPU, or put the CUDA toolkit's nvcc on PATH and reinstall from "
         "the source folder with `pip install --force-reinstall --no-deps .`";
}

double cuda_capacity(int) { return 0; }

void* current_cuda_stream(int32_t) { throw std::runtime_error(cuda_problem()); }

}  // namespace hk
