#include "ops/lie/layout.h"

#include <cfloat>

namespace hk {
namespace {

constexpr Layout kLayouts[] = {
    {"4x4", true, 4, 4}, {"3x4", true, 3, 4},         {"tq", true, 0, 7}, {"3x3", false, 3, 3},
    {"q", false, 0, 4},  {"wxyz", false, 0, 4, true}, {"6d", false, 0, 6}};

}  // namespace

const Layout& Layout::named(const std::string& name, bool rigid) {
  for (const Layout& layout : kLayouts) {
    if (layout.rigid == rigid && name == layout.name) return layout;
  }
  throw std::invalid_argument(message("layout: expected ",
                                      rigid ? "'4x4', '3x4' or 'tq'" : "'3x3', 'q', 'wxyz' or '6d'",
                                      ", got '", name, "'"));
}

bool Layout::holds(const Tensor& tensor) const {
  const auto sizes = tensor.sizes();
  return static_cast<int>(sizes.size()) >= record_dims() && sizes.back() == columns &&
         (!matrix() || sizes[sizes.size() - 2] == rows);
}

const Layout& Layout::of(const Tensor& tensor, const char* name, bool rigid) {
  for (const Layout& layout : kLayouts) {
    if (layout.rigid == rigid && !layout.six_d() && layout.holds(tensor)) return layout;
  }
  throw std::invalid_argument(
      message(name, ": expected shape ",
              rigid ? "[..., 4, 4], [..., 3, 4] or [..., 7]" : "[..., 3, 3] or [..., 4]", ", got ",
              describe(tensor)));
}

double rounding_of(DType dtype) { return dtype == DType::float64 ? DBL_EPSILON : FLT_EPSILON; }

RecordTensor vectors(const Tensor& tensor, const char* name, int64_t size) {
  HK_CHECK(tensor.dim() > 0 && tensor.sizes().back() == size, name, ": expected shape [..., ", size,
           "], got ", describe(tensor));
  return {tensor, 1, name};
}

RecordTensor scalars(const Tensor& tensor, const char* name, const RecordTensor& poses) {
  check_same_device(tensor, name, poses.tensor, poses.name);
  if (floating_dtype(tensor, name) != compute_dtype(floating_dtype(poses.tensor, poses.name))) {
    check_alike(tensor, name, poses.tensor, poses.name);
  }
  return {tensor, 0, name};
}

RecordTensor tangent_of(const RecordTensor& primal, const Tensor& tangent) {
  check_alike(tangent, "tangent", primal.tensor, primal.name);
  check_shape(tangent, "tangent", shape_of(primal.tensor));
  return {tangent, primal.record_dims, "tangent"};
}

}  // namespace hk
