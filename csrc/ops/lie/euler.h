// Euler angles (a, b, c). In a frame made of the first two axes, every order is a turn about x,
// then about the moved y, then about the moved x or z. For fixed axes that frame is left-handed,
// which reverses the order of products. options.table holds an EulerFrame, and options.flag means
// degrees.
#pragma once

#include "ops/lie/args.h"
#include "ops/lie/group.h"
#include "ops/lie/passes.h"

namespace hk::HK_TARGET {

template <class V>
struct EulerFrame {
  Mat3<V> axes;   // as rows
  Vec3<V> third;  // in the frame: x, z or -z

  HK_FN explicit EulerFrame(const MapOptions& options) {
    V table[12];
    HK_UNROLL
    for (int k = 0; k < 12; ++k) table[k] = splat<V>(options.table[k]);
    axes = Mat3<V>::read(table, 3), third = Vec3<V>::read(table + 9);
  }

  HK_FN Quaternion<V> into(const Quaternion<V>& q) const { return {axes * q.u, q.s}; }
  HK_FN Quaternion<V> out_of(const Quaternion<V>& q) const { return {axes.inverse() * q.u, q.s}; }
};

template <class G>
struct FromEuler {
  using In = Sizes<3>;
  static constexpr int kOut = G::kSize;

  template <class V>
  struct Turns {
    SineCosine<V> first;  // of a / 2
    Quaternion<V> all;    // in the frame

    HK_FN Turns(const V* angles, const Vec3<V>& third, bool degrees) {
      const auto half = [&](int k) {
        const V x = angles[k] * Scalar<V>(0.5);
        return SineCosine<V>::of(degrees ? QuarterTurns<V>::of_degrees(x)
                                         : QuarterTurns<V>::of(x, x, V{}));
      };
      const SineCosine<V> a = first = half(0), b = half(1), c = half(2);
      const Quaternion<V> two{{a.sin * b.cos, a.cos * b.sin, a.sin * b.sin}, a.cos * b.cos};
      all = two * Quaternion<V>{third * c.sin, c.cos};
    }
  };

  HK_FORWARD {
    const EulerFrame<V> frame(options);
    G::write(G::from(frame.out_of(Turns<V>(in, frame.third, options.flag).all), Vec3<V>{}), out);
  }
  // Each angle's gradient is the torque about its axis.
  HK_BACKWARD {
    const EulerFrame<V> frame(options);
    const auto [a, q] = Turns<V>(in, frame.third, options.flag);
    Quaternion<V> g;
    if constexpr (G::kMatrix) g = frame.out_of(q).matrix_grad(G::read_raw(grad).r);
    if constexpr (!G::kMatrix) g = G::read_raw(grad).r;
    g = frame.into(g).scaled(splat<V>(options.flag ? M_PI / 360 : 0.5));
    const Vec3<V> torque = (g * q.inverse()).u;
    out[0] = torque.x;
    out[1] = torque.y * (a.cos * a.cos - a.sin * a.sin) + torque.z * (2 * a.sin * a.cos);
    out[2] = dot((q.inverse() * g).u, frame.third);
  }
};

template <class V>
struct Complex {
  V re, im;

  HK_FN Complex operator*(const Complex& b) const {
    return {re * b.re - im * b.im, re * b.im + im * b.re};
  }
  HK_FN Complex conjugate() const { return {re, -im}; }
  HK_FN V norm2() const { return re * re + im * im; }
  HK_FN V argument() const { return arctangent(im, re); }
};

// About x, y and x, the quaternion w + x i + y j + z k has
//   sum = w + x i = cos(b/2) exp(i (a + c)/2),   difference = y + z i = sin(b/2) exp(i (a - c)/2).
// A last quarter turn about y brings the other orders to this one (Bernardes and Viollet, 2022).
// Near gimbal lock one of the two is tiny. Its phase is then noise, but enters a and c alike, so
// the rotation stays right. Below options.number times the other, c is set to zero.
template <class G>
struct ToEuler {
  using In = Sizes<G::kSize>;
  static constexpr int kOut = 3;

