// Calls the cuBLAS that torch has loaded, with torch's handle. torch.mm will not do: it follows
// the precision that the user allows for their own products.
#include "core/common/cublas.h"

#include <algorithm>
#include <climits>

#include "core/common/cuda_status.h"
#include "core/common/tensor.h"

namespace hk {
namespace {

// cuBLAS's values, so that building needs no more of the toolkit than the compiler.
constexpr int kAsItIs = 0, kTransposed = 1, kAnyAlgorithm = -1;
constexpr int kFloat32 = 0, kFloat64 = 1, kFloat16 = 2;
constexpr int kFloat32Sums = 68, kPedanticFloat32Sums = 69, kFloat64Sums = 70;

struct Types {
  int factors, result, sums;
};

Types types_of(DType dtype) {
  if (dtype == DType::float16) return {kFloat16, kFloat32, kFloat32Sums};
  if (dtype == DType::float64) return {kFloat64, kFloat64, kFloat64Sums};
  return {kFloat32, kFloat32, kPedanticFloat32Sums};
}

using HandleGetter = int32_t (*)(void**);
using Gemm = int (*)(void* handle, int a_operation, int b_operation, int m, int n, int k,
                     const void* alpha, const void* a, int a_type, int a_pitch, const void* b,
                     int b_type, int b_pitch, const void* beta, void* c, int c_type, int c_pitch,
                     int compute_type, int algorithm);

}  // namespace

void cublas_product(DType dtype, CublasFactor left, CublasFactor right, int64_t depth,
                    CublasResult out, bool adds) {
  static const auto get_handle =
      reinterpret_cast<HandleGetter>(torch_cuda_function("torch_get_current_cuda_blas_handle"));
  static const auto gemm = reinterpret_cast<Gemm>(torch_cuda_function("cublasGemmEx"));
  if (out.rows == 0 || out.columns == 0) return;
  if (std::max({out.rows, depth, left.stride, right.stride, out.stride}) > INT_MAX)
    throw std::runtime_error("input too large for one cuBLAS product");
  void* handle;
  TORCH_ERROR_CODE_CHECK(get_handle(&handle));
  const Types types = types_of(dtype);
  const auto scalar = [&](bool one) -> const void* {
    static constexpr float kFloats[] = {0, 1};
    static constexpr double kDoubles[] = {0, 1};
    if (dtype == DType::float64) return kDoubles + one;
    return kFloats + one;
  };
  const auto operation = [](CublasFactor factor) {
    return factor.transposed ? kTransposed : kAsItIs;
  };
  const auto pitch = [](CublasFactor factor) { return greater<int64_t>(factor.stride, 1); };
  // cuBLAS is column-major, so it sees out^T = right^T left^T.
  const int status =
      gemm(handle, operation(right), operation(left), out.columns, out.rows, depth, scalar(true),
           right.data, types.factors, pitch(right), left.data, types.factors, pitch(left),
           scalar(adds), out.data, types.result, out.stride, types.sums, kAnyAlgorithm);
  if (status != 0) throw std::runtime_error(message("cuBLAS failed with status ", status));
}

}  // namespace hk
