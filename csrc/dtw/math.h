// Hard DTW: D[i][j] = cost(x_i, y_j) + min(D[i-1][j], D[i][j-1], D[i-1][j-1]), with D[-1][-1] = 0
// and infinity elsewhere outside. Rows belong to x and columns to y.
#pragma once

#include "dtw/args.h"
#include "simd/lanes.h"

namespace hk::HK_TARGET {

// Allows low <= j - i <= high.
struct Band {
  int low, high;

  HK_FN static Band of(int radius, int rows, int columns) {
    if (radius == DtwMatrix::kNoBand) return {-rows, columns};
    return {-radius - greater(0, rows - columns), radius + greater(0, columns - rows)};
  }
  HK_FN bool allows(int offset) const {
    return static_cast<unsigned>(offset - low) <= static_cast<unsigned>(high - low);
  }
};

// Non-negative floats order like integers, whose minimum is cheaper: it has more ports on x86, and
// takes three operands on Hopper. NaN is dropped, and is dealt with per series instead.
template <class V>
HK_FN V least(V a, V b) {
  if constexpr (std::is_same_v<V, float>) {
    return same_bits<float>(lesser(same_bits<int>(a), same_bits<int>(b)));
  } else if constexpr (kIsFloat<V> && kLanes<V> >= 8) {
    using Bits = decltype(a < b);
    return V(lesser(Bits(a), Bits(b)));
  } else {
    return lesser(a, b);
  }
}

template <class V>
HK_FN V least(V a, V b, V c) {
  return least(least(a, b), c);
}

// What one pass over a series finds.
template <class S>
struct Summary {
  int length;  // always safe to read
  S taint;     // 0; infinite if a value is; NaN if a value is, or if the given length was bad
  S energy;    // the squared distance of all its frames from the centre
};

template <class V>
HK_FN V taint_of(V value) {
  return value - value == 0 ? V{} : value * value;
}

template <class S>
HK_FN Summary<S> start_summary(const SeriesBatch& batch, int64_t series) {
  const int64_t length = batch.lengths ? batch.lengths[series] : batch.time;
  if (length < 1 || length > batch.time) return {1, NAN, 0};
  return {static_cast<int>(length), 0, 0};
}

// Every frame lies on every path, so one tainted series decides the result.
template <class S>
HK_FN void write_result(const DtwMatrix& args, int64_t x, int64_t y, const Summary<S>& of_x,
                        const Summary<S>& of_y, S total) {
  const S taint = std::abs(of_x.taint - of_y.taint);
  const S result = taint != 0 ? taint : (args.symmetric && x == y ? 0 : total);
  store_as(args.dtype, args.output, x * args.x.output_stride + y * args.y.output_stride, result);
  if (args.symmetric) {
    store_as(args.dtype, args.output, y * args.x.output_stride + x * args.y.output_stride, result);
  }
}

// With many channels, costs come from products: |x|^2 + |y|^2 - 2 x.y, about a common centre. Each
// is off by a few roundings of |x|^2 + |y|^2, and along any path those norms add up to at most
// 3 * energy + 2 * total. So a total that is not small beside the energy is accurate, and only
// the other pairs, near duplicates, need doing again from differences.
template <class S>
HK_FN bool cancelled(const Summary<S>& of_x, const Summary<S>& of_y, S total, S threshold) {
  const bool finite = of_x.taint + of_y.taint == 0;
  return finite && !(total > threshold * (of_x.energy + of_y.energy) && total < S(INFINITY));
}

// The centre: the mean of the finite values in a sample of frames. Any point would be correct.
template <class S>
HK_FN S centre_of(const SeriesBatch& batch, int channels, int channel) {
  constexpr int kSamples = 64;
  S sum = 0;
  int count = 0;
  for (int sample = 0; sample < kSamples; ++sample) {
    const int64_t series = sample * batch.count / kSamples;
    const int64_t frame =
        sample * 37 % kSamples * int64_t{start_summary<S>(batch, series).length} / kSamples;
    const S value =
        static_cast<const S*>(batch.values)[(series * batch.time + frame) * channels + channel];
    if (taint_of(value) == 0) sum += value / kSamples, ++count;
  }
  return count ? sum * (S(kSamples) / count) : 0;
}

}  // namespace hk::HK_TARGET
