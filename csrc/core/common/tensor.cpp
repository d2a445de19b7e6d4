#include "core/common/tensor.h"

#include <sys/mman.h>

#include <algorithm>

#include "core/common/upload.h"

namespace hk {
namespace {

// Faulting in a fresh output 4 KB at a time costs more than most kernels that fill it.
void advise_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr int64_t kHugePage = 2 << 20;
  const auto address = reinterpret_cast<int64_t>(data);
  const int64_t begin = round_up(address, kHugePage);
  const int64_t end = (address + bytes) / kHugePage * kHugePage;
  if (end > begin) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

std::pair<int32_t, int32_t> location(const Tensor& tensor) {
  int32_t type;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_device_type(tensor.get(), &type));
  return {type, tensor.get_device_index()};
}

std::string describe_device(const Tensor& tensor) {
  if (tensor.is_cuda()) return message("cuda:", tensor.get_device_index());
  return tensor.is_cpu() ? "cpu" : "another device";
}

}  // namespace

Shape shape_of(const Tensor& tensor) { return tensor.sizes().vec(); }

Shape joined(Shape head, const Shape& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

std::string describe(const Shape& shape) {
  std::string text;
  for (int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

std::string describe(const Tensor& tensor) { return describe(shape_of(tensor)); }

std::string describe(ScalarType type) {
  switch (type) {
    case ScalarType::Half:
      return "float16";
    case ScalarType::BFloat16:
      return "bfloat16";
    case ScalarType::Float:
      return "float32";
    case ScalarType::Double:
      return "float64";
    case ScalarType::Int:
      return "int32";
    case ScalarType::Long:
      return "int64";
    default:
      return torch::headeronly::toString(type);
  }
}

ScalarType scalar_type(DType dtype) {
  constexpr ScalarType kTypes[] = {ScalarType::Half, ScalarType::BFloat16, ScalarType::Float,
                                   ScalarType::Double};
  return kTypes[static_cast<int>(dtype)];
}

DType floating_dtype(const Tensor& tensor, const char* name) {
  const ScalarType type = tensor.scalar_type();
  for (DType dtype : {DType::float32, DType::float64, DType::bfloat16, DType::float16}) {
    if (scalar_type(dtype) == type) return dtype;
  }
  throw std::invalid_argument(message(
      name, ": expected dtype float16, bfloat16, float32 or float64, got ", describe(type)));
}

void check_shape(const Tensor& tensor, const char* name, const Shape& expected) {
  HK_CHECK(tensor.sizes().equals(expected), name, ": expected shape ", describe(expected), ", got ",
           describe(tensor));
}

void check_same_device(const Tensor& tensor, const char* name, const Tensor& first,
                       const char* first_name) {
  HK_CHECK(location(tensor) == location(first), name, ": expected device ", describe_device(first),
           " like ", first_name, ", got ", describe_device(tensor));
}

void check_alike(const Tensor& tensor, const char* name, const Tensor& first,
                 const char* first_name) {
  check_same_device(tensor, name, first, first_name);
  HK_CHECK(tensor.scalar_type() == first.scalar_type(), name, ": expected dtype ",
           describe(first.scalar_type()), " like ", first_name, ", got ",
           describe(tensor.scalar_type()));
}

DeviceScope::DeviceScope(const Tensor& tensor) : Device{} {
  std::tie(type, index) = location(tensor);
  if (tensor.is_cuda()) {
    guard_.emplace(index);
    stream = current_cuda_stream(index);
    target = Target::cuda;
  } else {
    target = cpu_target();
  }
}

Tensor empty(const Device& device, const Shape& shape, ScalarType type) {
  Shape strides(shape.size());
  int64_t count = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = count;
    count *= greater<int64_t>(shape[axis], 1);
  }
  const auto code = torch::stable::detail::to<int32_t>(torch::stable::detail::from(type));
  const int64_t bytes = count * aoti_torch_dtype_element_size(code);
  AtenTensorHandle handle;
  if (aoti_torch_empty_strided(shape.size(), shape.data(), strides.data(), code, device.type,
                               device.index, &handle) != AOTI_TORCH_SUCCESS) {
    throw std::runtime_error(message(out_of_memory(device), "Could not allocate ", bytes >> 20,
                                     " MB for a ", describe(type), " tensor of shape ",
                                     describe(shape)));
  }
  Tensor tensor(handle);
  if (device.target != Target::cuda && tensor.numel() > 0) {
    advise_huge_pages(tensor.data_ptr(), bytes);
  }
  return tensor;
}

Tensor contiguous(const Device& device, const Tensor& tensor, ScalarType type) {
  if (tensor.is_contiguous() && tensor.scalar_type() == type &&
      location(tensor) == std::pair(device.type, device.index)) {
    return tensor;
  }
  if (tensor.is_cpu() && device.type != aoti_torch_device_type_cpu()) {
    return uploaded(device, tensor, type);
  }
  const Tensor copy = empty(device, shape_of(tensor), type);
  TORCH_ERROR_CODE_CHECK(aoti_torch_copy_(copy.get(), tensor.get(), /*non_blocking=*/false));
  return copy;
}

Tensor uploaded(const Device& device, const Tensor& tensor, ScalarType type) {
  const Tensor source = contiguous(DeviceScope(tensor), tensor, type);
  const Tensor copy = empty(device, shape_of(tensor), type);
  const int64_t bytes = source.numel() * source.element_size();
  if (device.target == Target::cuda) {
    cuda::run(device, Upload{source.data_ptr(), copy.data_ptr(), bytes});
  } else {
    std::copy_n(static_cast<const char*>(source.data_ptr()), bytes,
                static_cast<char*>(copy.data_ptr()));
  }
  return copy;
}

Tensor contiguous(const Device& device, const Tensor& tensor) {
  return contiguous(device, tensor, tensor.scalar_type());
}

}  // namespace hk
