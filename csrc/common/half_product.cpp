#include "common/half_product.h"

#include "common/tensor.h"

namespace hk {
namespace {

Tensor matrix(const Allocation& memory, const Shape& shape, const Shape& strides, int64_t offset) {
  AtenTensorHandle view;
  TORCH_ERROR_CODE_CHECK(aoti_torch__reinterpret_tensor(memory.tensor(), 2, shape.data(),
                                                        strides.data(), offset, &view));
  return Tensor(view);
}

}  // namespace

void half_product(const Allocation& a, int64_t first_row, int64_t rows, const Allocation& b,
                  int64_t columns, int64_t depth, const Allocation& out) {
  using torch::stable::detail::from;
  StableIValue stack[] = {from(matrix(a, {rows, depth}, {depth, 1}, first_row * depth)),
                          from(matrix(b, {depth, columns}, {1, depth}, 0)), from(ScalarType::Float),
                          from(matrix(out, {rows, columns}, {columns, 1}, 0))};
  if (torch_call_dispatcher("aten::mm", "dtype_out", stack, TORCH_ABI_VERSION) !=
      AOTI_TORCH_SUCCESS) {
    throw std::runtime_error(
        "torch.mm with float16 inputs and float32 sums failed. It needs free GPU memory for "
        "cuBLAS, and torch.backends.cuda.matmul.allow_fp16_accumulation set to False.");
  }
  torch::stable::detail::to<Tensor>(stack[0]);  // releases the returned reference
}

}  // namespace hk
