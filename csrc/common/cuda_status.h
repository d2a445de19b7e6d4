#pragma once

#include <string>

namespace hk {

// Why CUDA kernels cannot run, and the remedy. Empty if they can.
std::string cuda_problem();

// The bytes of memory on a GPU.
double cuda_capacity(int device_index);

// Throws, with the remedy where one is known, unless `status` is cudaSuccess.
void check_cuda(int status);

}  // namespace hk
