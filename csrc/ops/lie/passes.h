// An op has `In`, `kOut` and two passes. Each pass becomes a record formula, which takes
// quaternions in either order. The backward pass recomputes from the inputs, which is cheaper than
// reading anything saved.
#pragma once

#include "core/broadcast/args.h"
#include "core/simd/dual.h"

// The two passes of an op, with its inputs `in`, its result or its inputs' gradients `out`, and the
// result's gradient `grad`.
#define HK_FORWARD   \
  template <class V> \
  static HK_FN void forward(const V* in, V* out, [[maybe_unused]] const MapOptions& options)
#define HK_BACKWARD                                              \
  template <class V>                                             \
  static HK_FN void backward(const V* in, const V* grad, V* out, \
                             [[maybe_unused]] const MapOptions& options)

namespace hk::HK_TARGET {

constexpr int kToXyzw = 1, kToWxyz = 3;

// Every record of four values is a quaternion. If `real_first`, this shifts the fields of each.
template <class Records, int Shift, class V>
HK_FN void reorder(bool real_first, V* fields) {
  Records::each([&](int, auto size, auto first) {
    if constexpr (size == 4) {
      V* const q = fields + first;
      const V given[] = {q[0], q[1], q[2], q[3]};
      HK_UNROLL
      for (int k = 0; k < 4; ++k) q[k] = choose(real_first, given[(k + Shift) % 4], given[k]);
    }
  });
}

// The fields with quaternions as xyzw: `fields` themselves if there are none, and else `copy`.
template <class Records, class V>
HK_FN const V* as_xyzw(bool real_first, const V* fields, V* copy) {
  if constexpr (Records::template kHas<4>) {
    HK_UNROLL
    for (int k = 0; k < Records::kTotal; ++k) copy[k] = fields[k];
    reorder<Records, kToXyzw>(real_first, copy);
    fields = copy;
  }
  return fields;
}

template <class Op>
struct Forward {
  using In = typename Op::In;
  using Out = Sizes<Op::kOut>;
  template <class V>
  static HK_FN void apply(const V* in, V* out, const MapOptions& options) {
    V arguments[In::kTotal];
    Op::forward(as_xyzw<In>(options.real_first, in, arguments), out, options);
    reorder<Out, kToWxyz>(options.result_real_first, out);
  }
};

template <class Op>
struct Backward {
  using In = typename Op::In::template With<Op::kOut>;
  using Out = typename Op::In;
  template <class V>
  static HK_FN void apply(const V* in, V* out, const MapOptions& options) {
    V arguments[Out::kTotal], grad[Op::kOut];
    Op::backward(as_xyzw<Out>(options.real_first, in, arguments),
                 as_xyzw<Sizes<Op::kOut>>(options.result_real_first, in + Out::kTotal, grad), out,
                 options);
    reorder<Out, kToWxyz>(options.real_first, out);
  }
};

}  // namespace hk::HK_TARGET
