// Derivatives of record formulas along a direction, by running them on dual numbers.
#pragma once

#include "core/broadcast/args.h"
#include "core/simd/dual.h"

namespace hk::HK_TARGET {

// How the outputs of a formula change as its first inputs, of the Sizes `Moving`, do. The tangents
// of those follow all of its inputs. Of a forward pass that is the Jacobian-vector product, and of
// a backward pass the Hessian-vector product.
template <class Formula, class Moving>
struct Tangent {
  using In = typename Formula::In::template Joined<Moving>;
  using Out = typename Formula::Out;

  template <class V>
  static HK_FN void apply(const V* in, V* out, const MapOptions& options) {
    constexpr int kGiven = Formula::In::kTotal;
    Dual<V> given[kGiven], found[Out::kTotal];
    HK_UNROLL
    for (int k = 0; k < kGiven; ++k) given[k] = {in[k], k < Moving::kTotal ? in[kGiven + k] : V{}};
    Formula::apply(given, found, options);
    HK_UNROLL
    for (int k = 0; k < Out::kTotal; ++k) out[k] = found[k].slope;
  }
};

}  // namespace hk::HK_TARGET
