// Ops that report and choose what the kernels run on.
#include "common/cuda_status.h"
#include "common/tensor.h"
#include "simd/isa.h"

STABLE_TORCH_LIBRARY(hoikernels, m) {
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
