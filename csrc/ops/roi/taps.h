// The mean of a bin's bilinear samples is separable: a few weighted rows times a few weighted
// columns. These "taps" are found once per edge and axis, and serve all channels.
#pragma once

#include "core/simd/lanes.h"
#include "ops/roi/args.h"

namespace hk::HK_TARGET {

// One axis of one union box, sampled as torchvision does.
template <class S>
struct SampledAxis {
  static constexpr S kFarthest = 1 << 24;
  S start, length;
  int size, bins, sampling_ratio;

  static HK_FN SampledAxis of(const UnionRoi& args, const Edge& edge, int axis) {
    const S* a = static_cast<const S*>(args.receiver_boxes) + 4 * edge.own;
    const S* b = static_cast<const S*>(args.sender_boxes) + 4 * edge.other;
    const S shift = args.aligned ? 0.5 : 0, scale = args.scale;
    bool usable = true;
    for (int k = 0; k < 4; ++k)
      usable &= std::abs(a[k] * scale) <= kFarthest && std::abs(b[k] * scale) <= kFarthest;
    const S start = lesser(a[axis], b[axis]) * scale - shift;
    const S end = greater(a[axis + 2], b[axis + 2]) * scale - shift;
    return {start, usable ? greater<S>(end - start, args.aligned ? 0 : 1) : S(NAN), args.size[axis],
            args.bins[axis], args.sampling_ratio};
  }

  // Calls emit(bin, pixel, weight), once for each bin and pixel with any weight.
  template <class Emit>
  HK_FN void for_each_tap(const Emit& emit) const {
    if (length != length) {
      for (int bin = 0; bin < bins; ++bin) emit(bin, 0, length);
      return;
    }
    const int samples = sampling_ratio > 0 ? sampling_ratio : std::ceil(length / bins);
    const double step = static_cast<double>(length) / bins / greater(samples, 1);
    // However large the box, only samples near the map are visited.
    const auto sample_near = [&](double position, double margin, double otherwise) {
      const double last = static_cast<double>(samples) * bins;
      return int64_t(step > 0 ? clamp((position - start) / step + margin, 0.0, last) : otherwise);
    };
    const int64_t first = sample_near(-1, -1, 0), end = sample_near(size, 2, samples * bins);
    for (int bin = 0; bin < bins; ++bin) {
      int pixel = 0;
      double weights[2] = {};  // of `pixel` and the next
      const auto move_to = [&](int low) {
        for (int turn = 0; turn < 2 && pixel < low; ++turn, ++pixel) {
          if (weights[0] > 0) emit(bin, pixel, S(weights[0] / samples));
          weights[0] = weights[1], weights[1] = 0;
        }
        pixel = low;
      };
      const int64_t stop = lesser(end, (bin + int64_t{1}) * samples);
      for (int64_t k = greater(first, bin * int64_t{samples}); k < stop; ++k) {
        const double position = start + (k + 0.5) * step;
        if (position < -1 || position > size) continue;
        const double inside = clamp(position, 0.0, size - 1.0);
        move_to(static_cast<int>(inside));
        weights[0] += 1 - (inside - pixel), weights[1] += inside - pixel;
      }
      move_to(pixel + 2);
    }
  }
};

template <class S>
struct alignas(2 * sizeof(S)) Tap {
  S weight;
  int index;
};

template <class S>
struct TapList {
  const Tap<S>*first, *last;
  HK_FN const Tap<S>* begin() const { return first; }
  HK_FN const Tap<S>* end() const { return last; }
  HK_FN bool empty() const { return first == last; }
};

// Forward, each bin lists its pixels. Backward, each pixel lists its bins.
template <class S>
struct TapTable {
  Tap<S>* taps;
  int* offsets;
  // Two opposite edges have one union box, and the first does the work of both. For it, this is
  // the second; for the second, kDoneByTwin; and for any other edge, the edge itself.
  int64_t* twins;
  int64_t most_taps, most_offsets;
  static constexpr int64_t kDoneByTwin = -1;

