// What the all-pairs kernels know of each series, and how it decides a pair's result.
#pragma once

#include "ops/dtw/recurrence.h"

namespace hk::HK_TARGET {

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

// With an open end a path may pass an infinite frame by.
template <class S>
HK_FN S final_taint(const Recurrence& rule, S taint) {
  return rule.open() && taint == S(INFINITY) ? 0 : taint;
}

template <class S>
HK_FN Summary<S> start_summary(const SeriesBatch& batch, int64_t series) {
  const int64_t length = batch.lengths ? batch.lengths[series] : batch.time;
  if (length < 1 || length > batch.time) return {1, NAN, 0};
  return {static_cast<int>(length), 0, 0};
}

template <class S>
HK_FN void write_total(const DtwJob& args, int64_t x, int64_t y, S total) {
  S* const totals = static_cast<S*>(args.output);
  totals[x * args.x.output_stride + y * args.y.output_stride] = total;
  if (args.symmetric) totals[y * args.x.output_stride + x * args.y.output_stride] = total;
}

// Every frame lies on every path, so one tainted series decides the result.
template <class S>
HK_FN void write_result(const DtwJob& args, int64_t x, int64_t y, const Summary<S>& of_x,
                        const Summary<S>& of_y, S total) {
  const S taint = std::abs(of_x.taint - of_y.taint);
  const S result = taint != 0 ? taint : (args.symmetric && x == y ? 0 : total);
  write_total(args, x, y, result);
}

// A cost from products is off by up to 4e-7 of its frames' norms, so this keeps totals to 1e-5.
constexpr float kProductThreshold = 1.0f / 24;

// With many channels, costs come from products: |x|^2 + |y|^2 - 2 x.y, about a common centre. Each
// is off by a few roundings of |x|^2 + |y|^2, and along any path those norms add up to at most
// 3 * energy + 2 * total. So a total that is not small beside the energy is accurate, and only
// the other pairs, near duplicates, need doing again from differences.
template <class S>
HK_FN bool cancelled(const Recurrence& rule, const Summary<S>& of_x, const Summary<S>& of_y,
                     S total) {
  const S floor =
      rule.metric == Metric::euclidean ? 0 : kProductThreshold * (of_x.energy + of_y.energy);
  return of_x.taint + of_y.taint == 0 &&
         !(total > floor && total + of_x.energy + of_y.energy < S(INFINITY));
}

// A root magnifies the error of a small cost, so there the test is per cell: one that cancels makes
// its pair's total negative.
template <class V>
HK_FN V root_of_product_cost(V squared, V norms) {
  return squared >= norms * Scalar<V>(kProductThreshold / 2) ? square_root(squared)
                                                             : splat<V>(-1e30);
}

// The centre: the mean of the finite values in a sample of frames. Any point would be correct.
template <class V>
HK_FN V centre_of(const SeriesBatch& batch, int channels, int channel) {
  using S = Scalar<V>;
  const int samples = batch.count * batch.time < 1024 ? 8 : 64;
  V sum{}, count{};
  for (int sample = 0; sample < samples; ++sample) {
    const int64_t series = quotient(sample * batch.count, samples);
    const int64_t frame = quotient(
        (sample * 37 & (samples - 1)) * int64_t{start_summary<S>(batch, series).length}, samples);
    const V value = load<V>(static_cast<const S*>(batch.values) +
                            (series * batch.time + frame) * channels + channel);
    sum += taint_of(value) == 0 ? value * S(1.0 / 64) : V{};
    count += taint_of(value) == 0 ? splat<V>(1.0 / 64) : V{};
  }
  return count == 0 ? V{} : sum / count;
}

}  // namespace hk::HK_TARGET
