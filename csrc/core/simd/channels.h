// Loops over a row of any width: by packs, then by parts, and then by single channels.
#pragma once

#include "core/simd/pack.h"

namespace hk::HK_TARGET {

// From channel c on, of which less than a pack is left.
template <class S, class Body>
HK_FN void for_last_channels(int64_t c, int64_t width, const Body& body) {
  if constexpr (kPackBytes > 16) {
    for (; c + kLanes<Part<S>> <= width; c += kLanes<Part<S>>) body(c, Part<S>{});
  }
  HK_UNROLL
  for (int k = 0; k < kLanes<Part<S>> - 1; ++k) {
    if (c + k == width) return;
    body(c + k, S{});
  }
}

// Calls body(c, V{}).
template <class S, class Body>
HK_FN void for_channels(int64_t width, const Body& body) {
  const int64_t whole = width & -kLanes<Pack<S>>;
  HK_UNROLL_TWICE
  for (int64_t c = 0; c < whole; c += kLanes<Pack<S>>) body(c, Pack<S>{});
  if (whole < width) for_last_channels<S>(whole, width, body);
}

// Adds up body(c, V{}).
template <class S, class Body>
HK_FN S sum_over_channels(int64_t width, const Body& body) {
  using V = Pack<S>;
  const int64_t whole = width & -kLanes<V>;
  S total = 0;
  if (whole) {
    V even = body(0, V{}), odd{};
    int64_t c = kLanes<V>;
    for (; c + kLanes<V> < whole; c += 2 * kLanes<V>) {
      odd += body(c, V{});
      even += body(c + kLanes<V>, V{});
    }
    if (c < whole) odd += body(c, V{});
    total = sum_lanes(even + odd);
  }
  if (whole == width) return total;
  for_last_channels<S>(whole, width,
                       [&](int64_t c, auto lanes) { total += sum_lanes(body(c, lanes)); });
  return total;
}

}  // namespace hk::HK_TARGET
