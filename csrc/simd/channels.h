#pragma once

#include "simd/pack.h"

namespace hk::HK_TARGET {

// Calls body(c, V{}) for packs of channels, and then for single ones.
template <class S, class Body>
HK_FN void for_channels(int64_t width, const Body& body) {
  int64_t c = 0;
  for (; c + kLanes<Pack<S>> <= width; c += kLanes<Pack<S>>) body(c, Pack<S>{});
  for (; c < width; ++c) body(c, S{});
}

}  // namespace hk::HK_TARGET
