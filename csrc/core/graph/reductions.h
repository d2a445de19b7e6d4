// How the values of a node's edges become one, for both devices.
//
// A reduction starts from identity<V>() and takes in values with combine(total, value), in any
// grouping. finish(total, degree) gives the result.
#pragma once

#include "core/simd/lanes.h"

namespace hk::HK_TARGET {

// Applies a formula for scalars and packs to any V, a CUDA thread's vector too.
template <class Formula, class V, class... Others>
HK_FN V lanewise(const Formula& formula, V first, Others... others) {
  if constexpr (std::is_class_v<V>) {
    return V::each([&](int lane) { return formula(first[lane], others[lane]...); });
  } else {
    return formula(first, others...);
  }
}

struct Sum {
  template <class V>
  static HK_FN V identity() {
    return V{};
  }
  template <class V>
  static HK_FN V combine(V total, V value) {
    return total + value;
  }
  template <class V>
  HK_FN V finish(V total, int64_t) const {
    return total;
  }
};

// A mean divides last, which is exact where multiplying each value by 1 / degree is not.
struct SumOrMean : Sum {
  bool mean;

  template <class V>
  HK_FN V finish(V total, int64_t degree) const {
    if (!mean) return total;
    const Scalar<V> count = greater<int64_t>(degree, 1);
    return lanewise([&](auto sum) { return sum / count; }, total);
  }
};

// `sign` times the largest value: the smallest is minus the largest of the negated values. Any NaN
// wins, and no edges give zero.
struct Largest {
  float sign;

  template <class V>
  static HK_FN V identity() {
    return lanewise([](auto zero) { return -infinity<decltype(zero)>(); }, V{});
  }
  template <class V>
  static HK_FN V combine(V total, V value) {
    return lanewise([](auto top, auto next) { return next == next ? greater(next, top) : next; },
                    total, value);
  }
  template <class V>
  HK_FN V finish(V total, int64_t degree) const {
    return degree ? total * Scalar<V>(sign) : V{};
  }
};

}  // namespace hk::HK_TARGET
