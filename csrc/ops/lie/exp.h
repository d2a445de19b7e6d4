// The exponential maps, with x = |w|^2 and K = hat(w):
//   R = cos I + a K + b w w^T        t = a v + b K v + c w w^T v
#pragma once

#include "ops/lie/algebra.h"
#include "ops/lie/trigonometry.h"

namespace hk::HK_TARGET {

// |w| as coarse + fine, to more than working precision: one rounding of an angle near 10 would
// already move a float32 rotation by 5e-7.
template <class V>
struct Angle {
  V squared, value, coarse, fine;

  // Numbers on a coarse grid have exact squares, and exact sums of them, up to an angle of 32.
  static HK_FN Angle of(const Vec3<V>& w) {
    constexpr int kBits = kIsFloat<V> ? 7 : 20;
    const Vec3<V> grid{round_to_bits<kBits>(w.x), round_to_bits<kBits>(w.y),
                       round_to_bits<kBits>(w.z)};
    const V exact = dot(grid, grid), rest = dot(w - grid, w + grid);
    const V squared = exact + rest, value = square_root(squared);
    const V coarse = round_to_bits<kBits>(value);
    return {squared, value, coarse, ((exact - coarse * coarse) + rest) / (coarse + value)};
  }

  // For one that is already rounded.
  static HK_FN Angle exactly(V angle) {
    const V value = choose(angle < 0, -angle, angle);
    return {angle * angle, value, value, V{}};
  }

  HK_FN Angle half() const {
    constexpr Scalar<V> kHalf = 0.5;
    return {squared * (kHalf * kHalf), value * kHalf, coarse * kHalf, fine * kHalf};
  }
};

// a = sin/angle, b = (1 - cos)/x, c = (1 - a)/x, and twice their derivatives by x.
template <class V>
struct ExpCoefficients {
  V cos, a, b, c, da, db, dc;

  // Below an angle of 1 these are power series in x. Above, the same series give the sine and
  // cosine of the angle less its quarter turns.
  static HK_FN ExpCoefficients of(const Angle<V>& angle) {
    const auto parts = QuarterTurns<V>::of(angle.value, angle.coarse, angle.fine);
    const auto small = angle.squared < 1;
    const V y = choose(small, angle.squared, parts.rest * parts.rest);
    const SineSeries<V> series(y);
    const auto [f4, f5, f2, f3] = series;
    const auto rest = SineCosine<V>::of(parts.rest, y, series);
    const auto [sin, cos] = rest.after(parts.turns);

    const V inverse = 1 / angle.squared;
    const V a = sin / angle.value, b = (1 - cos) / angle.squared, c = (1 - a) * inverse;
    return {choose(small, rest.cos, cos),
            choose(small, 1 - y * f3, a),
            choose(small, f2, b),
            choose(small, f3, c),
            choose(small, f3 - f2, (cos - a) * inverse),
            choose(small, 2 * f4 - f3, (a - 2 * b) * inverse),
            choose(small, 3 * f5 - f4, (b - 3 * c) * inverse)};
  }
};

// Each *_grad takes the gradient of a result and gives that of the argument.
template <class V>
struct Exponential {
  Vec3<V> w;
  ExpCoefficients<V> k, half;  // of the angle, and of its half

  HK_FN explicit Exponential(const Vec3<V>& rotvec) : Exponential(rotvec, Angle<V>::of(rotvec)) {}
  HK_FN Exponential(const Vec3<V>& rotvec, const Angle<V>& angle)
      : w(rotvec), k(ExpCoefficients<V>::of(angle)), half(ExpCoefficients<V>::of(angle.half())) {}

  HK_FN Mat3<V> matrix() const { return Mat3<V>::outer(w * k.b, w).plus(k.cos, w * k.a); }

  HK_FN Vec3<V> rotation_grad(const Mat3<V>& g) const {
    const Vec3<V> skew = g.skew(), symmetric = (g + g.transposed()) * w;
    const V radial =
        k.da * dot(w, skew) + k.db * dot(w, symmetric) * Scalar<V>(0.5) - k.a * g.trace();
    return skew * k.a + symmetric * k.b + w * radial;
  }

  HK_FN Quaternion<V> quaternion() const { return {w * (half.a * Scalar<V>(0.5)), half.cos}; }

  HK_FN Vec3<V> rotation_grad(const Quaternion<V>& g) const {
    const V radial = (half.da * dot(w, g.u) - 2 * half.a * g.s) * Scalar<V>(0.125);
    return g.u * (half.a * Scalar<V>(0.5)) + w * radial;
  }

  HK_FN Vec3<V> translation(const Vec3<V>& v) const {
    return v * k.a + cross(w, v) * k.b + w * (k.c * dot(w, v));
  }

  HK_FN Vec3<V> translation_grad_by_v(const Vec3<V>& g) const {
    return g * k.a - cross(w, g) * k.b + w * (k.c * dot(w, g));
  }

  HK_FN Vec3<V> translation_grad_by_w(const Vec3<V>& v, const Vec3<V>& g) const {
    const Vec3<V> normal = cross(v, g);
    const V wv = dot(w, v), wg = dot(w, g);
    const V radial = k.da * dot(v, g) + k.db * dot(w, normal) + k.dc * wv * wg;
    return normal * k.b + (v * wg + g * wv) * k.c + w * radial;
  }
};

}  // namespace hk::HK_TARGET
