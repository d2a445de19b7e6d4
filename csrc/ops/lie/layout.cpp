#include "ops/lie/layout.h"

namespace hk {
namespace {

constexpr Layout kLayouts[] = {{"4x4", true, 4, 4},
                               {"3x4", true, 3, 4},
                               {"tq", true, 0, 7},
                               {"3x3", false, 3, 3},
                               {"q", false, 0, 4}};

}  // namespace

const Layout& Layout::named(const std::string& name, bool rigid) {
  for (const Layout& layout : kLayouts) {
    if (layout.rigid == rigid && name == layout.name) return layout;
  }
  throw std::invalid_argument(message(
      "layout: expected ", rigid ? "'4x4', '3x4' or 'tq'" : "'3x3' or 'q'", ", got '", name, "'"));
}

const Layout& Layout::of(const Tensor& tensor, const char* name, bool rigid) {
  const auto sizes = tensor.sizes();
  for (const Layout& layout : kLayouts) {
    if (layout.rigid == rigid && static_cast<int>(sizes.size()) >= layout.record_dims() &&
        sizes.back() == layout.columns &&
        (!layout.matrix() || sizes[sizes.size() - 2] == layout.rows)) {
      return layout;
    }
  }
  throw std::invalid_argument(
      message(name, ": expected shape ",
              rigid ? "[..., 4, 4], [..., 3, 4] or [..., 7]" : "[..., 3, 3] or [..., 4]", ", got ",
              describe(tensor)));
}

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

}  // namespace hk
