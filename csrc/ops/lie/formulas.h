// The Lie ops as record formulas (see core/broadcast/args.h), over a Group G.
#pragma once

#include "ops/lie/args.h"
#include "ops/lie/group.h"
#include "ops/lie/jacobian.h"
#include "ops/lie/passes.h"

namespace hk::HK_TARGET {

template <class G>
struct Exp {
  using In = Sizes<G::kTangent>;
  static constexpr int kOut = G::kSize;
  HK_FORWARD { G::write(G::exp(G::read_twist(in)), out); }
  HK_BACKWARD {
    const Twist<V> twist = G::read_twist(in);
    G::write(G::exp_grad(twist, Exponential<V>(twist.w), G::read_raw(grad)), out);
  }
};

// The logarithm ignores a quaternion's length, so it needs no scaling.
template <class G>
struct Log {
  using In = Sizes<G::kSize>;
  static constexpr int kOut = G::kTangent;
  HK_FORWARD { G::write(G::log(G::checked(G::read_raw(in))), out); }
  HK_BACKWARD { G::write(G::log_grad(G::checked(G::read_raw(in)), G::read_twist(grad)), out); }
};

template <class G>
struct Inverse {
  using In = Sizes<G::kSize>;
  static constexpr int kOut = G::kSize;
  HK_FORWARD { G::write(G::inverse(G::read(in)), out); }
  HK_BACKWARD { G::write_grad(in, G::inverse_grad(G::read(in), G::read_raw(grad)), out); }
};

template <class G>
struct TwoPoses {
  using In = Sizes<G::kSize, G::kSize>;
  static constexpr int kOut = G::kSize;

  template <class V>
  static HK_FN auto second(const V* in) {
    return G::read(in + G::kSize);
  }
  template <class V, class Pose>
  static HK_FN void write_grads(const V* in, const Both<Pose>& by, V* out) {
    G::write_grad(in, by.first, out);
    G::write_grad(in + G::kSize, by.second, out + G::kSize);
  }
};

template <class G, class Two = TwoPoses<G>>
struct Compose : Two {
  HK_FORWARD { G::write(G::compose(G::read(in), Two::second(in)), out); }
  HK_BACKWARD {
    Two::write_grads(in, G::compose_grad(G::read(in), Two::second(in), G::read_raw(grad)), out);
  }
};

template <class G, class Two = TwoPoses<G>>
struct Relative : Two {
  HK_FORWARD { G::write(G::relative(G::read(in), Two::second(in)), out); }
  HK_BACKWARD {
    Two::write_grads(in, G::relative_grad(G::read(in), Two::second(in), G::read_raw(grad)), out);
  }
};

// |log(a^-1 b)|, or with options.flag its square. At zero the length has a corner, and its gradient
// is zero.
template <class G, class Two = TwoPoses<G>>
struct Distance : Two {
  static constexpr int kOut = 1;

