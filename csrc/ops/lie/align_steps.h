// The similarity that best moves weighted source points onto their targets (Kabsch, Umeyama). Its
// rotation is the one nearest to the points' covariance. Moments are summed about centres from an
// earlier pass, so that nothing cancels far from the origin. Each step is one record formula.
// options.flag asks for a scale, and options.number is the rounding of the compute type.
#pragma once

#include "ops/lie/args.h"
#include "ops/lie/nearest.h"

namespace hk::HK_TARGET {

// A source point, its target and their weight.
template <class V>
struct Match {
  Vec3<V> source, target;
  V weight;

  // With no weight it is padding, which need not be finite. Zeroes the coordinates that are not.
  static HK_FN void mask(const V* in, const V* from, V* to) {
    HK_UNROLL
    for (int k = 0; k < 6; ++k) to[k] = choose((in[6] == 0) & !(in[k] * 0 == 0), V{}, from[k]);
  }
  static HK_FN Match read(const V* in) {
    V points[6];
    mask(in, in, points);
    return {Vec3<V>::read(points), Vec3<V>::read(points + 3), in[6]};
  }
  // From the sums of AlignCentres: the centres, and as the weight a point's share of it. Weights
  // that add up to nothing give NaN.
  static HK_FN Match centres(const V* sums) {
    const V share = choose(sums[6] > 0, 1 / sums[6], splat<V>(NAN));
    return {Vec3<V>::read(sums) * share, Vec3<V>::read(sums + 3) * share, share};
  }
  HK_FN void write(V* out) const { source.write(out), target.write(out + 3), out[6] = weight; }
};

// (source, target, weight) -> the weighted points and the weight, to be summed.
struct AlignCentres {
  using In = Sizes<3, 3, 1>;
  using Out = Sizes<AlignMap::kCentres>;
  template <class V>
  static HK_FN void apply(const V* in, V* out, const MapOptions&) {
    const auto [source, target, weight] = Match<V>::read(in);
    Match<V>{source * weight, target * weight, weight}.write(out);
  }
};

// (source, target, weight, centres) -> shares of the moments about those centres, to be summed.
struct AlignMoments {
  using In = Sizes<3, 3, 1, AlignMap::kCentres>;
  using Out = Sizes<AlignMap::kMoments>;
  template <class V>
  static HK_FN void apply(const V* in, V* out, const MapOptions&) {
    const Match<V> match = Match<V>::read(in), centres = Match<V>::centres(in + 7);
    const Vec3<V> source = match.source - centres.source, target = match.target - centres.target;
    const V share = match.weight * centres.weight;
    (source * share).write(out), (target * share).write(out + 3);
    Mat3<V>::outer(target * share, source).write(out + 6, 3);
    out[15] = dot(source * share, source), out[16] = dot(target * share, target);
  }
};

// From (centres, moments). Points that are all one have no rotation and no scale: those are the
// identity and 1.
template <class V>
struct Similarity {
  Match<V> centres;
  Mat3<V> covariance, rotation;
  V inverse_variance, scale;  // the first is 0 if the scale is fixed

  HK_FN Similarity(const V* in, const MapOptions& options) : centres(Match<V>::centres(in)) {
    const V* moments = in + AlignMap::kCentres;
    const Scalar<V> noise = kRoundingsOfNoise * options.number;
    // What rounding left out of the centres.
    const Vec3<V> source = Vec3<V>::read(moments), target = Vec3<V>::read(moments + 3);
    centres.source = centres.source + source, centres.target = centres.target + target;
    covariance = Mat3<V>::read(moments + 6, 3) + Mat3<V>::outer(-target, source);
    const V spreads = square_root(moments[15]) * square_root(moments[16]);
    covariance = choose(inverse_norm(covariance) * spreads * noise >= 1, Mat3<V>{}, covariance);
    rotation = nearest_rotation(covariance, options.number);

    const V variance = moments[15] - dot(source, source);
    const auto fixed = variance <= moments[15] * noise;
    inverse_variance = options.flag ? choose(fixed, V{}, 1 / variance) : V{};
    scale = options.flag ? choose(fixed, splat<V>(1), rotation.inner(covariance) / variance)
                         : splat<V>(1);
  }
};

// (centres, moments) -> a 4x4 pose, with the scale in its last corner.
struct AlignFit {
  using In = Sizes<AlignMap::kCentres, AlignMap::kMoments>;
  using Out = Sizes<16>;
  template <class V>
  static HK_FN void apply(const V* in, V* out, const MapOptions& options) {
    const Similarity<V> fit(in, options);
    fit.rotation.write(out, 4);
    (fit.centres.target - fit.rotation * fit.centres.source * fit.scale).write(out + 3, 4);
    Vec3<V>{}.write(out + 12), out[15] = fit.scale;
  }
};

// The gradients of a set's means and central moments, for a unit of weight.
template <class V>
struct MomentSlopes {
  Vec3<V> source_centre, target_centre, by_source, by_target;
  Mat3<V> by_covariance;
  V by_variance;

