// The left Jacobian of SO(3), or its inverse: J = I + alpha K + beta K^2, with K = hat(w). That of
// SE(3) is [[J, Q], [0, J]], where Q is the derivative of J along v. The right ones take -twist.
#pragma once

#include "ops/lie/exp.h"

namespace hk::HK_TARGET {

template <class V>
class Jacobian {
  using S = Scalar<V>;

 public:
  HK_FN Jacobian(const Vec3<V>& w, bool inverse) : w_(w), x_(dot(w, w)) {
    const auto k = ExpCoefficients<V>::of(Angle<V>::of(w));
    // What is divided by x here is multiplied by it again below, so its cancellation is harmless.
    const V per_x = 1 / (x_ + S(kIsFloat<V> ? 1e-15 : 1e-100));
    if (inverse) {
      const V h = k.a / (2 * k.b), d = -k.db / (2 * k.b), dh = h * d - S(0.25);
      // But this one is divided by x twice, so near zero it takes its series.
      const V series =
          S(1.0 / 360) + x_ * (S(1.0 / 7560) + x_ * (S(1.0 / 201600) + x_ * S(1.0 / 5987520)));
      const V dd = choose(x_ < S(0.01), series, -(dh + 2 * d) * per_x);
      alpha_ = {splat<V>(-0.5), V{}, V{}};
      beta_ = {d, dd, -(dh * d + (h + 4) * dd) * per_x};
    } else {
      alpha_ = {k.b, k.db, (k.da - 4 * k.db) * per_x};
      beta_ = {k.c, k.dc, (k.db - 5 * k.dc) * per_x};
    }
  }

  HK_FN Mat3<V> matrix() const {
    return Mat3<V>::outer(w_ * beta_.value, w_).plus(1 - beta_.value * x_, w_ * alpha_.value);
  }

  HK_FN Mat3<V> along(const Vec3<V>& v) const {
    const V wv = dot(w_, v);
    const Mat3<V> half = Mat3<V>::outer(w_, v * beta_.value + w_ * (wv * beta_.slope * S(0.5)));
    return (half + half.transposed())
        .plus(-wv * (2 * beta_.value + beta_.slope * x_),
              v * alpha_.value + w_ * (wv * alpha_.slope));
  }

  // Of <g, matrix()> by w, which is also that of <g, along(v)> by v.
  HK_FN Vec3<V> grad(const Mat3<V>& g) const {
    const Vec3<V> skew = g.skew(), bent = bend(g, w_);
    return skew * alpha_.value + bent * beta_.value +
           w_ * radial(alpha_.slope, beta_.slope, skew, bent);
  }

  // Of <g, along(v)> by w.
  HK_FN Vec3<V> along_grad(const Vec3<V>& v, const Mat3<V>& g) const {
    const Vec3<V> skew = g.skew(), bent = bend(g, w_),
                  sloped = skew * alpha_.slope + bent * beta_.slope;
    const V wv = dot(w_, v);
    return bend(g, v) * beta_.value + sloped * wv +
           v * radial(alpha_.slope, beta_.slope, skew, bent) +
           w_ * (dot(sloped, v) + wv * radial(alpha_.curve, beta_.curve, skew, bent));
  }

 private:
  // A function of x = |w|^2, and what 2 d/dx makes of it, once and twice.
  struct Coefficient {
    V value, slope, curve;
  };

  // The gradient of <g, hat(p)^2>.
  static HK_FN Vec3<V> bend(const Mat3<V>& g, const Vec3<V>& p) {
    return (g + g.transposed()) * p - p * (2 * g.trace());
  }
  HK_FN V radial(V alpha, V beta, const Vec3<V>& skew, const Vec3<V>& bent) const {
    return alpha * dot(w_, skew) + beta * dot(w_, bent) * S(0.5);
  }

  Vec3<V> w_;
  V x_;
  Coefficient alpha_, beta_;
};

}  // namespace hk::HK_TARGET
