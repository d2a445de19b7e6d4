#pragma once

#include <string>

namespace hk {

// Why CUDA kernels cannot run, and the remedy. Empty if they can.
std::string cuda_problem();

// The bytes of memory on a GPU.
double cuda_capacity(int device_index);

// A function of torch's CUDA library, or of one that it loads. Looking it up at first use lets one
// binary load under CPU and CUDA builds of torch alike.
void* torch_cuda_function(const std::string& name);

// Throws, with the remedy where one is known, unless `status` is cudaSuccess.
void check_cuda(int status);

}  // namespace hk
