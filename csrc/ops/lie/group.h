// SO(3) and SE(3) in either form of rotation. Gradients are Euclidean and have their argument's
// type. Each *_grad takes the gradient of a result last.
#pragma once

#include "ops/lie/exp.h"
#include "ops/lie/log.h"
#include "ops/lie/nearest.h"

namespace hk::HK_TARGET {

template <class V>
struct Twist {
  Vec3<V> v, w;  // v is unused in SO(3)

  HK_FN Twist scaled(V factor) const { return {v * factor, w * factor}; }
};

template <class A>
struct Both {
  A first, second;
};

template <bool Rigid, bool Matrix>
struct Group {
  static constexpr bool kRigid = Rigid, kMatrix = Matrix;
  // Values in a record: 3x3, 3x4 (also of a 4x4), xyzw, or translation and xyzw.
  static constexpr int kSize = Matrix ? (Rigid ? 12 : 9) : (Rigid ? 7 : 4);
  static constexpr int kTangent = Rigid ? 6 : 3;

  template <class V>
  using Rotation = std::conditional_t<Matrix, Mat3<V>, Quaternion<V>>;
  template <class V>
  struct Pose {
    Rotation<V> r;
    Vec3<V> t;  // unused in SO(3)
  };

  template <class V>
  static HK_FN Pose<V> read_raw(const V* fields) {
    Pose<V> pose{};
    if constexpr (Matrix) pose.r = Mat3<V>::read(fields, Rigid ? 4 : 3);
    if constexpr (!Matrix) pose.r = Quaternion<V>::read(fields + kSize - 4);
    if constexpr (Rigid) pose.t = Matrix ? Vec3<V>::read(fields + 3, 4) : Vec3<V>::read(fields);
    return pose;
  }
  template <class V>
  static HK_FN void write(const Pose<V>& pose, V* fields) {
    if constexpr (Matrix) pose.r.write(fields, Rigid ? 4 : 3);
    if constexpr (!Matrix) pose.r.write(fields + kSize - 4);
    if constexpr (Rigid) Matrix ? pose.t.write(fields + 3, 4) : pose.t.write(fields);
  }

  // Quaternions are scaled to length 1 on the way in, so rounded ones are right and nothing drifts.
  template <class V>
  static HK_FN Pose<V> read(const V* fields) {
    Pose<V> pose = read_raw(fields);
    if constexpr (!Matrix) pose.r = pose.r.unit();
    return pose;
  }
  // For ops that take a rotation's angle or axis. What is no rotation becomes NaN throughout.
  template <class V>
  static HK_FN Pose<V> checked(const Pose<V>& pose) {
    if constexpr (Matrix) {
      const V factor = choose(pose.r.is_no_rotation(), splat<V>(NAN), splat<V>(1));
      return {pose.r.scaled(factor), pose.t * factor};
    }
    return pose;
  }
  template <class V>
  static HK_FN Pose<V> read_checked(const V* fields) {
    return checked(read(fields));
  }
  template <class V>
  static HK_FN void write_grad(const V* fields, Pose<V> g, V* out) {
    if constexpr (!Matrix) g.r = read_raw(fields).r.unit_grad(g.r);
    write(g, out);
  }

  template <class V>
  static HK_FN Twist<V> read_twist(const V* fields) {
    return {Rigid ? Vec3<V>::read(fields) : Vec3<V>{}, Vec3<V>::read(fields + kTangent - 3)};
  }
  template <class V>
  static HK_FN void write(const Twist<V>& twist, V* fields) {
    if constexpr (Rigid) twist.v.write(fields);
    twist.w.write(fields + kTangent - 3);
  }
  template <class V>
  static HK_FN V inner(const Twist<V>& a, const Twist<V>& b) {
    return Rigid ? dot(a.w, b.w) + dot(a.v, b.v) : dot(a.w, b.w);
  }

  template <class V>
  static HK_FN Vec3<V> act(const Pose<V>& a, const Vec3<V>& p) {
    return Rigid ? a.r * p + a.t : a.r * p;
  }

  template <class V>
  static HK_FN Pose<V> compose(const Pose<V>& a, const Pose<V>& b) {
    return {a.r * b.r, act(a, b.t)};
  }
  template <class V>
  static HK_FN Both<Pose<V>> compose_grad(const Pose<V>& a, const Pose<V>& b, const Pose<V>& g) {
    Rotation<V> by_a = g.r * b.r.inverse();
    if constexpr (Rigid) by_a = by_a + a.r.action_grad(b.t, g.t);
    return {{by_a, g.t}, {a.r.inverse() * g.r, a.r.inverse() * g.t}};
  }

  template <class V>
  static HK_FN Pose<V> inverse(const Pose<V>& a) {
    Rotation<V> back = a.r.inverse();
    if constexpr (Matrix) back = a.r.true_inverse();
    return {back, -(back * a.t)};
  }
  template <class V>
  static HK_FN Pose<V> inverse_grad(const Pose<V>& a, const Pose<V>& g) {
    if constexpr (Matrix) return true_inverse_grad(a, inverse(a), g).first;
    return {(Rigid ? g.r + a.r.inverse().action_grad(-a.t, g.t) : g.r).inverse(), -(a.r * g.t)};
  }

