#include "core/common/tensor.h"
#include "ops/product/args.h"

namespace hk {
namespace {

Tensor matrix_product(const Tensor& left, const Tensor& right) {
  const DeviceScope device(left);
  HK_CHECK(
      device.target != Target::cuda && left.scalar_type() == ScalarType::Float && left.dim() == 2,
      "left: expected a float32 matrix on the CPU, got ", describe(left.scalar_type()), " ",
      describe(left));
  check_alike(right, "right", left, "left");
  check_shape(right, "right", {left.size(1), right.size(-1)});
  const auto strided = [](const Tensor& matrix) {
    return MatrixProduct::Strided{static_cast<const float*>(matrix.data_ptr()), matrix.stride(0),
                                  matrix.stride(1)};
  };
  const Tensor output = empty(device, {left.size(0), right.size(1)}, ScalarType::Float);
  if (output.numel()) {
    dispatch(device, MatrixProduct{strided(left), strided(right), left.size(0), left.size(1),
                                   right.size(1), static_cast<float*>(output.data_ptr())});
  }
  return output;
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def("matrix_product(Tensor left, Tensor right) -> Tensor");
}

STABLE_TORCH_LIBRARY_IMPL(hoikernels, CPU, m) {
  m.impl("matrix_product", TORCH_BOX(&matrix_product));
}

}  // namespace hk