  template <class V>
  static HK_FN V squared_length(const Vec3<V>& w, const Vec3<V>& t) {
    if constexpr (!G::kRigid) return dot(w, w);
    const Vec3<V> across = cross(w, t);
    return dot(w, w) + dot(t, t) + Stretch<V>(dot(w, w)).value * dot(across, across);
  }
  HK_FORWARD {
    const auto step = G::step(G::read_checked(in), G::checked(Two::second(in)));
    const Logarithm<V> log(G::quaternion(step));
    if constexpr (G::kRigid) {
      const V squared = squared_length(log.w, step.t);
      out[0] = choose(options.flag, squared, square_root(squared));
    } else {
      const V angle = 2 * log.half_angle;
      out[0] = choose(options.flag, angle * angle, angle);
    }
  }
  HK_BACKWARD {
    const auto a = G::read_checked(in), b = G::checked(Two::second(in)), step = G::step(a, b);
    const Logarithm<V> log(G::quaternion(step));
    const V length = square_root(squared_length(log.w, step.t));
    const V slope = choose(options.flag, 2 * grad[0], choose(length == 0, V{}, grad[0] / length));
    const Stretch<V> stretch(dot(log.w, log.w));
    const Vec3<V> across = cross(log.w, step.t), pull = across * (stretch.value * slope);
    Vec3<V> by_w = log.w * slope, by_t = cross(pull, log.w);
    if constexpr (G::kRigid)
      by_w = by_w * (1 + stretch.slope * dot(across, across)) + cross(step.t, pull);
    if constexpr (G::kMatrix) by_t = by_t + step.t * slope;
    auto by = G::step_grad(a, b, {G::quaternion_grad(step, log.quaternion_grad(by_w)), by_t});
    if constexpr (!G::kMatrix) {  // no quaternion changes |t|, so none gets its rounding
      by.second.t = by.second.t + (b.t - a.t) * slope;
      by.first.t = -by.second.t;
    }
    Two::write_grads(in, by, out);
  }
};

// a exp(t log(a^-1 b))
template <class G, class Two = TwoPoses<G>>
struct Interpolate : Two {
  using In = Sizes<G::kSize, G::kSize, 1>;
  HK_FORWARD {
    const auto a = G::read_checked(in);
    G::write(G::compose(a, G::power(G::step(a, G::checked(Two::second(in))), in[2 * G::kSize])),
             out);
  }
  HK_BACKWARD {
    const auto a = G::read_checked(in), b = G::checked(Two::second(in)), step = G::step(a, b);
    const V t = in[2 * G::kSize];
    const Logarithm<V> log(G::quaternion(step));
    const Twist<V> twist{log.velocity(step.t), log.w}, part = twist.scaled(t);
    const Exponential<V> e(part.w, Angle<V>::exactly(2 * t * log.half_angle));
    const auto outer = G::compose_grad(a, G::exp(part, e), G::read_raw(grad));
    const Twist<V> by_part = G::exp_grad(part, e, outer.second);
    auto by = G::step_grad(a, b, G::log_grad(step, by_part.scaled(t)));
    by.first = {by.first.r + outer.first.r, by.first.t + outer.first.t};
    Two::write_grads(in, by, out);
    out[2 * G::kSize] = G::inner(by_part, twist);
  }
};

template <class G>
struct Act {
  using In = Sizes<G::kSize, 3>;
  static constexpr int kOut = 3;
  HK_FORWARD { G::act(G::read(in), Vec3<V>::read(in + G::kSize)).write(out); }
  HK_BACKWARD {
    const auto a = G::read(in);
    const auto g = Vec3<V>::read(grad);
    G::write_grad(in, {a.r.action_grad(Vec3<V>::read(in + G::kSize), g), g}, out);
    (a.r.inverse() * g).write(out + G::kSize);
  }
};

// To matrices, or to quaternions. Those made from a matrix have s >= 0.
template <class G, bool Matrix, class To = Group<G::kRigid, Matrix>>
struct Convert {
  using In = Sizes<G::kSize>;
  static constexpr int kOut = To::kSize;
  HK_FORWARD {
    const auto a = G::read_checked(in);
    if constexpr (Matrix) {
      To::template write<V>({G::matrix(a), a.t}, out);
    } else {
      const Quaternion<V> q = G::quaternion(a);
      To::template write<V>({G::kMatrix ? q.unit().scaled(q.sign()) : q, a.t}, out);
    }
  }
  HK_BACKWARD {
    const auto a = G::read_checked(in);
    const auto g = To::read_raw(grad);
    if constexpr (Matrix) {
      G::write_grad(in, {G::matrix_grad(a, g.r), g.t}, out);
    } else {
      const Quaternion<V> q = G::quaternion(a);
      G::write_grad(
          in, {G::quaternion_grad(a, G::kMatrix ? q.unit_grad(g.r.scaled(q.sign())) : g.r), g.t},
          out);
    }
  }
};

// options.number is the rounding of the compute type.
template <class G>
struct Nearest {
  using In = Sizes<G::kSize>;
  static constexpr int kOut = G::kSize;
  HK_FORWARD {
    G::template write<V>({nearest_rotation(G::read(in).r, options.number), G::read(in).t}, out);
  }
  HK_BACKWARD {
    const Mat3<V> m = G::read(in).r, rotation = nearest_rotation(m, options.number);
    const auto g = G::read(grad);
    G::write_grad(in, {nearest_rotation_grad(m, rotation, g.r, options.number), g.t}, out);
  }
};

// A 6x6 matrix [[diagonal, corner], [0, diagonal]].
template <class V>
struct Blocks {
  Mat3<V> diagonal, corner;

