#pragma once

#include "core/simd/lanes.h"

namespace hk::HK_TARGET {

template <class V>
HK_FN V sigmoid(V x) {
  const V small = exponential(x < 0 ? x : -x);
  return x == x ? (x < 0 ? small : splat<V>(1)) / (1 + small) : x;
}

template <class V>
HK_FN V tangent_h(V x) {
  return 2 * sigmoid(2 * x) - 1;
}

}  // namespace hk::HK_TARGET
