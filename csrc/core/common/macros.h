#pragma once

// HK_FN marks code that CPU lanes and CUDA threads share.
#ifdef __CUDACC__
#define HK_FN __host__ __device__ __forceinline__
#define HK_UNROLL _Pragma("unroll")
#define HK_ROLLED _Pragma("unroll 1")
#elif defined(HK_CUDA_SHIM)  // where inlining and unrolling would only slow the build
#define HK_FN inline
#define HK_UNROLL
#define HK_ROLLED
#else
#define HK_FN inline __attribute__((always_inline))
#define HK_UNROLL _Pragma("GCC unroll 64")
#define HK_ROLLED _Pragma("GCC unroll 1")
#endif

#include <cstdint>

namespace hk {

// By value, unlike std::min, so that they work in device code and on packs.
template <class A>
HK_FN constexpr A lesser(A a, A b) {
  return a < b ? a : b;
}

template <class A>
HK_FN constexpr A greater(A a, A b) {
  return a > b ? a : b;
}

template <class I>
HK_FN constexpr I clamp(I value, I low, I high) {
  return greater(low, lesser(value, high));
}

HK_FN constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
HK_FN constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

// 64-bit division is several times slower than 32-bit, above all on a GPU.
HK_FN int64_t quotient(int64_t a, int64_t b) {
  return (a | b) >> 32 ? a / b : static_cast<uint32_t>(a) / static_cast<uint32_t>(b);
}

// The smallest block size that covers `total` in as few blocks as `limit` would.
constexpr int64_t even_block(int64_t total, int64_t limit) {
  return ceil_div(total, ceil_div(total, greater<int64_t>(limit, 1)));
}

}  // namespace hk
