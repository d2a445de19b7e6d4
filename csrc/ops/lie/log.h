// The logarithms. Every layout goes through a quaternion, which is well conditioned at 0 and pi.
#pragma once

#include "ops/lie/algebra.h"
#include "ops/lie/trigonometry.h"

namespace hk::HK_TARGET {

// w = f u with f = 2 atan2(|u|, s) / |u|, for the sign of q that turns by at most pi, and
//   v = h t - w x t / 2 + d w w^T t,   h = (angle/2) cot(angle/2),   d = (1 - h) / angle^2.
template <class V>
class Logarithm {
  using S = Scalar<V>;

 public:
  Vec3<V> w;
  V half_angle;

  HK_FN explicit Logarithm(const Quaternion<V>& q) : q_(q), norm2_(dot(q.u, q.u)) {
    const V n = square_root(norm2_), s = choose(q.s < 0, -q.s, q.s);
    const auto [low, z, tail, atan_over_z, angle] = Arctangent<V>(n, s);
    half_angle = angle;

    const V f = 2 * choose(low, atan_over_z, half_angle) / choose(low, s, n);
    f_ = choose(q.s < 0, -f, f);
    w = q.u * f_;
    h_ = f * s * S(0.5);
    const V root = 2 * choose(low, atan_over_z, half_angle);
    d_ = choose(low, tail, 1 - h_) / (root * root);

    // Twice the derivative of f by |u|^2. Near zero the plain form would cancel.
    shrink_ = 2 / (norm2_ + q.s * q.s);
    const V series = shrink_ * q.s * (tail * (1 + z * z) - 1);
    df_ = choose(low, series, shrink_ * q.s - f_) / choose(low, s * s, norm2_);
  }

  // w = scale() u
  HK_FN V scale() const { return f_; }

  HK_FN Quaternion<V> quaternion_grad(const Vec3<V>& g) const {
    const V along = dot(q_.u, g);
    return {g * f_ + q_.u * (df_ * along), -shrink_ * along};
  }

  HK_FN Vec3<V> velocity(const Vec3<V>& t) const {
    return t * h_ - cross(w, t) * splat<V>(0.5) + w * (d_ * dot(w, t));
  }

  HK_FN Vec3<V> velocity_grad_by_t(const Vec3<V>& g) const {
    return g * h_ + cross(w, g) * splat<V>(0.5) + w * (d_ * dot(w, g));
  }

  HK_FN Vec3<V> velocity_grad_by_w(const Vec3<V>& t, const Vec3<V>& g) const {
    const V wt = dot(w, t), wg = dot(w, g);
    const V dh = h_ * d_ - S(0.25);  // twice the derivative by angle^2
    const V radial = dh * dot(t, g) - over((dh + 2 * d_) * wt * wg, dot(w, w));
    return (t * wg + g * wt) * d_ - cross(t, g) * splat<V>(0.5) + w * radial;
  }

 private:
  // For numerators that vanish with the denominator, and faster.
  static HK_FN V over(V numerator, V squared) { return numerator / (squared + S(1e-30)); }

  Quaternion<V> q_;
  V norm2_, f_, h_, d_, shrink_, df_;
};

// A logarithm's length is given by |v|^2 = |t|^2 + value |w x t|^2, where with x = angle / 2,
// value = ((x / sin x)^2 - 1) / angle^2. Its closed form cancels, so this sums the power series.
// Precondition: the angle is at most pi.
template <class V>
struct Stretch {
  V value, slope;  // the second by angle^2

  HK_FN explicit Stretch(V angle2) : value{}, slope{} {
    constexpr Coefficients kSeries;
    HK_UNROLL
    for (int n = kTerms - 1; n >= 0; --n) {
      slope = slope * angle2 + value;
      value = value * angle2 + Scalar<V>((2 * n + 1) * kSeries.bernoulli[n]);
    }
  }

 private:
  static constexpr int kTerms = kIsFloat<V> ? 16 : 30;
  struct Coefficients {
    double bernoulli[kTerms] = {1.0 / 12};  // |B(2n + 2)| / (2n + 2)!

    HK_FN constexpr Coefficients() {
      for (int n = 1; n < kTerms; ++n) {
        for (int k = 0; k < n; ++k)
          bernoulli[n] += bernoulli[k] * bernoulli[n - 1 - k] / (2 * n + 3);
      }
    }
  };
};

}  // namespace hk::HK_TARGET
