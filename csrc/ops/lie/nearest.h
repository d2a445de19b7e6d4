// The quaternion of the rotation nearest to a matrix M is the top eigenvector of a symmetric 4x4
// matrix K, with q^T K q = 1 + <M, R(q)>. For an exact rotation K is 4 q q^T.
#pragma once

#include "ops/lie/algebra.h"

namespace hk::HK_TARGET {

template <class V>
struct Symmetric4 {
  Quaternion<V> diagonal;
  V xy, xz, yz;
  Vec3<V> last;

  // K, with `shift` in place of the 1.
  static HK_FN Symmetric4 of(const Mat3<V>& m, Scalar<V> shift) {
    const V plus = shift + m.x.x, minus = shift - m.x.x, sum = m.y.y + m.z.z,
            difference = m.y.y - m.z.z;
    return {{{plus - sum, minus + difference, minus - difference}, plus + sum},
            m.x.y + m.y.x,
            m.x.z + m.z.x,
            m.y.z + m.z.y,
            m.skew()};
  }

  HK_FN Quaternion<V> row_x() const { return {{diagonal.u.x, xy, xz}, last.x}; }
  HK_FN Quaternion<V> row_y() const { return {{xy, diagonal.u.y, yz}, last.y}; }
  HK_FN Quaternion<V> row_z() const { return {{xz, yz, diagonal.u.z}, last.z}; }
  HK_FN Quaternion<V> row_s() const { return {last, diagonal.s}; }
  HK_FN V trace() const { return (diagonal.u.x + diagonal.u.y) + (diagonal.u.z + diagonal.s); }

  HK_FN Quaternion<V> operator*(const Quaternion<V>& q) const {
    return {{row_x().inner(q), row_y().inner(q), row_z().inner(q)}, row_s().inner(q)};
  }
  HK_FN Symmetric4 squared() const {
    const Quaternion<V> x = *this * row_x(), y = *this * row_y(), z = *this * row_z();
    return {{{x.u.x, y.u.y, z.u.z}, row_s().inner(row_s())}, x.u.y, x.u.z, y.u.z, {x.s, y.s, z.s}};
  }
  HK_FN Symmetric4 scaled(V factor) const {
    return {diagonal.scaled(factor), xy * factor, xz * factor, yz * factor, last * factor};
  }

  // The unit vector of the largest diagonal entry.
  HK_FN Quaternion<V> largest() const {
    const V one = splat<V>(1), zero{};
    const auto x_over_y = diagonal.u.x >= diagonal.u.y;
    const auto s_over_z = diagonal.s >= diagonal.u.z;
    const auto back = greater(diagonal.s, diagonal.u.z) >= greater(diagonal.u.x, diagonal.u.y);
    const V in_front = choose(back, zero, one), in_back = choose(back, one, zero);
    return {{choose(x_over_y, in_front, zero), choose(x_over_y, zero, in_front),
             choose(s_over_z, zero, in_back)},
            choose(s_over_z, in_back, zero)};
  }
};

// For a matrix close to a rotation: K's largest column, multiplied by K once more. That is right to
// second order in the distance from SO(3), so neither value nor gradient jumps where another column
// becomes the largest. The result is not of unit length.
template <class V>
class NearbyQuaternion {
 public:
  HK_FN explicit NearbyQuaternion(const Mat3<V>& m)
      : k_(Symmetric4<V>::of(m, 1)), pick_(k_.largest()), column_(k_ * pick_) {}

  HK_FN Quaternion<V> value() const { return k_ * column_; }

  HK_FN Mat3<V> grad(const Quaternion<V>& g) const {
    return bilinear_grad(g, column_) + bilinear_grad(k_ * g, pick_);
  }

 private:
  // Of a^T K b, by M.
  static HK_FN Mat3<V> bilinear_grad(const Quaternion<V>& a, const Quaternion<V>& b) {
    const Mat3<V> outer = Mat3<V>::outer(a.u, b.u);
    return (outer + outer.transposed()).plus(a.s * b.s - outer.trace(), a.u * b.s + b.u * a.s);
  }

