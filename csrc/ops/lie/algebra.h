// Vectors, and the two forms of a rotation. Both forms multiply and invert alike, and for both the
// gradient of a product a b is (g b^-1, a^-1 g), so the group's formulas are written once over
// them. inverse() is the transpose or the conjugate.
#pragma once

#include "core/simd/dual.h"

namespace hk::HK_TARGET {

template <class V>
struct Vec3 {
  V x, y, z;

  static HK_FN Vec3 read(const V* fields, int stride = 1) {
    return {fields[0], fields[stride], fields[2 * stride]};
  }
  HK_FN void write(V* fields, int stride = 1) const {
    fields[0] = x;
    fields[stride] = y;
    fields[2 * stride] = z;
  }
  HK_FN Vec3 operator+(const Vec3& b) const { return {x + b.x, y + b.y, z + b.z}; }
  HK_FN Vec3 operator-(const Vec3& b) const { return {x - b.x, y - b.y, z - b.z}; }
  HK_FN Vec3 operator-() const { return {-x, -y, -z}; }
  HK_FN Vec3 operator*(V factor) const { return {x * factor, y * factor, z * factor}; }
};

template <class V>
HK_FN V dot(const Vec3<V>& a, const Vec3<V>& b) {
  return a.x * b.x + a.y * b.y + a.z * b.z;
}

template <class V>
HK_FN Vec3<V> cross(const Vec3<V>& a, const Vec3<V>& b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

template <class M, class V>
HK_FN Vec3<V> choose(M mask, Vec3<V> a, Vec3<V> b) {
  return {choose(mask, a.x, b.x), choose(mask, a.y, b.y), choose(mask, a.z, b.z)};
}

template <class V>
struct Mat3 {
  Vec3<V> x, y, z;  // the rows

  static HK_FN Mat3 read(const V* m, int stride) {
    return {Vec3<V>::read(m), Vec3<V>::read(m + stride), Vec3<V>::read(m + 2 * stride)};
  }
  HK_FN void write(V* m, int stride) const {
    x.write(m), y.write(m + stride), z.write(m + 2 * stride);
  }

  static HK_FN Mat3 outer(const Vec3<V>& a, const Vec3<V>& b) {
    return {b * a.x, b * a.y, b * a.z};
  }
  // this + scale I + hat(w)
  HK_FN Mat3 plus(V scale, const Vec3<V>& w) const {
    return {{x.x + scale, x.y - w.z, x.z + w.y},
            {y.x + w.z, y.y + scale, y.z - w.x},
            {z.x - w.y, z.y + w.x, z.z + scale}};
  }

  HK_FN Mat3 plus_identity() const {
    return {{x.x + 1, x.y, x.z}, {y.x, y.y + 1, y.z}, {z.x, z.y, z.z + 1}};
  }
  HK_FN Mat3 operator+(const Mat3& b) const { return {x + b.x, y + b.y, z + b.z}; }
  HK_FN Mat3 scaled(V factor) const { return {x * factor, y * factor, z * factor}; }
  HK_FN Mat3 transposed() const { return {{x.x, y.x, z.x}, {x.y, y.y, z.y}, {x.z, y.z, z.z}}; }
  HK_FN Mat3 inverse() const { return transposed(); }
  HK_FN Vec3<V> operator*(const Vec3<V>& p) const { return {dot(x, p), dot(y, p), dot(z, p)}; }
  HK_FN Mat3 operator*(const Mat3& b) const {
    const Mat3 columns = b.transposed();
    return {columns * x, columns * y, columns * z};
  }
  HK_FN Mat3 until(const Mat3& b) const { return inverse() * b; }
  // The gradient of g . (this * p).
  HK_FN Mat3 action_grad(const Vec3<V>& p, const Vec3<V>& g) const { return outer(g, p); }

  HK_FN V inner(const Mat3& b) const { return dot(x, b.x) + dot(y, b.y) + dot(z, b.z); }
  HK_FN V trace() const { return x.x + y.y + z.z; }
  // The vector a with <this, hat(w)> = a . w.
  HK_FN Vec3<V> skew() const { return {z.y - y.z, x.z - z.x, y.x - x.y}; }

  HK_FN V determinant() const { return dot(x, cross(y, z)); }
  HK_FN Mat3 adjugate() const { return Mat3{cross(y, z), cross(z, x), cross(x, y)}.transposed(); }
  // For results that may be fed back: the transpose would double a rounded rotation's error.
  HK_FN Mat3 true_inverse() const { return adjugate().scaled(1 / determinant()); }

  // this^-1 b, or zero if the matrix is singular.
  HK_FN Vec3<V> solve(const Vec3<V>& b) const {
    return adjugate() * b * choose(determinant() == 0, V{}, 1 / determinant());
  }

  // A mask of reflections, and of matrices that are flat or stretched far past any rounding. Only a
  // rotation has both determinant 1 and a squared norm of 3.
  HK_FN auto is_no_rotation() const {
    return (determinant() < Scalar<V>(0.5)) | (inner(*this) > Scalar<V>(4.5));
  }
};

template <class M, class V>
HK_FN Mat3<V> choose(M mask, Mat3<V> a, Mat3<V> b) {
  return {choose(mask, a.x, b.x), choose(mask, a.y, b.y), choose(mask, a.z, b.z)};
}

// u + s. As a rotation it must have length 1.
template <class V>
struct Quaternion {
  Vec3<V> u;
  V s;

  static HK_FN Quaternion read(const V* xyzw) { return {Vec3<V>::read(xyzw), xyzw[3]}; }
  HK_FN void write(V* xyzw) const { u.write(xyzw), xyzw[3] = s; }

  HK_FN Quaternion operator+(const Quaternion& b) const { return {u + b.u, s + b.s}; }
  HK_FN Quaternion scaled(V factor) const { return {u * factor, s * factor}; }
  HK_FN Quaternion inverse() const { return {-u, s}; }
  HK_FN Quaternion operator*(const Quaternion& b) const {
    return {b.u * s + u * b.s + cross(u, b.u), s * b.s - dot(u, b.u)};
  }
  // this^-1 b, and exactly the identity for equal arguments.
  HK_FN Quaternion until(const Quaternion& b) const {
    const Quaternion change = inverse() * Quaternion{b.u - u, b.s - s};
    return {change.u, change.s + 1};
  }
  HK_FN Vec3<V> operator*(const Vec3<V>& p) const {
    const Vec3<V> turned = cross(u + u, p);
    return p + turned * s + cross(u, turned);
  }
  // Along the unit sphere only: a part across it would leave its rounding behind in unit_grad.
  HK_FN Quaternion action_grad(const Vec3<V>& p, const Vec3<V>& g) const {
    const Vec3<V> torque = cross(p + p, inverse() * g);
    return {torque * s + cross(u, torque), -dot(u, torque)};
  }

  HK_FN V inner(const Quaternion& b) const { return dot(u, b.u) + s * b.s; }
  HK_FN V inverse_length() const { return 1 / square_root(inner(*this)); }
  // Adding zero keeps the product out of later multiply-adds, so equal inputs stay exactly equal.
  HK_FN Quaternion unit() const { return scaled(inverse_length()) + Quaternion{Vec3<V>{}, V{}}; }
  // From the gradient of unit().
  HK_FN Quaternion unit_grad(const Quaternion& g) const {
    const Quaternion direction = unit();
    return (g + direction.scaled(-direction.inner(g))).scaled(inverse_length());
  }
  HK_FN V sign() const { return choose(s < 0, splat<V>(-1), splat<V>(1)); }

  HK_FN Mat3<V> matrix() const {
    return Mat3<V>::outer(u + u, u).plus(s * s - dot(u, u), (u + u) * s);
  }
  HK_FN Quaternion matrix_grad(const Mat3<V>& g) const {
    const Vec3<V> skew = g.skew();
    const Quaternion half{(g + g.transposed()) * u - u * g.trace() + skew * s,
                          s * g.trace() + dot(u, skew)};
    return half + half;
  }
};

}  // namespace hk::HK_TARGET
