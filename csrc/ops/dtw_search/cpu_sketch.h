// The first and cheapest lower bound on the CPU: LB_Keogh between the means of a few segments
// (Keogh 2002), for a tile of candidates with neighbours in neighbouring lanes.
#pragma once

#include "core/simd/across.h"
#include "ops/dtw_search/bounds.h"

namespace hk::HK_TARGET {

struct SketchShape {
  static constexpr int kPadding = 64;
  int width, segments;  // a segment's frames, and their number
  int64_t tile;         // candidates
  int64_t row;          // the values in each of a sketch's arrays
  int64_t rows_per_channel;

  explicit SketchShape(const DtwSearch& args)
      : width(greater(args.time >> (args.time < 512 ? 4 : 5), 1)),
        segments(args.time / width),
        tile(
            round_up(lesser(args.count, args.slides() ? 2048 + int64_t{4} * args.time : 2048), 16)),
        row(round_up(tile + (args.slides() ? args.time : 0), 16) + kPadding + 16),
        rows_per_channel(args.slides() ? 3 : segments) {}

  int64_t size(const DtwSearch& args) const { return (2 + rows_per_channel * args.channels) * row; }
  int64_t query_size(const DtwSearch& args) const { return int64_t{2} * segments * args.channels; }
};

template <class S>
class Sketch {
  using V = Pack<S>;

 public:
  // The memory starts as zeros.
  Sketch(const DtwSearch& args, const SketchShape& shape, S* memory)
      : args_(args), shape_(shape), slack_(memory), spare_(memory + shape.row) {}

  // The means of the envelope over each segment: [channels, segments, 2].
  void describe(const Query<S>& query, S* means) const {
    for (int d = 0; d < args_.channels; ++d) {
      for (int64_t first = 0; first + shape_.width <= args_.time; first += shape_.width) {
        double low = 0, high = 0;
        for (int64_t i = first; i < first + shape_.width; ++i) {
          low += query.lows[i * args_.channels + d], high += query.highs[i * args_.channels + d];
        }
        *means++ = low / shape_.width, *means++ = high / shape_.width;
      }
    }
  }

  void of_windows(const S* stream, int64_t count) {
    for (int64_t t = 0; t < count; t += kLanes<V>) store(slack_ + t, V{});
    for (int d = 0; d < args_.channels; ++d) {
      slide_moments(stream + d, count, d);
      S *const means = row(d, 1), *const scales = row(d, 2);
      const S time = args_.time, roundings = std::sqrt(time) * kEpsilon<S>;
      for (int64_t t = 0; t < count; t += kLanes<V>) {
        const V variance = load<V>(scales + t) * (1 / time), deviation = square_root(variance);
        V error = (magnitude(load<V>(means + t)) + deviation) * (32 + S(shape_.width));
        if (args_.normalize) {
          const V scale = 1 / deviation;
          store(scales + t, scale);
          error = variance > kSmallest<S> / kEpsilon<S> ? error * scale + time : infinity<V>();
        }
        store(slack_ + t, load<V>(slack_ + t) + error * roundings);
      }
    }
  }

  // Takes candidates t, t + 1, ... of the tile from their interleaved frames.
  void of_pack(const V* frames, int64_t t) {
    V squares{};
    for (int d = 0; d < args_.channels; ++d) {
      const V* value = frames + d;
      for (int segment = 0; segment < shape_.segments; ++segment) {
        V sum{}, energy{};
        for (int i = 0; i < shape_.width; ++i, value += args_.channels) {
          sum += *value, energy += *value * *value;
        }
        store(row(d, segment) + t, sum * (S(1) / shape_.width));
        squares += energy;
      }
    }
    store(slack_ + t, square_root(squares) * ((shape_.width + 4) * kEpsilon<S>));
  }

  // For each candidate, a number that the root of its cost is not under. Never NaN.
  S* root_bounds(const S* query_means, int64_t count) const {
    args_.normalize ? fill_bounds<true>(query_means, count)
                    : fill_bounds<false>(query_means, count);
    return spare_;
  }

