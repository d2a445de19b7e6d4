// The 6D layout: a rotation's first two rows. Any two rows that are not parallel stand for the
// rotation that Gram-Schmidt makes of them. These wrap ops on matrices.
#pragma once

#include "ops/lie/algebra.h"
#include "ops/lie/passes.h"

namespace hk::HK_TARGET {

template <class V>
class GramSchmidt {
 public:
  HK_FN explicit GramSchmidt(const V* rows) : second_(Vec3<V>::read(rows + 3)) {
    const Vec3<V> first = Vec3<V>::read(rows);
    first_scale_ = 1 / square_root(dot(first, first));
    x_ = first * first_scale_;
    // Twice, as once leaves nearly parallel rows far from perpendicular.
    const Vec3<V> rest = across(x_, across(x_, second_));
    constexpr Scalar<V> kParallel = kIsFloat<V> ? 1e-13 : 1e-30;  // the squared sine, at rounding
    const V norm2 = dot(rest, rest);
    second_scale_ =
        choose(norm2 > dot(second_, second_) * kParallel, 1 / square_root(norm2), splat<V>(NAN));
    y_ = rest * second_scale_;
  }

  HK_FN Mat3<V> matrix() const { return {x_, y_, cross(x_, y_)}; }

  // Rows whose matrix was not used, such as padding of zeros, get zeros and not NaN.
  HK_FN void write_grad(const Mat3<V>& g, V* rows) const {
    const Vec3<V> by_rest = across(y_, g.y + cross(g.z, x_)) * second_scale_;
    const Vec3<V> by_x =
        g.x + cross(y_, g.z) - by_rest * dot(x_, second_) - second_ * dot(x_, by_rest);
    const auto unused = (!(second_scale_ > 0)) & (g.inner(g) == 0);
    choose(unused, Vec3<V>{}, across(x_, by_x) * first_scale_).write(rows);
    choose(unused, Vec3<V>{}, across(x_, by_rest)).write(rows + 3);
  }

 private:
  static HK_FN Vec3<V> across(const Vec3<V>& unit, const Vec3<V>& v) {
    return v - unit * dot(unit, v);
  }

  Vec3<V> second_, x_, y_;
  V first_scale_, second_scale_;
};

// For an op on one or two rotations.
template <class Op>
struct From6D {
  static constexpr int kCount = Op::In::kCount, kOut = Op::kOut;
  using In = std::conditional_t<kCount == 1, Sizes<6>, Sizes<6, 6>>;

  template <class V>
  static HK_FN void expand(const V* in, V* matrices) {
    HK_UNROLL
    for (int k = 0; k < kCount; ++k) GramSchmidt<V>(in + 6 * k).matrix().write(matrices + 9 * k, 3);
  }
  HK_FORWARD {
    V matrices[9 * kCount];
    expand(in, matrices);
    Op::forward(matrices, out, options);
  }
  HK_BACKWARD {
    V matrices[9 * kCount], by[9 * kCount];
    expand(in, matrices);
    Op::backward(matrices, grad, by, options);
    HK_UNROLL
    for (int k = 0; k < kCount; ++k)
      GramSchmidt<V>(in + 6 * k).write_grad(Mat3<V>::read(by + 9 * k, 3), out + 6 * k);
  }
};

template <class Op>
struct To6D {
  using In = typename Op::In;
  static constexpr int kOut = 6;
  HK_FORWARD {
    V matrix[9];
    Op::forward(in, matrix, options);
    Vec3<V>::read(matrix).write(out), Vec3<V>::read(matrix + 3).write(out + 3);
  }
  HK_BACKWARD {
    V by_matrix[9];
    Mat3<V>{Vec3<V>::read(grad), Vec3<V>::read(grad + 3), Vec3<V>{}}.write(by_matrix, 3);
    Op::backward(in, by_matrix, out, options);
  }
};

}  // namespace hk::HK_TARGET
