// The logarithms. Every layout goes through a quaternion, which is well conditioned at 0 and pi.
#pragma once

#include "lie/vec3.h"
#include "simd/series.h"

namespace hk::HK_TARGET {

// The quaternion of the rotation nearest to a matrix is the top eigenvector of a symmetric 4x4
// matrix, which is 4 q q^T for an exact rotation. We take its largest column and multiply by the
// matrix once more. The result is then right to second order in the distance from SO(3), so
// neither value nor gradient jumps where another column becomes the largest.
template <class V>
class NearestQuaternion {
 public:
  HK_FN NearestQuaternion(const V* m, int stride)
      : skew_(skew_part(m, stride)),
        xy_(m[1] + m[stride]),
        xz_(m[2] + m[2 * stride]),
        yz_(m[stride + 2] + m[2 * stride + 1]) {
    const Vec3<V> d = Vec3<V>::read(m, stride + 1);
    diagonal_ = {{(1 + d.x) - (d.y + d.z), (1 - d.x) + (d.y - d.z), (1 - d.x) - (d.y - d.z)},
                 (1 + d.x) + (d.y + d.z)};
    const V one = splat<V>(1), zero{};
    const auto x_over_y = diagonal_.u.x >= diagonal_.u.y;
    const auto s_over_z = diagonal_.s >= diagonal_.u.z;
    const auto back = greater(diagonal_.s, diagonal_.u.z) >= greater(diagonal_.u.x, diagonal_.u.y);
    const V in_front = back ? zero : one, in_back = back ? one : zero;
    pick_ = {{x_over_y ? in_front : zero, x_over_y ? zero : in_front, s_over_z ? zero : in_back},
             s_over_z ? in_back : zero};
    column_ = times(pick_);
  }

  HK_FN Quaternion<V> value() const { return times(column_); }

  HK_FN void grad(const Quaternion<V>& g, V* m, int stride) const {
    const Quaternion<V> h = times(g);
    const V left[2][4] = {{g.u.x, g.u.y, g.u.z, g.s}, {h.u.x, h.u.y, h.u.z, h.s}};
    V right[2][4];
    column_.write(right[0]);
    pick_.write(right[1]);
    const auto entry = [&](int i, int j) {
      return left[0][i] * right[0][j] + left[1][i] * right[1][j];
    };
    const auto both = [&](int i, int j) { return entry(i, j) + entry(j, i); };
    const V xx = entry(0, 0), yy = entry(1, 1), zz = entry(2, 2), ss = entry(3, 3);
    const V xy = both(0, 1), xz = both(0, 2), yz = both(1, 2);
    const V xs = both(0, 3), ys = both(1, 3), zs = both(2, 3);
    Vec3<V>{(ss + xx) - (yy + zz), xy - zs, xz + ys}.write(m);
    Vec3<V>{xy + zs, (ss - xx) + (yy - zz), yz - xs}.write(m + stride);
    Vec3<V>{xz - ys, yz + xs, (ss - xx) - (yy - zz)}.write(m + 2 * stride);
  }

 private:
  HK_FN Quaternion<V> times(const Quaternion<V>& q) const {
    const Vec3<V> upper{dot({diagonal_.u.x, xy_, xz_}, q.u), dot({xy_, diagonal_.u.y, yz_}, q.u),
                        dot({xz_, yz_, diagonal_.u.z}, q.u)};
    return {upper + skew_ * q.s, dot(skew_, q.u) + diagonal_.s * q.s};
  }

  Vec3<V> skew_;
  V xy_, xz_, yz_;
  Quaternion<V> diagonal_, pick_, column_;
};

// w = f u with f = 2 atan2(|u|, s) / |u|, for the sign of q that turns by at most pi, and
//   v = h t - w x t / 2 + d w w^T t,   h = (angle/2) cot(angle/2),   d = (1 - h) / angle^2.
template <class V>
class Logarithm {
  using S = Scalar<V>;

 public:
  Vec3<V> w;

  HK_FN explicit Logarithm(const Quaternion<V>& q) : q_(q), norm2_(dot(q.u, q.u)) {
    const V n = square_root(norm2_), s = q.s < 0 ? -q.s : q.s;
    // atan2(n, s) = base + atan(z), with |z| <= tan(pi/8).
    const auto low = n <= s * S(M_SQRT2 - 1);
    const auto high = n > s * S(M_SQRT2 + 1);
    const V below = low ? s : (high ? n : n + s);
    const V z = (low ? n : (high ? -s : n - s)) / below;
    const V tail = odd_reciprocal_series<kIsFloat<V> ? 9 : 20>(-z * z);
    const V atan_over_z = 1 - z * z * tail;
    const V half_angle = (high ? splat<V>(M_PI_2) : splat<V>(M_PI_4)) + z * atan_over_z;

    const V f = 2 * (low ? atan_over_z : half_angle) / (low ? s : n);
    f_ = q.s < 0 ? -f : f;
    w = q.u * f_;
    h_ = f * s * S(0.5);
    const V root = 2 * (low ? atan_over_z : half_angle);
    d_ = (low ? tail : 1 - h_) / (root * root);
  }

  HK_FN Quaternion<V> quaternion_grad(const Vec3<V>& g) const {
    const V along = dot(q_.u, g), shrink = 2 / (norm2_ + q_.s * q_.s);
    return {g * f_ + q_.u * over((shrink * q_.s - f_) * along, norm2_), -shrink * along};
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
  V norm2_, f_, h_, d_;
};

}  // namespace hk::HK_TARGET