 private:
  S* row(int channel, int index) const {
    return slack_ + (2 + channel * shape_.rows_per_channel + index) * shape_.row;
  }

  // Each window's segment means, mean and sum of squared deviations. Windows double in length, and
  // grow by a frame for each set bit of `time`. Unlike running sums, this does not cancel, and a
  // NaN spoils only the windows that hold it.
  void slide_moments(const S* stream, int64_t count, int channel) {
    S *const values = spare_, *const means = row(channel, 1), *const squares = row(channel, 2);
    const int64_t frames = count + args_.time - 1, channels = args_.channels;
    const S origin = args_.normalize && std::isfinite(*stream) ? *stream : 0;
    int64_t frame = 0;
    for (; channels == 1 && frame + kLanes<V> <= frames; frame += kLanes<V>)
      store(values + frame, load<V>(stream + frame) - origin);
    for (; frame < frames; ++frame) values[frame] = stream[frame * channels] - origin;
    const S *old_means = values, *old_squares = nullptr;
    for (int bit = 30 - __builtin_clz(args_.time), length = 1;; --bit) {
      if (length == shape_.width) memcpy(row(channel, 0), old_means, frames * sizeof(S));
      if (bit < 0) break;
      const int half = std::exchange(length, args_.time >> bit);
      const S weight = S(half) / 2, share = S(1) / length;
      for (int64_t t = 0; t + length <= frames; t += kLanes<V>) {
        const V first = load<V>(old_means + t), gap = load<V>(old_means + t + half) - first;
        V mean = first + gap * S(0.5), sum = gap * weight * gap;
        if (old_squares) sum += load<V>(old_squares + t) + load<V>(old_squares + t + half);
        if (length & 1) {
          const V step = load<V>(values + t + length - 1) - mean;
          mean += step * share, sum += step * (1 - share) * step;
        }
        store(means + t, mean), store(squares + t, sum);
      }
      old_means = means, old_squares = squares;
    }
    if (old_squares) return;
    memcpy(means, values, frames * sizeof(S));
    memset(squares, 0, frames * sizeof(S));
  }

  template <bool Normalize>
  void fill_bounds(const S* query_means, int64_t count) const {
    constexpr int kPacks = 4;  // share the query's values
    static_assert(kPacks * kLanes<V> <= SketchShape::kPadding);
    const int64_t pitch = args_.slides() ? shape_.width : shape_.row;
    for (int64_t t = 0; t < count; t += kPacks * kLanes<V>) {
      V sums[kPacks] = {}, shifts[kPacks], scales[kPacks];
      const S* envelope = query_means;
      for (int d = 0; d < args_.channels; ++d) {
        HK_UNROLL
        for (int p = 0; p < kPacks; ++p) {
          if constexpr (Normalize) {
            scales[p] = load<V>(row(d, 2) + t + p * kLanes<V>);
            shifts[p] = load<V>(row(d, 1) + t + p * kLanes<V>) * scales[p];
          }
        }
        const S* means = row(d, 0) + t;
        for (int segment = 0; segment < shape_.segments; ++segment, means += pitch, envelope += 2) {
          const V low = splat<V>(envelope[0]), high = splat<V>(envelope[1]);
          HK_UNROLL
          for (int p = 0; p < kPacks; ++p) {
            V mean = load<V>(means + p * kLanes<V>);
            if constexpr (Normalize) mean = mean * scales[p] - shifts[p];
            sums[p] += channel_cost<false>(mean - nearest_within(mean, low, high));
          }
        }
      }
      HK_UNROLL
      for (int p = 0; p < kPacks; ++p) {
        const int64_t at = t + p * kLanes<V>;
        const V root = square_root(sums[p] * S(shape_.width));
        store(spare_ + at, greater(root - load<V>(slack_ + at), V{}));
      }
    }
  }

  const DtwSearch& args_;
  const SketchShape shape_;
  S* const slack_;  // how far rounding may have moved the root of each candidate's bound
  S* const spare_;
};

}  // namespace hk::HK_TARGET
