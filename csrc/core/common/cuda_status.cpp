#include "core/common/cuda_status.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "core/common/tensor.h"

namespace hk {
namespace {

std::string version_text(int version) { return message(version / 1000, ".", version % 1000 / 10); }

std::string explain(cudaError_t status) {
  if (status == cudaErrorInsufficientDriver || status == cudaErrorUnsupportedPtxVersion) {
    int driver = 0;
    cudaDriverGetVersion(&driver);
    const std::string built = "hoikernels was built with CUDA " + version_text(CUDART_VERSION);
    if (driver == 0) return built + ", but no NVIDIA driver was found. Install one to use a GPU.";
    return message(built, ", but the NVIDIA driver supports only CUDA ", version_text(driver),
                   ". Update the driver, or reinstall hoikernels with an nvcc of at most that "
                   "version first on PATH.");
  }
  if (status == cudaErrorNoKernelImageForDevice) {
    return "hoikernels was not built for this GPU. Reinstall it on this machine, or with the GPU's "
           "compute capability in TORCH_CUDA_ARCH_LIST.";
  }
  if (status == cudaErrorMemoryAllocation) {
    return message(kGpuOutOfMemory, "There is no room to load or launch a kernel.");
  }
  return message("CUDA error in hoikernels: ", cudaGetErrorString(status));
}

}  // namespace

std::string cuda_problem() {
  int count;
  const cudaError_t status = cudaGetDeviceCount(&count);
  return status == cudaSuccess ? "" : explain(status);
}

double cuda_capacity(int device_index) {
  cudaDeviceProp properties;
  check_cuda(cudaGetDeviceProperties(&properties, device_index));
  return properties.totalGlobalMem;
}

void check_cuda(int status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // reported once, here
  throw std::runtime_error(explain(static_cast<cudaError_t>(status)));
}

void* torch_cuda_function(const std::string& name) {
  void* library = dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
  void* symbol = library ? dlsym(library, name.c_str()) : nullptr;
  if (!symbol) throw std::runtime_error("hoikernels needs a CUDA build of torch that has " + name);
  return symbol;
}

void* current_cuda_stream(int32_t device_index) {
  static const auto getter = reinterpret_cast<int32_t (*)(int32_t, void**)>(
      torch_cuda_function("aoti_torch_get_current_cuda_stream"));
  // Our runtime is linked statically, and torch may defer its own switch of device.
  check_cuda(cudaSetDevice(device_index));
  void* stream;
  TORCH_ERROR_CODE_CHECK(getter(device_index, &stream));
  return stream;
}

}  // namespace hk