  template <class V>
  struct Halves {
    EulerFrame<V> frame;
    V tilt, last_sign;  // 1 if the third axis is z, and else 0; of c
    Quaternion<V> q;
    Complex<V> sum, difference;
    V sum2, difference2;
    decltype(V{} < V{}) no_sum, no_difference;

    HK_FN Halves(const Quaternion<V>& given, const MapOptions& options)
        : frame(options),
          tilt(1 - frame.third.x),
          last_sign(frame.third.x - frame.third.z),
          q(frame.into(given)),
          sum{q.s - q.u.y * tilt, q.u.x - q.u.z * tilt},
          difference{q.u.y + q.s * tilt, q.u.z + q.u.x * tilt},
          sum2(sum.norm2()),
          difference2(difference.norm2()),
          no_sum(sum2 < difference2 * Scalar<V>(options.number * options.number)),
          no_difference(difference2 < sum2 * Scalar<V>(options.number * options.number)) {}

    // The one that has a phase stands in for the one that has none.
    template <class M>
    static HK_FN Complex<V> either(M lost, const Complex<V>& other, const Complex<V>& own) {
      return {choose(lost, other.re, own.re), choose(lost, other.im, own.im)};
    }
  };

  HK_FORWARD {
    const Halves<V> h(G::quaternion(G::read_checked(in)), options);
    const Complex<V> sum = h.either(h.no_sum, h.difference, h.sum);
    const Complex<V> difference = h.either(h.no_difference, h.sum, h.difference);
    const V sine = 2 * square_root(h.sum2 * h.difference2);
    // difference2 - sum2 for a tilt, which would cancel at small angles.
    const V lean = 4 * (h.q.s * h.q.u.y + h.q.u.x * h.q.u.z);
    const V b = arctangent(choose(h.tilt > 0, lean, sine),
                           choose(h.tilt > 0, sine, h.sum2 - h.difference2));
    const V c = (sum * difference.conjugate()).argument() * h.last_sign;
    const Vec3<V> angles{(sum * difference).argument(), b,
                         choose(h.no_sum | h.no_difference, V{}, c)};
    (angles * splat<V>(options.flag ? 180 / M_PI : 1)).write(out);
  }
  // In gimbal lock b is at the tip of a cone, and its gradient is zero.
  HK_BACKWARD {
    const auto rotation = G::read_checked(in);
    const Halves<V> h(G::quaternion(rotation), options);
    const Vec3<V> g = Vec3<V>::read(grad) * splat<V>(options.flag ? 180 / M_PI : 1);
    const auto locked = h.no_sum | h.no_difference;
    const V by_c = choose(locked, g.x, g.z * h.last_sign);
    const V by_b = choose(locked, V{},
                          2 * g.y * square_root(h.sum2 * h.difference2) / (h.sum2 + h.difference2));
    // The real part is the gradient of the log of the length, and the imaginary that of the phase.
    const auto through = [](const Complex<V>& z, V norm2, auto lost, V by_length, V by_phase) {
      const V inverse = choose(lost, V{}, 1 / norm2);
      return z * Complex<V>{by_length * inverse, by_phase * inverse};
    };
    const Complex<V> by_sum = through(h.sum, h.sum2, h.no_sum, -by_b, g.x + by_c);
    const Complex<V> by_difference = through(h.difference, h.difference2, h.no_difference, by_b,
                                             g.x - choose(locked, -by_c, by_c));
    const Quaternion<V> by_q{
        {by_sum.im + by_difference.im * h.tilt, by_difference.re - by_sum.re * h.tilt,
         by_difference.im - by_sum.im * h.tilt},
        by_sum.re + by_difference.re * h.tilt};
    G::write_grad(in, {G::quaternion_grad(rotation, h.frame.out_of(by_q)), Vec3<V>{}}, out);
  }
};

}  // namespace hk::HK_TARGET