  // a^-1 b, and exactly the identity for equal arguments.
  template <class V>
  static HK_FN Pose<V> relative(const Pose<V>& a, const Pose<V>& b) {
    if constexpr (Matrix) {
      const Mat3<V> back = a.r.true_inverse(), change{b.r.x - a.r.x, b.r.y - a.r.y, b.r.z - a.r.z};
      return {(back * change).plus_identity(), back * (b.t - a.t)};
    }
    return step(a, b);
  }
  template <class V>
  static HK_FN Both<Pose<V>> relative_grad(const Pose<V>& a, const Pose<V>& b, const Pose<V>& g) {
    if constexpr (Matrix) return true_inverse_grad(a, relative(a, b), g);
    return step_grad(a, b, g);
  }
  // Of a and b, where the matrices `result` are a^-1 b.
  template <class V>
  static HK_FN Both<Pose<V>> true_inverse_grad(const Pose<V>& a, const Pose<V>& result,
                                               const Pose<V>& g) {
    const Mat3<V> back = a.r.true_inverse().transposed();
    const Pose<V> by_b{back * g.r, back * g.t};
    Mat3<V> by_a = by_b.r * result.r.transposed();
    if constexpr (Rigid) by_a = by_a + Mat3<V>::outer(by_b.t, result.t);
    return {{by_a.scaled(splat<V>(-1)), -by_b.t}, by_b};
  }

  // a^-1 b by the transpose, which is enough for a logarithm. Subtracting the translations first
  // keeps nearby poses accurate far from the origin.
  template <class V>
  static HK_FN Pose<V> step(const Pose<V>& a, const Pose<V>& b) {
    return {a.r.until(b.r), a.r.inverse() * (b.t - a.t)};
  }
  template <class V>
  static HK_FN Both<Pose<V>> step_grad(const Pose<V>& a, const Pose<V>& b, const Pose<V>& g) {
    const auto by = compose_grad(Pose<V>{a.r.inverse(), Vec3<V>{}}, Pose<V>{b.r, b.t - a.t}, g);
    return {{by.first.r.inverse(), -by.second.t}, by.second};
  }

  template <class V>
  static HK_FN Pose<V> exp(const Twist<V>& twist) {
    return exp(twist, Exponential<V>(twist.w));
  }
  template <class V>
  static HK_FN Pose<V> exp(const Twist<V>& twist, const Exponential<V>& e) {
    if constexpr (Matrix) return {e.matrix(), e.translation(twist.v)};
    if constexpr (!Matrix) return {e.quaternion(), e.translation(twist.v)};
  }
  template <class V>
  static HK_FN Twist<V> exp_grad(const Twist<V>& twist, const Exponential<V>& e, const Pose<V>& g) {
    const Vec3<V> by_w = e.rotation_grad(g.r);
    return {e.translation_grad_by_v(g.t),
            Rigid ? by_w + e.translation_grad_by_w(twist.v, g.t) : by_w};
  }

  // Of any length.
  template <class V>
  static HK_FN Quaternion<V> quaternion(const Pose<V>& a) {
    if constexpr (Matrix) return NearbyQuaternion<V>(a.r).value();
    if constexpr (!Matrix) return a.r;
  }
  template <class V>
  static HK_FN Rotation<V> quaternion_grad(const Pose<V>& a, const Quaternion<V>& g) {
    if constexpr (Matrix) return NearbyQuaternion<V>(a.r).grad(g);
    if constexpr (!Matrix) return g;
  }
  template <class V>
  static HK_FN Mat3<V> matrix(const Pose<V>& a) {
    if constexpr (Matrix) return a.r;
    if constexpr (!Matrix) return a.r.matrix();
  }
  template <class V>
  static HK_FN Rotation<V> matrix_grad(const Pose<V>& a, const Mat3<V>& g) {
    if constexpr (Matrix) return g;
    if constexpr (!Matrix) return a.r.matrix_grad(g);
  }
  template <class V>
  static HK_FN Pose<V> from(const Quaternion<V>& unit, const Vec3<V>& t) {
    if constexpr (Matrix) return {unit.matrix(), t};
    if constexpr (!Matrix) return {unit, t};
  }

  template <class V>
  static HK_FN Twist<V> log(const Pose<V>& a) {
    const Logarithm<V> l(quaternion(a));
    return {l.velocity(a.t), l.w};
  }
  // exp(t log a), in fewer steps. With a half angle h, the part of the translation along the axis
  // is scaled by t; the rest is scaled by sin(t h) / sin(h), and turned back by (1 - t) h.
  template <class V>
  static HK_FN Pose<V> power(const Pose<V>& a, V t) {
    if constexpr (kIsDual<V>) return exp(log(a).scaled(t));  // the slope of `along` would cancel
    const Quaternion<V> q = Matrix ? quaternion(a).unit() : quaternion(a);
    const Logarithm<V> l(q);
    const auto part = ExpCoefficients<V>::of(Angle<V>::exactly(t * l.half_angle));
    const V scale = t * l.scale() * Scalar<V>(0.5) * part.a, sine2 = dot(q.u, q.u);
    const V kept = scale * (q.s * part.cos + sine2 * scale);
    const V turned = scale * (part.cos - q.s * scale);
    const V along = (t - kept) * dot(q.u, a.t) / (sine2 + Scalar<V>(1e-30));
    return from<V>({q.u * scale, part.cos}, a.t * kept - cross(q.u, a.t) * turned + q.u * along);
  }

  template <class V>
  static HK_FN Pose<V> log_grad(const Pose<V>& a, const Twist<V>& g) {
    const Logarithm<V> l(quaternion(a));
    const Vec3<V> by_w = Rigid ? g.w + l.velocity_grad_by_w(a.t, g.v) : g.w;
    return {quaternion_grad(a, l.quaternion_grad(by_w)), l.velocity_grad_by_t(g.v)};
  }
};

// Calls body(the Group that `args.rigid` and `args.matrix` name).
template <class Args, class Body>
void with_group(const Args& args, const Body& body) {
  if (args.rigid) return args.matrix ? body(Group<true, true>{}) : body(Group<true, false>{});
  args.matrix ? body(Group<false, true>{}) : body(Group<false, false>{});
}

}  // namespace hk::HK_TARGET
