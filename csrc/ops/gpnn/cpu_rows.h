// Runs the steps of steps.h on the CPU: lanes across channels, and threads across rows.
#pragma once

#include "core/common/device.h"
#include "core/simd/channels.h"

namespace hk::HK_TARGET {

template <class S>
struct Lanes {
  static constexpr int rank = 0, kEdgesInFlight = 1;
  template <class Body>
  HK_FN void each(int64_t width, const Body& body) const {
    for_channels<S>(width, body);
  }
  template <class Body>
  HK_FN S sum(int64_t width, const Body& body) const {
    return sum_over_channels<S>(width, body);
  }
};

template <class S, class Step>
void each_row(const Device&, int64_t rows, int64_t width, const Step& shared_step) {
  constexpr int64_t kValuesPerThread = 1 << 14;
  const auto share = [&](int64_t row, int64_t end) __attribute__((flatten)) {
    const Step step = shared_step;  // a local copy cannot alias the stores
    for (; row < end; ++row) step(row, Lanes<S>{});
  };
  parallel_for(rows, ceil_div(kValuesPerThread, width + 1), share);
}

template <class S, class Step>
void each_node(const Device& device, int64_t rows, int64_t width, const Step& step) {
  each_row<S>(device, rows, width, step);
}

template <class S, class Step>
void each_edge(const Device& device, int64_t rows, int64_t width, const Step& step) {
  each_row<S>(device, rows, width, step);
}

}  // namespace hk::HK_TARGET
