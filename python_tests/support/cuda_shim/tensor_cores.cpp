// Tensor cores that round as NVIDIA's do (Khattak and Mikaitis, arXiv 2512.07004), and a stand-in
// for cuBLAS built on them. A group of products and the running sum are aligned to the largest
// exponent among them, and cut a bit or two below float32's last place. Their sum is then cut to
// float32. Every cut is towards zero, so the errors of a long sum add up and do not cancel.
#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <vector>

#include "core/common/cuda_status.h"
#include "core/common/dtype.h"
#include "shim.h"

namespace shim {
namespace {

int group = 8, guard_bits = 1;  // an A100's

constexpr int kNoExponent = -1000, kLeastHalfExponent = -14;

inline int exponent_of(float value, int least) {
  int32_t bits;
  memcpy(&bits, &value, sizeof(bits));
  return value == 0 ? kNoExponent : std::max((bits >> 23 & 255) - 127, least);
}

inline double power_of_two(int exponent) {
  const int64_t bits = int64_t{exponent + 1023} << 52;
  double power;
  memcpy(&power, &bits, sizeof(power));
  return power;
}

float add_group(float sum, const float* a, const float* b, int count) {
  int top = exponent_of(sum, -126);
  float rounded = sum;
  for (int k = 0; k < count; ++k) {
    top = std::max(top,
                   exponent_of(a[k], kLeastHalfExponent) + exponent_of(b[k], kLeastHalfExponent));
    rounded += a[k] * b[k];
  }
  if (top < kNoExponent / 2 || !std::isfinite(rounded)) return rounded;
  const int shift = 23 + guard_bits - top;
  const double per_unit = power_of_two(shift);
  int64_t units = sum * per_unit;
  for (int k = 0; k < count; ++k) units += static_cast<int32_t>(a[k] * b[k] * per_unit);
  const int64_t last_place = int64_t{1} << std::max(0, 40 - __builtin_clzll(std::abs(units) | 1));
  return (units < 0 ? -(-units & -last_place) : units & -last_place) * power_of_two(-shift);
}

int32_t get_handle(void** handle) {
  *handle = &group;
  return 0;
}

constexpr int kAsItIs = 0, kTransposed = 1;

template <class S>
void plain_gemm(int a_operation, int b_operation, int m, int n, int k, const void* alpha,
                const void* a, int64_t a_pitch, const void* b, int64_t b_pitch, const void* beta,
                void* c, int64_t c_pitch) {
  const auto at = [](const void* data, int operation, int64_t pitch, int row, int column) {
    return static_cast<const S*>(
        data)[operation == kAsItIs ? column * pitch + row : row * pitch + column];
  };
  const S scale = *static_cast<const S*>(alpha), kept = *static_cast<const S*>(beta);
  for (int j = 0; j < n; ++j) {
    for (int i = 0; i < m; ++i) {
      S sum = 0;
      for (int depth = 0; depth < k; ++depth)
        sum += at(a, a_operation, a_pitch, i, depth) * at(b, b_operation, b_pitch, depth, j);
      S& out = static_cast<S*>(c)[j * c_pitch + i];
      out = scale * sum + (kept == 0 ? 0 : kept * out);
    }
  }
}

// cublasGemmEx, for float32 that may not be rounded to TF32, for float64, and for c = a^T b with
// float16 factors. Its matrices are column-major.
int gemm(void* handle, int a_operation, int b_operation, int m, int n, int k, const void* alpha,
         const void* a, int a_type, int a_pitch, const void* b, int b_type, int b_pitch,
         const void* beta, void* c, int c_type, int c_pitch, int compute_type, int) {
  constexpr int kFloat = 0, kDouble = 1, kHalf = 2, kInvalidValue = 7;
  constexpr int kFloatSums = 68, kPedanticFloatSums = 69, kDoubleSums = 70;
  if (handle != &group || a_type != b_type ||
      a_pitch < std::max(1, a_operation == kAsItIs ? m : k) ||
      b_pitch < std::max(1, b_operation == kAsItIs ? k : n) || c_pitch < std::max(1, m))
    return kInvalidValue;
  if (a_type != kHalf) {
    if (c_type != a_type || compute_type != (a_type == kDouble ? kDoubleSums : kPedanticFloatSums))
      return kInvalidValue;
    if (!record(nullptr, 0, 0, 0)) return 0;
    (a_type == kDouble ? plain_gemm<double> : plain_gemm<float>)(a_operation, b_operation, m, n, k,
                                                                 alpha, a, a_pitch, b, b_pitch,
                                                                 beta, c, c_pitch);
    return 0;
  }
  if (a_operation != kTransposed || b_operation != kAsItIs || c_type != kFloat ||
      compute_type != kFloatSums || *static_cast<const float*>(alpha) != 1 ||
      *static_cast<const float*>(beta) != 0)
    return kInvalidValue;
  if (!record(nullptr, 0, 0, 0)) return 0;
  const auto widened = [k](const void* matrix, int64_t columns, int64_t pitch) {
    const auto* first = static_cast<const hk::Half*>(matrix);
    return std::vector<float>(first, first + (columns - 1) * pitch + k);
  };
  const std::vector<float> left = widened(a, m, a_pitch), right = widened(b, n, b_pitch);
  for (int64_t j = 0; j < n; ++j) {
    for (int64_t i = 0; i < m; ++i)
      static_cast<float*>(c)[j * c_pitch + i] =
          tensor_core_dot(0, &left[i * a_pitch], &right[j * b_pitch], k);
  }
  return 0;
}

}  // namespace

float tensor_core_dot(float sum, const float* a, const float* b, int64_t depth) {
  for (int64_t k = 0; k < depth; k += group)
    sum = add_group(sum, a + k, b + k, std::min<int64_t>(group, depth - k));
  return sum;
}

uint32_t add_halves(uint32_t a, uint32_t b) {
  const auto half = [](uint32_t word) -> float { return hk::Half(word, hk::Half::from_bits()); };
  return hk::Half(half(a) + half(b)).x | uint32_t{hk::Half(half(a >> 16) + half(b >> 16)).x} << 16;
}

SHIM_CONTROL void shim_use_tensor_cores(int products, int bits) {
  group = products, guard_bits = bits;
}

}  // namespace shim

void* hk::torch_cuda_function(const std::string& name) {
  if (name == "torch_get_current_cuda_blas_handle")
    return reinterpret_cast<void*>(shim::get_handle);
  if (name == "cublasGemmEx") return reinterpret_cast<void*>(shim::gemm);
  throw std::runtime_error("CUDA shim: no stand-in for " + name);
}
