// Ops that report and choose what the kernels run on, and bring values there.
#include "core/common/cuda_status.h"
#include "core/common/tensor.h"
#include "core/simd/isa.h"

namespace hk {
namespace {

Tensor upload(const Tensor& values, const Tensor& like) {
  HK_CHECK(values.is_cpu(), "values: expected a tensor on the CPU, got one on another device");
  return uploaded(DeviceScope(like), values, values.scalar_type());
}

void register_all(Library& m) { m.impl("upload", TORCH_BOX(&upload)); }

}  // namespace
}  // namespace hk

STABLE_TORCH_LIBRARY(hoikernels, m) {
  m.def("upload(Tensor values, Tensor like) -> Tensor");
  m.def("instruction_set() -> str");
  m.def("supported_instruction_sets() -> str");
  m.def("use_instruction_set(str name) -> ()");
  m.def("cuda_problem() -> str");
}

STABLE_TORCH_LIBRARY_IMPL(hoikernels, CompositeExplicitAutograd, m) {
  m.impl("instruction_set", TORCH_BOX(&hk::instruction_set));
  m.impl("supported_instruction_sets", TORCH_BOX(&hk::supported_instruction_sets));
  m.impl("use_instruction_set", TORCH_BOX(&hk::use_instruction_set));
  m.impl("cuda_problem", TORCH_BOX(&hk::cuda_problem));
}

HK_IMPLEMENT(hk::register_all)
