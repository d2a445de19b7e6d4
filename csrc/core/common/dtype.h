#pragma once

#include <torch/headeronly/util/BFloat16.h>
#include <torch/headeronly/util/Half.h>

#include <type_traits>

#include "core/common/macros.h"

namespace hk {

using torch::headeronly::BFloat16;
using torch::headeronly::Half;

enum class DType { float16, bfloat16, float32, float64 };

// The type in which values stored as T are computed.
template <class T>
using Compute = std::conditional_t<std::is_same_v<T, double>, double, float>;

constexpr DType compute_dtype(DType dtype) {
  return dtype == DType::float64 ? DType::float64 : DType::float32;
}

// Calls `body` with a value of the type that `dtype` stores.
template <class Body>
void with_storage_type(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::float16:
      return body(Half{});
    case DType::bfloat16:
      return body(BFloat16{});
    case DType::float32:
      return body(float{});
    case DType::float64:
      return body(double{});
  }
}

template <class Body>
void with_compute_type(DType dtype, const Body& body) {
  return dtype == DType::float64 ? body(double{}) : body(float{});
}

template <class S>
HK_FN S load_as(DType dtype, const void* data, int64_t index) {
  if (dtype == DType::float16) return static_cast<const Half*>(data)[index];
  if (dtype == DType::bfloat16) return static_cast<const BFloat16*>(data)[index];
  return static_cast<const S*>(data)[index];
}

// For writes too rare to be worth a kernel per storage type.
template <class S>
HK_FN void store_as(DType dtype, void* data, int64_t index, S value) {
  if (dtype == DType::float16) {
    static_cast<Half*>(data)[index] = static_cast<float>(value);
  } else if (dtype == DType::bfloat16) {
    static_cast<BFloat16*>(data)[index] = static_cast<float>(value);
  } else {
    static_cast<S*>(data)[index] = value;
  }
}

}  // namespace hk
