// Lower bounds of DTW between a query and a candidate in each lane, for both devices. The query's
// frames are the rows and the candidate's the columns.
#pragma once

#include <limits>

#include "ops/dtw/recurrence.h"
#include "ops/dtw_search/args.h"

namespace hk::HK_TARGET {

template <class S>
constexpr S kEpsilon = std::numeric_limits<S>::epsilon();
template <class S>
constexpr S kSmallest = std::numeric_limits<S>::min();
template <class S>
constexpr S kLargest = std::numeric_limits<S>::max();

// A lower bound above this proves a cost above `bound`, however the two sums were rounded.
template <class S>
HK_FN S limit_for(const DtwSearch& args, S bound) {
  const S roundings = S(4) * args.time + 2 * args.channels + 16;
  return lesser(bound * (1 + roundings * kEpsilon<S>)+kSmallest<S>, kLargest<S>);
}

template <class V>
HK_FN V nearest_within(V value, V low, V high) {
  return lesser(greater(value, low), high);
}

// Calls put(i, low, high) with the extremes of at(i - radius) to at(i + radius), in a time that the
// radius does not change (van Herk 1992). `lows` and `highs` are scratch of `time` values.
template <class At, class Array, class Put>
HK_FN void for_envelope(int time, int radius, const At& at, Array lows, Array highs,
                        const Put& put) {
  for (int begin = 0; begin < time; begin += 2 * radius + 1) {
    const int middle = lesser(begin + radius, time - 1);
    auto low = at(middle), high = low;
    const auto take = [&](int frame) {
      const auto value = at(frame);
      low = lesser(low, value), high = greater(high, value);
    };
    HK_ROLLED
    for (int i = middle + radius; i >= begin; --i) {
      take(greater(i - radius, 0));
      if (i < time) lows[i] = low, highs[i] = high;
    }
    low = high = at(middle);
    HK_ROLLED
    for (int i = begin, end = lesser(begin + 2 * radius + 1, time); i < end; ++i) {
      take(lesser(i + radius, time - 1));
      put(i, lesser(low, lows[i]), greater(high, highs[i]));
    }
  }
}

// Every `step`-th value.
template <class T>
struct Strided {
  T* data;
  int64_t step;

  HK_FN T& operator[](int64_t i) const { return data[i * step]; }
};

// A query's frames and their envelope, each [time, channels].
template <class S>
struct Query {
  const S* frames;
  S *lows, *highs;

  HK_FN Query(const DtwSearch& args, int64_t query, S* envelope)
      : frames(static_cast<const S*>(args.queries) + query * args.size()),
        lows(envelope),
        highs(envelope + args.size()) {}

  HK_FN void fill_envelope(const DtwSearch& args, int channel) const {
    const Strided<const S> values{frames + channel, args.channels};
    const Strided<S> low{lows + channel, args.channels}, high{highs + channel, args.channels};
    for_envelope(
        args.time, args.radius, [&](int i) { return values[i]; }, low, high,
        [&](int i, S least, S most) { low[i] = least, high[i] = most; });
  }

  template <class V>
  HK_FN V projected(V value, int64_t at) const {
    return nearest_within(value, splat<V>(lows[at]), splat<V>(highs[at]));
  }

  // What some cell of this value's column must cost (LB_Keogh). Every path has the two corners,
  // so those count in full (LB_Kim).
  template <class V>
  HK_FN V column_cost(V value, int64_t at, bool corner) const {
    return channel_cost<false>(value - (corner ? splat<V>(frames[at]) : projected(value, at)));
  }
};

// In four chains, for speed and accuracy.
template <class Term>
HK_FN auto sum_of(int count, const Term& term) {
  decltype(term(0)) sums[4] = {};
  int i = 0;
  HK_ROLLED
  for (; i + 4 <= count; i += 4) {
    HK_UNROLL
    for (int k = 0; k < 4; ++k) sums[k] += term(i + k);
  }
  HK_ROLLED
  for (; i < count; ++i) sums[0] += term(i);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Brings one channel to mean 0 and deviation 1, or a flat one to 0. Values count from the first of
// them and in units of their range, so neither their offset nor their size costs any accuracy.
template <class V>
struct Standardizer {
  V origin, mean, scale;

  HK_FN static Standardizer identity() { return {V{}, V{}, splat<V>(1)}; }

  template <class Array>
  HK_FN static Standardizer of(Array values, int time) {
    using S = Scalar<V>;
    const V origin = values[0];
    V low = origin, high = origin;
    const V mean = sum_of(time,
                          [&](int i) {
                            low = lesser(low, values[i]), high = greater(high, values[i]);
                            return values[i] - origin;
                          }) /
                   S(time);
    const V unit = 1 / greater(high - low, splat<V>(kSmallest<S>));
    const V squares = sum_of(
        time, [&](int i) { return channel_cost<false>((values[i] - origin - mean) * unit); });
    return {origin, mean, squares > 0 ? unit / square_root(squares / S(time)) : V{}};
  }

  HK_FN V operator()(V value) const { return (value - origin - mean) * scale; }
};

}  // namespace hk::HK_TARGET
