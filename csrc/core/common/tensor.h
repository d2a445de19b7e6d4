// Checks and allocation for the ops.cpp files: the only code that sees torch tensors.
#pragma once

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/common/device.h"

// Reaches Python as ValueError.
#define HK_CHECK(condition, ...) \
  if (!(condition)) throw std::invalid_argument(::hk::message(__VA_ARGS__))

// One function serves both devices, so a CUDA tensor in a CPU-only build gets our own message.
#define HK_IMPLEMENT(register_all)                                   \
  STABLE_TORCH_LIBRARY_IMPL(hoikernels, CPU, m) { register_all(m); } \
  STABLE_TORCH_LIBRARY_IMPL(hoikernels, CUDA, m) { register_all(m); }

namespace hk {

using Library = torch::stable::detail::StableLibrary;
using torch::headeronly::ScalarType;
using torch::stable::Tensor;
using OptionalTensor = std::optional<Tensor>;
using Shape = std::vector<int64_t>;

template <class... Parts>
std::string message(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

Shape shape_of(const Tensor& tensor);
Shape joined(Shape head, const Shape& tail);
std::string describe(const Shape& shape);
std::string describe(const Tensor& tensor);
std::string describe(ScalarType type);

ScalarType scalar_type(DType dtype);
DType floating_dtype(const Tensor& tensor, const char* name);
void check_shape(const Tensor& tensor, const char* name, const Shape& expected);
void check_same_device(const Tensor& tensor, const char* name, const Tensor& first,
                       const char* first_name);
// The same device and dtype.
void check_alike(const Tensor& tensor, const char* name, const Tensor& first,
                 const char* first_name);

// Makes a tensor's device current while an op runs. Throws if no kernel can run there.
class DeviceScope : public Device {
 public:
  explicit DeviceScope(const Tensor& tensor);

 private:
  std::optional<torch::stable::accelerator::DeviceGuard> guard_;
};

Tensor empty(const Device& device, const Shape& shape, ScalarType type);
// The tensor itself if it is already contiguous, on `device` and of `type`; otherwise a copy.
Tensor contiguous(const Device& device, const Tensor& tensor, ScalarType type);
Tensor contiguous(const Device& device, const Tensor& tensor);
// A contiguous copy on `device` of a small tensor on the host, which a CUDA graph can capture.
Tensor uploaded(const Device& device, const Tensor& tensor, ScalarType type);

// Runs one of torch's ops that allocates its result. The stable ABI does not say why a call failed,
// but with checked arguments the cause is memory.
template <class Call>
Tensor allocating(const Device& device, Call call) {
  try {
    return call();
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(message(out_of_memory(device), error.what()));
  }
}

}  // namespace hk
