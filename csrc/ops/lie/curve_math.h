// Where the samples of a resampled curve lie, and the frames and pairs of bones, for both devices.
#pragma once

#include "ops/lie/args.h"
#include "ops/lie/group.h"

namespace hk::HK_TARGET {

// Sample f lies at f * span / steps, in exact integers.
struct SampleGrid {
  int64_t span, steps;
  bool valid;

  HK_FN SampleGrid(const Sampling& args, int64_t curve) : steps(greater(args.frames - 1, 1)) {
    const int64_t length = args.lengths ? args.lengths[curve] : args.time;
    valid = length >= 1 && length <= args.time;
    span = valid ? length - 1 : 0;
  }
};

template <class S>
HK_FN void plan_sample(const PlanSamples& args, int64_t index) {
  const int64_t curve = quotient(index, args.frames);
  const SampleGrid grid(args, curve);
  const int64_t position = (index - curve * args.frames) * grid.span;
  const int64_t before = quotient(position, grid.steps), rest = position - before * grid.steps;
  args.before[index] = before;
  args.after[index] = before + (rest > 0);
  static_cast<S*>(args.fractions)[index] = grid.valid ? S(rest) / S(grid.steps) : S(NAN);
}

// The samples that drew on one frame of one curve.
template <class T>
class SamplesOfFrame {
 public:
  HK_FN SamplesOfFrame(const GatherSampleGrads& args, int64_t row) : args_(args), row_(row) {
    const int64_t curve = quotient(row, args.time), frame = row - curve * args.time;
    const SampleGrid grid(args, curve);
    // The first sample whose position, in units of 1 / steps, is at least this.
    const auto first_from = [&](int64_t position) {
      const int64_t sample =
          position <= 0 ? 0
                        : (grid.span ? quotient(position + grid.span - 1, grid.span) : args.frames);
      return curve * args.frames + lesser<int64_t>(sample, args.frames);
    };
    const int64_t at = frame * grid.steps;
    before_ = {first_from(at), first_from(at + grid.steps)};
    after_ = {first_from(at - grid.steps + 1), first_from(at + 1)};
  }

  template <class V>
  HK_FN void sum(int64_t value) const {
    V total{};
    const auto add = [&](const void* grads, Both<int64_t> samples) {
      for (int64_t sample = samples.first; sample < samples.second; ++sample) {
        total += load<V>(static_cast<const Compute<T>*>(grads) + sample * args_.width + value);
      }
    };
    add(args_.by_before, before_);
    add(args_.by_after, after_);
    store(static_cast<T*>(args_.output) + row_ * args_.width + value, total);
  }

 private:
  const GatherSampleGrads& args_;
  int64_t row_;
  Both<int64_t> before_, after_;
};

using Frames = Group<true, false>;
template <class V>
using Frame = Frames::Pose<V>;

// A bone's frame turns its rest direction a into its own b by the shortest arc, whose quaternion is
// along (a x h, |h|^2 / 2) with h = a + b. A bone of no length is at rest. One that points
// backwards has no shortest arc, and takes a half turn about a fixed axis.
template <class V>
class BoneFrame {
  using S = Scalar<V>;

 public:
  HK_FN BoneFrame(const BonePairs& args, int bone, const Vec3<V>& start, const Vec3<V>& end)
      : at_end_(args.at_end), origin_(at_end_ ? end : start) {
    const S* given = static_cast<const S*>(args.directions);
    Vec3<S> rest = given ? Vec3<S>::read(given + 3 * bone) : Vec3<S>{1, 0, 0};
    rest = dot(rest, rest) == 0 ? Vec3<S>{1, 0, 0} : rest * (1 / square_root(dot(rest, rest)));
    const Vec3<S> axis = rest.z * rest.z < S(0.5)
                             ? Vec3<S>{-rest.x * rest.z, -rest.y * rest.z, 1 - rest.z * rest.z}
                             : Vec3<S>{1 - rest.x * rest.x, -rest.x * rest.y, -rest.x * rest.z};
    rest_ = widen(rest);

    const Vec3<V> span = end - start;
    const auto collapsed = dot(span, span) < S(1e-30);
    const V inverse_length = 1 / square_root(dot(span, span));
    direction_ = choose(collapsed, rest_, span * inverse_length);
    const Vec3<V> h = rest_ + direction_;
    const auto backwards = dot(h, h) < S(1e-10);
    arc_ = {choose(backwards, widen(axis), cross(rest_, h)), backwards ? V{} : dot(h, h) * S(0.5)};
    slope_ = collapsed | backwards ? V{} : inverse_length;
  }

  HK_FN Frame<V> frame() const { return {arc_.unit(), origin_}; }

  // Of the start joint and the end joint.
  HK_FN Both<Vec3<V>> grad(const Frame<V>& g) const {
    const Quaternion<V> by_arc = arc_.unit_grad(g.r);
    const Vec3<V> by_h = cross(by_arc.u, rest_) + (rest_ + direction_) * by_arc.s;
    const Vec3<V> by_span = (by_h - direction_ * dot(direction_, by_h)) * slope_;
    return {at_end_ ? -by_span : g.t - by_span, at_end_ ? by_span + g.t : by_span};
  }

 private:
  static HK_FN Vec3<V> widen(const Vec3<S>& v) {
    return {splat<V>(v.x), splat<V>(v.y), splat<V>(v.z)};
  }

  bool at_end_;
  Vec3<V> origin_, rest_, direction_;
  Quaternion<V> arc_;
  V slope_;
};

template <class V>
HK_FN Frame<V> world_frame() {
  return {{Vec3<V>{}, splat<V>(1)}, Vec3<V>{}};
}

// The pose of frame n in frame m, as the record that was asked for.
template <BonePairs::Output Kind>
struct PairRecord {
  using Matrices = Group<true, true>;
  static constexpr bool kTwist = Kind == BonePairs::Output::twist,
                        kMatrix = Kind == BonePairs::Output::matrix;
  static constexpr int kSize = kTwist ? 6 : (kMatrix ? 12 : 7);

  template <class V>
  static HK_FN void write(const Frame<V>& m, const Frame<V>& n, V* out) {
    const Frame<V> step = Frames::relative(m, n);
    if constexpr (kTwist) Frames::write(Frames::log(step), out);
    if constexpr (kMatrix) Matrices::write(Matrices::from(step.r, step.t), out);
    if constexpr (!kTwist && !kMatrix) Frames::write(step, out);
  }

  template <class V>
  static HK_FN Both<Frame<V>> grad(const Frame<V>& m, const Frame<V>& n, const V* grad) {
    const Frame<V> step = Frames::relative(m, n);
    Frame<V> g;
    if constexpr (kTwist) g = Frames::log_grad(step, Frames::read_twist(grad));
    if constexpr (kMatrix) g = {step.r.matrix_grad(Matrices::read(grad).r), Matrices::read(grad).t};
    if constexpr (!kTwist && !kMatrix) g = Frames::read_raw(grad);
    return Frames::relative_grad(m, n, g);
  }
};

// Calls body(PairRecord, a value of the compute type).
template <class Body>
void with_pair_record(const BonePairs& args, const Body& body) {
  with_compute_type(args.dtype, [&](auto scalar) {
    using Output = BonePairs::Output;
    if (args.kind == Output::twist) return body(PairRecord<Output::twist>{}, scalar);
    if (args.kind == Output::matrix) return body(PairRecord<Output::matrix>{}, scalar);
    body(PairRecord<Output::quaternion>{}, scalar);
  });
}

}  // namespace hk::HK_TARGET