  HK_FN void write(V* m) const {
    diagonal.write(m, 6), corner.write(m + 3, 6), Mat3<V>{}.write(m + 18, 6),
        diagonal.write(m + 21, 6);
  }
  static HK_FN Blocks read_grad(const V* m) {
    return {Mat3<V>::read(m, 6) + Mat3<V>::read(m + 21, 6), Mat3<V>::read(m + 3, 6)};
  }
};

// Of SE(3): [[R, hat(t) R], [0, R]].
template <class G>
struct Adjoint {
  using In = Sizes<G::kSize>;
  static constexpr int kOut = 36;

  template <class V>
  static HK_FN Mat3<V> crossed(const Vec3<V>& t, const Mat3<V>& m) {
    return {m.z * t.y - m.y * t.z, m.x * t.z - m.z * t.x, m.y * t.x - m.x * t.y};
  }
  HK_FORWARD {
    const auto a = G::read(in);
    Blocks<V>{G::matrix(a), crossed(a.t, G::matrix(a))}.write(out);
  }
  HK_BACKWARD {
    const auto a = G::read(in);
    const auto g = Blocks<V>::read_grad(grad);
    G::write_grad(in,
                  {G::matrix_grad(a, g.diagonal + crossed(-a.t, g.corner)),
                   (g.corner * G::matrix(a).transposed()).skew()},
                  out);
  }
};

// options.number is 1 for the left Jacobian and -1 for the right; options.flag inverts it.
template <class G>
struct TwistJacobian {
  using In = Sizes<G::kTangent>;
  static constexpr int kOut = G::kTangent * G::kTangent;
  HK_FORWARD {
    const Twist<V> twist = G::read_twist(in).scaled(splat<V>(options.number));
    const Jacobian<V> jacobian(twist.w, options.flag);
    if constexpr (G::kRigid) Blocks<V>{jacobian.matrix(), jacobian.along(twist.v)}.write(out);
    if constexpr (!G::kRigid) jacobian.matrix().write(out, 3);
  }
  HK_BACKWARD {
    const V sign = splat<V>(options.number);
    const Twist<V> twist = G::read_twist(in).scaled(sign);
    const Jacobian<V> jacobian(twist.w, options.flag);
    if constexpr (G::kRigid) {
      const auto g = Blocks<V>::read_grad(grad);
      const Vec3<V> by_w = jacobian.grad(g.diagonal) + jacobian.along_grad(twist.v, g.corner);
      G::write(Twist<V>{jacobian.grad(g.corner), by_w}.scaled(sign), out);
    } else {
      (jacobian.grad(Mat3<V>::read(grad, 3)) * sign).write(out);
    }
  }
};

// contact + turn * log(mean^-1 rotation). The second input is the quaternions `mean` and `turn`,
// then `contact`.
template <class G, class Q = Group<false, false>>
struct Unroll {
  using In = Sizes<G::kSize, LieMap::kRolledSize>;
  static constexpr int kOut = 3;
  HK_FORWARD {
    const V* rolled = in + G::kSize;
    const Logarithm<V> log(Q::read_raw(rolled).r.inverse() *
                           G::quaternion(G::checked(G::read_raw(in))));
    (Vec3<V>::read(rolled + 8) + Q::read(rolled + 4).r * log.w).write(out);
  }
  HK_BACKWARD {
    const V* rolled = in + G::kSize;
    const auto rotation = G::checked(G::read_raw(in));
    const Quaternion<V> mean = Q::read_raw(rolled).r, turn = Q::read(rolled + 4).r,
                        q = G::quaternion(rotation);
    const Logarithm<V> log(mean.inverse() * q);
    const auto g = Vec3<V>::read(grad);
    const Quaternion<V> by_step = log.quaternion_grad(turn.inverse() * g);
    G::template write<V>({G::quaternion_grad(rotation, mean * by_step), Vec3<V>{}}, out);
    (q * by_step.inverse()).write(out + G::kSize);
    Q::write_grad(rolled + 4, {turn.action_grad(log.w, g), Vec3<V>{}}, out + G::kSize + 4);
    g.write(out + G::kSize + 8);
  }
};

}  // namespace hk::HK_TARGET
