// The weighted mean m of poses g solves sum w log(m^-1 g) = 0. Newton's method starts from the
// nearest pose to the weighted sum. Moving m to m exp(d) changes the sum by -H d, with H the
// weighted sum of inverse left Jacobians, and the same H gives the gradient. Each step is one
// record formula.
#pragma once

#include "ops/lie/formulas.h"

namespace hk::HK_TARGET {

// (pose, weight) -> the weighted 3x4 matrix and the weight, to be summed.
template <class G>
struct MeanSeedTerms {
  using In = Sizes<G::kSize, 1>;
  using Out = Sizes<LieMap::kSeedSums>;
  template <class V>
  static HK_FN void apply(const V* in, V* out, const MapOptions&) {
    const auto pose = G::read(in);
    V weight = in[G::kSize];
    if constexpr (G::kMatrix)  // with no weight, it is padding
      weight = pose.r.is_no_rotation() & (weight != 0) ? splat<V>(NAN) : weight;
    G::matrix(pose).scaled(weight).write(out, 3);
    (pose.t * weight).write(out + 9);
    out[12] = weight;
  }
};

// Weights that add up to nothing have no mean, and give NaN.
template <class G>
struct MeanSeed {
  using In = Sizes<LieMap::kSeedSums>;
  using Out = Sizes<G::kSize>;
  template <class V>
  static HK_FN void apply(const V* in, V* out, const MapOptions&) {
    const V share = 1 / in[12];
    G::write(G::from(nearest_quaternion(Mat3<V>::read(in, 3).scaled(share)),
                     Vec3<V>::read(in + 9) * share),
             out);
  }
};

// The sums of a Newton step. H is [[diagonal, corner], [0, diagonal]].
template <class G, class V>
struct NewtonSums {
  Twist<V> residual;
  Mat3<V> diagonal, corner;

  HK_FN void write(V* fields) const {
    G::write(residual, fields);
    diagonal.write(fields + G::kTangent, 3);
    if constexpr (G::kRigid) corner.write(fields + 15, 3);
  }
  // Also gives 1 / trace, by which everything is scaled so that no determinant overflows.
  static HK_FN NewtonSums read(const V* fields, V& scale) {
    const Mat3<V> diagonal = Mat3<V>::read(fields + G::kTangent, 3);
    scale = 1 / diagonal.trace();
    return {G::read_twist(fields).scaled(scale), diagonal.scaled(scale),
            G::kRigid ? Mat3<V>::read(fields + 15, 3).scaled(scale) : Mat3<V>{}};
  }
};

template <class G>
constexpr int kNewtonSums = LieMap::newton_sums(G::kRigid);

// (mean, pose, weight) -> NewtonSums, to be summed.
template <class G>
struct MeanTerms {
  using In = Sizes<G::kSize, G::kSize, 1>;
  using Out = Sizes<kNewtonSums<G>>;
  template <class V>
  static HK_FN void apply(const V* in, V* out, const MapOptions&) {
    const Twist<V> twist = G::log(G::step(G::read(in), G::read(in + G::kSize)));
    const Jacobian<V> jacobian(twist.w, true);
    const V weight = in[2 * G::kSize];
    NewtonSums<G, V>{twist.scaled(weight), jacobian.matrix().scaled(weight),
                     jacobian.along(twist.v).scaled(weight)}
        .write(out);
  }
};

// (mean, NewtonSums) -> the next mean. A quaternion comes out with s >= 0.
template <class G>
struct MeanStep {
  using In = Sizes<G::kSize, kNewtonSums<G>>;
  using Out = Sizes<G::kSize>;
  template <class V>
  static HK_FN void apply(const V* in, V* out, const MapOptions&) {
    V scale;
    const auto sums = NewtonSums<G, V>::read(in + G::kSize, scale);
    const Vec3<V> w = sums.diagonal.solve(sums.residual.w);
    auto next = G::compose(
        G::read(in), G::exp(Twist<V>{sums.diagonal.solve(sums.residual.v - sums.corner * w), w}));
    const Quaternion<V> q = G::quaternion(next);
    G::write(G::from(q.unit().scaled(q.sign()), next.t), out);
  }
};

// (mean, NewtonSums, the mean's gradient) -> the gradient of the residual, H^-T times that of d.
template <class G>
struct MeanMultiplier {
  using In = Sizes<G::kSize, kNewtonSums<G>, G::kSize>;
  using Out = Sizes<G::kTangent>;
  template <class V>
  static HK_FN void apply(const V* in, V* out, const MapOptions&) {
    V scale;
    const auto sums = NewtonSums<G, V>::read(in + G::kSize, scale);
    const auto back = G::read(in).r.inverse();
    const auto g = G::read_raw(in + G::kSize + kNewtonSums<G>);
    Vec3<V> by_w;
    if constexpr (G::kMatrix) by_w = (back * g.r).skew();
    if constexpr (!G::kMatrix) by_w = (back * g.r).u * splat<V>(0.5);
    const Mat3<V> transposed = sums.diagonal.transposed();
    const Vec3<V> v = transposed.solve(back * g.t);
    const Vec3<V> w = transposed.solve(G::kRigid ? by_w - sums.corner.transposed() * v : by_w);
    G::write(Twist<V>{v, w}.scaled(scale), out);
  }
};

// (pose, weight, mean, multiplier) -> the gradients of pose and weight.
template <class G>
struct MeanGradients {
  using In = Sizes<G::kSize, 1, G::kSize, G::kTangent>;
  using Out = Sizes<G::kSize, 1>;
  template <class V>
  static HK_FN void apply(const V* in, V* out, const MapOptions&) {
    const auto pose = G::read(in), mean = G::read(in + G::kSize + 1), step = G::step(mean, pose);
    const Twist<V> multiplier = G::read_twist(in + 2 * G::kSize + 1);
    G::write_grad(
        in, G::step_grad(mean, pose, G::log_grad(step, multiplier.scaled(in[G::kSize]))).second,
        out);
    out[G::kSize] = G::inner(multiplier, G::log(step));
  }
};

}  // namespace hk::HK_TARGET
