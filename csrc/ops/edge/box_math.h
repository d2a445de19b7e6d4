// The 18 measures f of a pair of xyxy boxes, and the features [f, ln(max(f, 0) + eps)]:
//   0-3 centres, 4-7 sizes, 8-9 areas (all over the image's), 10 area ratio, 11-12 aspect ratios,
//   13 IoU, 14-17 the sender's offset over the receiver's size, split by sign.
#pragma once

#include "core/broadcast/tangent.h"
#include "ops/edge/args.h"

namespace hk::HK_TARGET {

constexpr int kMeasures = BoxPairs::kFeatures / 2;

// `in` is the receiver's box, the sender's, and the image's height and width.
template <class V>
class BoxPair {
  using S = Scalar<V>;
  static constexpr S kEps = 1e-10;

 public:
  HK_FN BoxPair(const V* in, S limit) : in_(in), limit_(splat<V>(limit)) {
    HK_UNROLL
    for (int axis = 0; axis < 2; ++axis) {
      per_image_[axis] = 1 / in[9 - axis];
      V centre[2];
      HK_UNROLL
      for (int box = 0; box < 2; ++box) {
        size_[box][axis] = relu(high(box, axis) - low(box, axis));
        centre[box] = (low(box, axis) + high(box, axis)) * S(0.5);
        f_[2 * box + axis] = centre[box] * per_image_[axis];
        f_[4 + 2 * box + axis] = size_[box][axis] * per_image_[axis];
      }
      // Differences first: centres rounded at the image's scale would lose a small offset.
      const V shift = (low(1, axis) - low(0, axis)) + (high(1, axis) - high(0, axis));
      offset_[axis] = shift * S(0.5) / (size_[0][axis] + kEps);
      f_[14 + 2 * axis] = relu(offset_[axis]);
      f_[15 + 2 * axis] = relu(-offset_[axis]);
      overlap_[axis] =
          relu(lesser(high(0, axis), high(1, axis)) - greater(low(0, axis), low(1, axis)));
    }
    HK_UNROLL
    for (int box = 0; box < 2; ++box) {
      area_[box] = size_[box][0] * size_[box][1];
      f_[8 + box] = area_[box] * (per_image_[0] * per_image_[1]);
      f_[11 + box] = size_[box][0] / (size_[box][1] + kEps);
    }
    f_[10] = area_[1] / (area_[0] + kEps);
    const V shared = overlap_[0] * overlap_[1], joint = area_[0] + area_[1] - shared;
    union_ = choose(joint <= 0, splat<V>(1), joint);
    f_[13] = shared / union_;
  }

  HK_FN void features(V* out) const {
    HK_UNROLL
    for (int k = 0; k < kMeasures; ++k) {
      out[k] = lesser(limit_, greater(-limit_, f_[k]));  // this order keeps NaN
      out[kMeasures + k] = feature_log(relu(out[k]) + kEps);
    }
  }

  HK_FN void gradients(const V* grad, V* out) const {
    V g[kMeasures];
    HK_UNROLL
    for (int k = 0; k < kMeasures; ++k) {
      const V total = grad[k] + gate(f_[k], grad[kMeasures + k] / (f_[k] + kEps));
      g[k] = choose((f_[k] > limit_) | (f_[k] < -limit_), V{}, total);
    }
    const V by_union = -g[13] * f_[13] / union_, by_shared = g[13] / union_ - by_union;
    const V by_ratio = g[10] / (area_[0] + kEps), per_area = per_image_[0] * per_image_[1];
    const V by_area[2] = {g[8] * per_area + by_union - by_ratio * f_[10],
                          g[9] * per_area + by_union + by_ratio};
    HK_UNROLL
    for (int axis = 0; axis < 2; ++axis) {
      const V by_shift =
          (gate(offset_[axis], g[14 + 2 * axis]) - gate(-offset_[axis], g[15 + 2 * axis])) /
          (size_[0][axis] + kEps);
      const V by_overlap = gate(overlap_[axis], by_shared * overlap_[1 - axis]);
      const V first_starts = choose(low(0, axis) > low(1, axis), by_overlap, V{});
      const V first_ends = choose(high(0, axis) < high(1, axis), by_overlap, V{});
      HK_UNROLL
      for (int box = 0; box < 2; ++box) {
        const V by_aspect = g[11 + box] / (size_[box][1] + kEps);
        V by_size = g[4 + 2 * box + axis] * per_image_[axis] + by_area[box] * size_[box][1 - axis] +
                    (axis == 0 ? by_aspect : -by_aspect * f_[11 + box]);
        if (box == 0) by_size -= by_shift * offset_[axis];
        by_size = gate(size_[box][axis], by_size);
        const V by_centre =
            (g[2 * box + axis] * per_image_[axis] + (box ? by_shift : -by_shift)) * S(0.5);
        out[4 * box + axis] =
            by_centre - by_size - (box ? by_overlap - first_starts : first_starts);
        out[4 * box + 2 + axis] =
            by_centre + by_size + (box ? by_overlap - first_ends : first_ends);
      }
    }
  }

 private:
  static HK_FN V relu(V value) { return gate(value, value); }
  // A GPU's own logarithm errs by 4e-7 near 1 and by 3 units in the last place elsewhere, about as
  // much as rounding the measure does. The exact one would be a third of the kernel's instructions.
  static HK_FN V feature_log(V value) {
#ifdef __CUDA_ARCH__
    if constexpr (std::is_same_v<V, float>) return __logf(value);
#endif
    return logarithm(value);
  }
  HK_FN V low(int box, int axis) const { return in_[4 * box + axis]; }
  HK_FN V high(int box, int axis) const { return in_[4 * box + 2 + axis]; }

  const V* in_;
  V limit_, per_image_[2], size_[2][2], area_[2], offset_[2], overlap_[2], union_, f_[kMeasures];
};

// options.number is where features saturate.
struct BoxFeatures {
  using In = Sizes<4, 4, 2>;
  using Out = Sizes<BoxPairs::kFeatures>;
  template <class V>
  static HK_FN void apply(const V* in, V* out, const MapOptions& options) {
    BoxPair<V>(in, options.number).features(out);
  }
};

struct BoxGradients {
  using In = BoxFeatures::In::With<BoxPairs::kFeatures>;
  using Out = Sizes<BoxPairs::kGradients>;
  template <class V>
  static HK_FN void apply(const V* in, V* out, const MapOptions& options) {
    BoxPair<V>(in, options.number).gradients(in + BoxFeatures::In::kTotal, out);
  }
};

void run(const Device& device, const BoxPairs& args) {
  using Boxes = Sizes<4, 4>;
  if (args.along_tangent)
    return args.backward ? run_wide_map<Tangent<BoxGradients, Boxes>>(device, args.map)
                         : run_wide_map<Tangent<BoxFeatures, Boxes>>(device, args.map);
  args.backward ? run_map<BoxGradients>(device, args.map) : run_map<BoxFeatures>(device, args.map);
}

}  // namespace hk::HK_TARGET
