#include "common/tensor.h"
#include "lie/args.h"

namespace hk {
namespace {

using Direction = LieMap::Direction;

Shape pose_shape(PoseLayout layout) {
  switch (layout) {
    case PoseLayout::rotation:
      return {3, 3};
    case PoseLayout::matrix3x4:
      return {3, 4};
    case PoseLayout::matrix4x4:
      return {4, 4};
    default:
      return {7};
  }
}

bool ends_with(const Tensor& tensor, const Shape& tail) {
  const auto sizes = tensor.sizes();
  return sizes.size() >= tail.size() && std::equal(tail.rbegin(), tail.rend(), sizes.rbegin());
}

PoseLayout layout_named(const std::string& name) {
  if (name == "4x4") return PoseLayout::matrix4x4;
  if (name == "3x4") return PoseLayout::matrix3x4;
  HK_CHECK(name == "tq", "layout: expected '4x4', '3x4' or 'tq', got '", name, "'");
  return PoseLayout::tq;
}

PoseLayout layout_of(const Tensor& pose) {
  for (PoseLayout layout : {PoseLayout::matrix4x4, PoseLayout::matrix3x4, PoseLayout::tq}) {
    if (ends_with(pose, pose_shape(layout))) return layout;
  }
  throw std::invalid_argument(
      message("pose: expected shape [..., 4, 4], [..., 3, 4] or [..., 7], got ", describe(pose)));
}

// With `grad`, the backward pass.
Tensor map(Direction direction, PoseLayout layout, const Tensor& input, const char* name,
           const Tensor* grad = nullptr) {
  Shape from{layout == PoseLayout::rotation ? 3 : 6}, to = pose_shape(layout);
  if (direction == Direction::log) std::swap(from, to);
  const DType dtype = floating_dtype(input, name);
  HK_CHECK(ends_with(input, from), name, ": expected shape [..., ", describe(from).substr(1),
           ", got ", describe(input));
  Shape batch = shape_of(input);
  batch.resize(batch.size() - from.size());
  int64_t count = 1;
  for (int64_t size : batch) count *= size;
  if (grad) {
    check_alike(*grad, "grad", input, name);
    check_shape(*grad, "grad", joined(batch, to));
  }

  const DeviceScope device(input);
  Tensor output = empty(device, joined(std::move(batch), grad ? from : to), scalar_type(dtype));
  if (count == 0) return output;
  const Tensor packed = contiguous(device, input);
  const Tensor packed_grad = grad ? contiguous(device, *grad) : packed;
  dispatch(device, LieMap{direction, layout, dtype, count, packed.data_ptr(),
                          grad ? packed_grad.data_ptr() : nullptr, output.data_ptr()});
  return output;
}

Tensor so3_exp(const Tensor& rotvec) {
  return map(Direction::exp, PoseLayout::rotation, rotvec, "rotvec");
}
Tensor so3_exp_backward(const Tensor& grad, const Tensor& rotvec) {
  return map(Direction::exp, PoseLayout::rotation, rotvec, "rotvec", &grad);
}
Tensor so3_log(const Tensor& rotation) {
  return map(Direction::log, PoseLayout::rotation, rotation, "rotation");
}
Tensor so3_log_backward(const Tensor& grad, const Tensor& rotation) {
  return map(Direction::log, PoseLayout::rotation, rotation, "rotation", &grad);
}
Tensor se3_exp(const Tensor& twist, const std::string& layout) {
  return map(Direction::exp, layout_named(layout), twist, "twist");
}
Tensor se3_exp_backward(const Tensor& grad, const Tensor& twist, const std::string& layout) {
  return map(Direction::exp, layout_named(layout), twist, "twist", &grad);
}
Tensor se3_log(const Tensor& pose) { return map(Direction::log, layout_of(pose), pose, "pose"); }
Tensor se3_log_backward(const Tensor& grad, const Tensor& pose) {
  return map(Direction::log, layout_of(pose), pose, "pose", &grad);
}

void implement(Library& m) {
  m.impl("so3_exp", TORCH_BOX(&so3_exp));
  m.impl("so3_exp_backward", TORCH_BOX(&so3_exp_backward));
  m.impl("so3_log", TORCH_BOX(&so3_log));
  m.impl("so3_log_backward", TORCH_BOX(&so3_log_backward));
  m.impl("se3_exp", TORCH_BOX(&se3_exp));
  m.impl("se3_exp_backward", TORCH_BOX(&se3_exp_backward));
  m.impl("se3_log", TORCH_BOX(&se3_log));
  m.impl("se3_log_backward", TORCH_BOX(&se3_log_backward));
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def("so3_exp(Tensor rotvec) -> Tensor");
  m.def("so3_exp_backward(Tensor grad, Tensor rotvec) -> Tensor");
  m.def("so3_log(Tensor rotation) -> Tensor");
  m.def("so3_log_backward(Tensor grad, Tensor rotation) -> Tensor");
  m.def("se3_exp(Tensor twist, str layout) -> Tensor");
  m.def("se3_exp_backward(Tensor grad, Tensor twist, str layout) -> Tensor");
  m.def("se3_log(Tensor pose) -> Tensor");
  m.def("se3_log_backward(Tensor grad, Tensor pose) -> Tensor");
}

HK_IMPLEMENT(implement)

}  // namespace hk
