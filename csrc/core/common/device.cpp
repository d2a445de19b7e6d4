#include "core/common/device.h"

#include <cmath>
#include <fstream>
#include <iomanip>

#include "core/common/cuda_status.h"
#include "core/common/tensor.h"

namespace hk {
namespace {

AtenTensorHandle new_handle(const Tensor& tensor) {
  AtenTensorHandle handle;
  TORCH_ERROR_CODE_CHECK(aoti_torch_new_tensor_handle(tensor.get(), &handle));
  return handle;
}

struct TooLarge : std::bad_alloc {
  std::string text;
  explicit TooLarge(std::string text) : text(std::move(text)) {}
  const char* what() const noexcept override { return text.c_str(); }
};

double host_capacity() {
  double capacity = INFINITY, number;
  std::ifstream report("/proc/meminfo");
  for (std::string word; report >> word;) {
    if (word == "MemAvailable:" && report >> number) capacity = 1024 * number;
  }
  if (std::ifstream("/sys/fs/cgroup/memory.max") >> number) capacity = lesser(capacity, number);
  return capacity;
}

}  // namespace

Allocation::Allocation(const Device& device, int64_t count, DType dtype)
    : tensor_(new_handle(empty(device, {count}, scalar_type(dtype)))) {
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_data_ptr(tensor_, &data_));
}

Allocation::Allocation(const Device& device, int64_t bytes)
    : Allocation(device, ceil_div(bytes, sizeof(float)), DType::float32) {}

Allocation::~Allocation() { aoti_torch_delete_tensor_object(tensor_); }

void check_fits(const Device& device, double bytes, const char* what, const char* advice) {
  constexpr double kAlwaysFits = 1 << 28;
  if (bytes < kAlwaysFits) return;
  const double capacity =
      device.target == Target::cuda ? cuda_capacity(device.index) : host_capacity();
  if (bytes <= capacity) return;
  throw TooLarge(message(out_of_memory(device), std::fixed, std::setprecision(1), what, " needs ",
                         bytes / 1e9, " GB, but there are only ", capacity / 1e9, " GB. ", advice));
}

int thread_count() { return static_cast<int>(torch::stable::get_num_threads()); }

void run_in_parallel(int64_t count, int64_t grain, void (*body)(int64_t, int64_t, void*),
                     void* context) {
  TORCH_ERROR_CODE_CHECK(torch_parallel_for(0, count, grain, body, context));
}

}  // namespace hk
