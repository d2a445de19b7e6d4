#include "common/device.h"

#include "common/tensor.h"

namespace hk {
namespace {

AtenTensorHandle new_handle(const Tensor& tensor) {
  AtenTensorHandle handle;
  TORCH_ERROR_CODE_CHECK(aoti_torch_new_tensor_handle(tensor.get(), &handle));
  return handle;
}

}  // namespace

Allocation::Allocation(const Device& device, int64_t count, DType dtype)
    : tensor_(new_handle(empty(device, {count}, scalar_type(dtype)))) {
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_data_ptr(tensor_, &data_));
}

Allocation::Allocation(const Device& device, int64_t bytes)
    : Allocation(device, ceil_div(bytes, sizeof(float)), DType::float32) {}

Allocation::~Allocation() { aoti_torch_delete_tensor_object(tensor_); }

int thread_count() { return static_cast<int>(torch::stable::get_num_threads()); }

void run_in_parallel(int64_t count, int64_t grain, void (*body)(int64_t, int64_t, void*),
                     void* context) {
  TORCH_ERROR_CODE_CHECK(torch_parallel_for(0, count, grain, body, context));
}

}  // namespace hk