  Symmetric4<V> k_;
  Quaternion<V> pick_, column_;
};

// Divides by the Frobenius norm, without overflow. A zero matrix stays zero.
template <class V>
HK_FN V inverse_norm(const Mat3<V>& m) {
  V largest = splat<V>(kIsFloat<V> ? 1e-36 : 1e-300), entries[9];
  m.write(entries, 3);
  HK_UNROLL
  for (int k = 0; k < 9; ++k) largest = greater(largest, greater(entries[k], -entries[k]));
  const V shrink = 1 / largest;
  const Mat3<V> small = m.scaled(shrink);
  return shrink / square_root(greater(splat<V>(1), small.inner(small)));
}

// For any matrix, reflections included: squares a positive definite K until it has rank one. A
// noisy rotation takes four or five rounds. Where several rotations are equally near, this gives
// one of them.
template <class V>
HK_FN Quaternion<V> nearest_quaternion(const Mat3<V>& m) {
  using S = Scalar<V>;
  constexpr S kSpread = 1.75;  // above the size of any eigenvalue of the unshifted K, sqrt 3
  Symmetric4<V> k =
      Symmetric4<V>::of(m.scaled(inverse_norm(m)), kSpread).scaled(splat<V>(0.25 / kSpread));
  auto done = V{} > 0;
  for (int round = 0; round < (kIsFloat<V> ? 26 : 56) && !all_lanes(done); ++round) {
    const Symmetric4<V> square = k.squared();
    const V purity = square.trace();  // 1 at rank one, as the trace of k is 1
    const Symmetric4<V> next = square.scaled(1 / purity);
    // A lane that is done keeps its value, so that it does not depend on its neighbours.
    k = {{choose(done, k.diagonal.u, next.diagonal.u), choose(done, k.diagonal.s, next.diagonal.s)},
         choose(done, k.xy, next.xy),
         choose(done, k.xz, next.xz),
         choose(done, k.yz, next.yz),
         choose(done, k.last, next.last)};
    done = done | !(purity < S(kIsFloat<V> ? 0.99 : 0.9999));
  }
  return (k * (k * k.largest())).unit();
}

// What is this many roundings small, beside the numbers that it came from, is taken for zero.
constexpr int kRoundingsOfNoise = 100;

// The shortest w with A w = b, for a symmetric A whose eigenvalues lie from 0 to about 1. Those
// under `noise` count as zero: adding the projection N on their eigenvectors makes A regular.
template <class V>
HK_FN Vec3<V> least_norm_solution(const Mat3<V>& a, const Vec3<V>& b, Scalar<V> noise) {
  const Mat3<V> adjugate = a.adjugate();
  const V sum = a.trace(), pair_sum = adjugate.trace();  // of eigenvalues, and of their products
  const auto rank_0 = sum <= noise, rank_1 = pair_sum <= sum * noise;
  const auto rank_2 = a.determinant() <= pair_sum * noise;
  const Mat3<V> null =
      choose(rank_0 | rank_1, a.scaled(choose(rank_0, V{}, -1 / sum)).plus_identity(),
             adjugate.scaled(choose(rank_2, 1 / pair_sum, V{})));
  return (a + null).solve(b - null * b);
}

// With R^T M = P, a change of M turns R by w, where (tr P - P) w = skew(R^T dM). About an axis that
// M leaves free, as for a matrix of rank 1, R is held still.
template <class V>
HK_FN Mat3<V> nearest_rotation_grad(const Mat3<V>& m, const Mat3<V>& rotation, const Mat3<V>& g,
                                    Scalar<V> rounding) {
  const V shrink = inverse_norm(m);
  const Mat3<V> p = rotation.until(m.scaled(-shrink));
  const Vec3<V> turn = least_norm_solution(p.plus(-p.trace(), Vec3<V>{}), rotation.until(g).skew(),
                                           kRoundingsOfNoise * rounding) *
                       shrink;
  return {cross(rotation.x, turn), cross(rotation.y, turn), cross(rotation.z, turn)};
}

template <class V>
HK_FN Mat3<V> nearest_rotation(const Mat3<V>& m, Scalar<V>) {
  return nearest_quaternion(m).matrix();
}

// Slopes would grow without bound in the search for a rotation that is not unique. The Jacobian is
// symmetric, so the gradient's formula gives them.
template <class V>
HK_FN Mat3<Dual<V>> nearest_rotation(const Mat3<Dual<V>>& m, Scalar<V> rounding) {
  Dual<V> entries[9];
  V values[9], slopes[9];
  m.write(entries, 3);
  HK_UNROLL
  for (int k = 0; k < 9; ++k) values[k] = entries[k].value, slopes[k] = entries[k].slope;
  const Mat3<V> at = Mat3<V>::read(values, 3), rotation = nearest_rotation(at, rounding);
  nearest_rotation_grad(at, rotation, Mat3<V>::read(slopes, 3), rounding).write(slopes, 3);
  rotation.write(values, 3);
  HK_UNROLL
  for (int k = 0; k < 9; ++k) entries[k] = {values[k], slopes[k]};
  return Mat3<Dual<V>>::read(entries, 3);
}

}  // namespace hk::HK_TARGET