  static HK_FN MomentSlopes read(const V* in) {
    return {Vec3<V>::read(in),     Vec3<V>::read(in + 3),     Vec3<V>::read(in + 6),
            Vec3<V>::read(in + 9), Mat3<V>::read(in + 12, 3), in[21]};
  }
  HK_FN void write(V* out) const {
    source_centre.write(out), target_centre.write(out + 3), by_source.write(out + 6);
    by_target.write(out + 9), by_covariance.write(out + 12, 3), out[21] = by_variance;
  }
};

// (centres, moments, the result's gradient) -> MomentSlopes
struct AlignFitGrad {
  using In = Sizes<AlignMap::kCentres, AlignMap::kMoments, 16>;
  using Out = Sizes<AlignMap::kSlopes>;
  template <class V>
  static HK_FN void apply(const V* in, V* out, const MapOptions& options) {
    const Similarity<V> fit(in, options);
    const V* grad = in + AlignMap::kCentres + AlignMap::kMoments;
    const auto [source, target, share] = fit.centres;
    const Vec3<V> by_shift = Vec3<V>::read(grad + 3, 4) * share;
    const Mat3<V> by_rotation =
        Mat3<V>::read(grad, 4).scaled(share) + Mat3<V>::outer(by_shift * -fit.scale, source);
    // The rotation makes <R, covariance> greatest, so its change does not move the scale.
    const V by_overlap =
        (grad[15] * share - dot(by_shift, fit.rotation * source)) * fit.inverse_variance;
    MomentSlopes<V>{
        source,
        target,
        fit.rotation.inverse() * by_shift * -fit.scale,
        by_shift,
        nearest_rotation_grad(fit.covariance, fit.rotation, by_rotation, options.number) +
            fit.rotation.scaled(by_overlap),
        -by_overlap * fit.scale}
        .write(out);
  }
};

// (source, target, weight, MomentSlopes) -> the gradients of the first three. A weight also shrinks
// all other shares, but scaling the second moments together changes nothing.
struct AlignGradients {
  using In = Sizes<3, 3, 1, AlignMap::kSlopes>;
  using Out = Sizes<3, 3, 1>;
  template <class V>
  static HK_FN void apply(const V* in, V* out, const MapOptions&) {
    const Match<V> match = Match<V>::read(in);
    const auto slopes = MomentSlopes<V>::read(in + 7);
    const Vec3<V> source = match.source - slopes.source_centre,
                  target = match.target - slopes.target_centre;
    const Vec3<V> alone = slopes.by_source + source * slopes.by_variance;
    const Vec3<V> by_source =
        alone + source * slopes.by_variance + slopes.by_covariance.transposed() * target;
    const Vec3<V> by_target = slopes.by_target + slopes.by_covariance * source;
    Match<V>{by_source * match.weight, by_target * match.weight,
             dot(alone, source) + dot(by_target, target)}
        .write(out);
    if constexpr (kIsDual<V>) Match<V>::mask(in, out, out);  // a weight of zero can have a slope
  }
};

// Calls body(the step's formula, the Sizes of its first inputs, which depend on the points).
template <class Body>
void with_align_step(AlignMap::Step step, const Body& body) {
  using Step = AlignMap::Step;
  switch (step) {
      // clang-format off
    case Step::centres: return body(AlignCentres{}, AlignCentres::In{});
    case Step::moments: return body(AlignMoments{}, AlignMoments::In{});
    case Step::fit: return body(AlignFit{}, AlignFit::In{});
    case Step::fit_grad: return body(AlignFitGrad{}, AlignFit::In{});
    case Step::gradients: return body(AlignGradients{}, AlignGradients::In{});
      // clang-format on
  }
}

}  // namespace hk::HK_TARGET