  HK_FN TapList<S> at(int64_t edge, int axis, int key) const {
    const int* range = offsets + (2 * edge + axis) * most_offsets + key;
    const Tap<S>* list = taps + (2 * edge + axis) * most_taps;
    return {list + range[0], list + range[1]};
  }
};

// The counts behind `image_ends` may be on the device, unchecked, so these two stay in range.
HK_FN int64_t receivers_before(const UnionRoi& args, int64_t image) {
  if (!args.edges.packed) return image * args.edges.rows;
  if (image == 0 || image == args.images) return image ? args.edges.receivers : 0;
  return clamp<int64_t>(args.image_ends[image - 1], 0, args.edges.receivers);
}

HK_FN int64_t image_of(const UnionRoi& args, int64_t receiver) {
  int64_t low = 0, high = args.images - 1;
  while (low < high) {
    const int64_t middle = (low + high + 1) / 2;
    receivers_before(args, middle) <= receiver ? low = middle : high = middle - 1;
  }
  return low;
}

// The edge from own to other, if it lies where a complete graph would have it; otherwise -1.
HK_FN int64_t opposite_of(const Edges& edges, const Edge& edge) {
  const Star star = edges.star(Side::receiver, edge.other);
  const int64_t k = star.degree ? edge.own - star[0].other : -1;
  return k >= 0 && k < star.degree && star[k].other == edge.own ? star[k].id : -1;
}

template <class S>
HK_FN void find_taps(const UnionRoi& args, const TapTable<S>& table, int64_t id, int axis) {
  const Edge edge = args.edges[id];
  int64_t twin = id;
  if (args.receiver_boxes == args.sender_boxes && args.edges.receivers == args.edges.senders &&
      image_of(args, edge.own) == image_of(args, edge.other)) {
    const int64_t opposite = opposite_of(args.edges, edge);
    if (opposite >= 0 && opposite_of(args.edges, args.edges[opposite]) == id) twin = opposite;
  }
  if (axis == 0) table.twins[id] = twin < id ? table.kDoneByTwin : twin;
  if (twin < id) return;

  // A counting sort by key. While it fills, ends[key] moves from the key's start to its end.
  const auto sampled = SampledAxis<S>::of(args, edge, axis);
  const int keys = args.backward ? sampled.size : sampled.bins;
  int* ends = table.offsets + (2 * id + axis) * table.most_offsets + 1;
  Tap<S>* taps = table.taps + (2 * id + axis) * table.most_taps;
  for (int key = -1; key < keys; ++key) ends[key] = 0;
  for (int filling = 0; filling < 2; ++filling) {
    sampled.for_each_tap([&](int bin, int pixel, S weight) {
      const int place = ends[args.backward ? pixel : bin]++;
      if (filling) taps[place] = {weight, args.backward ? bin : pixel};
    });
    for (int key = 0, total = 0; key < keys && !filling; ++key) {
      const int count = ends[key];
      ends[key] = total;
      total += count;
    }
  }
}

template <class S>
class TapStorage {
 public:
  TapStorage(const Device& device, const UnionRoi& args)
      : table(sized(args)),
        taps_(device, 2 * args.edges.count * table.most_taps * sizeof(Tap<S>)),
        offsets_(device, 2 * args.edges.count * table.most_offsets * sizeof(int)),
        twins_(device, args.edges.count * sizeof(int64_t)) {
    table.taps = taps_.as<Tap<S>>();
    table.offsets = offsets_.as<int>();
    table.twins = twins_.as<int64_t>();
  }
  TapTable<S> table;

 private:
  // Neighbouring bins share at most two pixels.
  static TapTable<S> sized(const UnionRoi& args) {
    const int64_t size = greater(args.size[0], args.size[1]);
    const int64_t bins = greater(args.bins[0], args.bins[1]);
    const int64_t sampled = args.sampling_ratio > 0 ? 2 * args.sampling_ratio * bins : INT64_MAX;
    return {nullptr, nullptr, nullptr, lesser(size + 2 * bins, sampled),
            (args.backward ? size : bins) + 1};
  }
  Allocation taps_, offsets_, twins_;
};

}  // namespace hk::HK_TARGET
