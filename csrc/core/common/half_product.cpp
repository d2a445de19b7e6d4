// Calls the cuBLAS that torch has loaded, with torch's handle. torch.mm will not do: it refuses
// this product when the user allows float16 accumulation for their own.
#include "core/common/half_product.h"

#include <climits>

#include "core/common/cuda_status.h"
#include "core/common/tensor.h"

namespace hk {
namespace {

// cuBLAS's values, so that building needs no more of the toolkit than the compiler.
constexpr int kAsItIs = 0, kTransposed = 1;
constexpr int kFloat32 = 0, kFloat16 = 2, kFloat32Sums = 68, kAnyAlgorithm = -1;

using HandleGetter = int32_t (*)(void**);
using Gemm = int (*)(void* handle, int a_operation, int b_operation, int m, int n, int k,
                     const void* alpha, const void* a, int a_type, int a_pitch, const void* b,
                     int b_type, int b_pitch, const void* beta, void* c, int c_type, int c_pitch,
                     int compute_type, int algorithm);

}  // namespace

void half_product(const Half* a, int64_t rows, const Half* b, int64_t columns, int64_t depth,
                  float* out) {
  static const auto get_handle =
      reinterpret_cast<HandleGetter>(torch_cuda_function("torch_get_current_cuda_blas_handle"));
  static const auto gemm = reinterpret_cast<Gemm>(torch_cuda_function("cublasGemmEx"));
  if (greater(rows, greater(columns, depth)) > INT_MAX)
    throw std::runtime_error("input too large for one cuBLAS product");
  void* handle;
  TORCH_ERROR_CODE_CHECK(get_handle(&handle));
  const float one = 1, zero = 0;
  // cuBLAS is column-major, so it sees out^T = b a^T.
  const int status =
      gemm(handle, kTransposed, kAsItIs, columns, rows, depth, &one, b, kFloat16, depth, a,
           kFloat16, depth, &zero, out, kFloat32, columns, kFloat32Sums, kAnyAlgorithm);
  if (status != 0) throw std::runtime_error(message("cuBLAS failed with status ", status));
}

}  // namespace hk
