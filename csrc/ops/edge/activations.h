// The activations of edge_sum, for both devices. value(x) is the activation, and chain(x, g) is g
// times its derivative.
#pragma once

#include "core/graph/reductions.h"

namespace hk::HK_TARGET {

// The usual two, which take fewer instructions than a slope does.
struct ReluOrNone {
  bool relu;

  template <class V>
  HK_FN V value(V x) const {
    return relu ? gate(x, x) : x;
  }
};

// For the sums of gradients, which have no registers to spare for a slope.
struct Relu {
  template <class V>
  HK_FN V chain(V x, V grad) const {
    return gate(x, grad);
  }
};

// A slope of 0 gives a ReLU.
template <class S>
struct LeakyRelu {
  S slope;
  Bits<S> mask;  // so that a ReLU makes 0 of an infinity too

  static LeakyRelu of(double slope) { return {S(slope), slope == 0 ? 0 : ~Bits<S>{}}; }

  template <class V>
  HK_FN V chain(V x, V grad) const {
    // With no choice, on which a compiler would branch for scalars.
    const auto scaled = [&](auto at, auto g) {
      using L = decltype(g);
      const L open = gate(at, g);
      return open + same_bits<L>((same_bits<Bits<L>>(g) ^ same_bits<Bits<L>>(open)) & mask) * slope;
    };
    return lanewise(scaled, x, grad);
  }
  template <class V>
  HK_FN V value(V x) const {
    return chain(x, x);
  }
};

// x sigmoid(x)
struct Silu {
  int order;  // of the derivative: 1 or 2

  // sigmoid(x) and sigmoid(-x), neither by subtracting from 1.
  template <class V>
  struct Sigmoids {
    V up, down;
    HK_FN explicit Sigmoids(V x) {
      const V odds = exponential(x < 0 ? x : -x), larger = quick_reciprocal(1 + odds),
              smaller = odds * larger;
      up = x < 0 ? smaller : larger, down = x < 0 ? larger : smaller;
    }
  };

  template <class V>
  HK_FN V value(V x) const {
    return lanewise([](auto at) { return at * Sigmoids<decltype(at)>(at).up; }, x);
  }
  template <class V>
  HK_FN V chain(V x, V grad) const {
    const auto derivative = [&](auto at) {
      const Sigmoids<decltype(at)> s(at);
      return s.up * (order == 1 ? 1 + at * s.down : s.down * (2 + at * (s.down - s.up)));
    };
    return grad * lanewise(derivative, x);
  }
};

}  // namespace hk::HK_TARGET
