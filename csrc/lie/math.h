// The Lie maps as functions from records to records, which is all that cpu.cpp and cuda.cu know.
// A map has kInput, kGrad (0 in the forward pass) and kOutput values a record. The backward pass
// recomputes from the input, which is cheaper than reading anything saved.
#pragma once

#include "lie/args.h"
#include "lie/exp.h"
#include "lie/log.h"

namespace hk::HK_TARGET {

// Where a layout keeps the parts of a pose.
template <PoseLayout Layout>
struct Pose {
  static constexpr bool kRigid = Layout != PoseLayout::rotation;
  static constexpr bool kMatrix = Layout != PoseLayout::tq;
  static constexpr int kStride = kRigid ? 4 : 3;
  static constexpr int kSize = !kMatrix ? 7 : (Layout == PoseLayout::matrix4x4 ? 4 : 3) * kStride;
  static constexpr int kTangentSize = kRigid ? 6 : 3;
  static constexpr int kRotvecAt = kTangentSize - 3;

  template <class V>
  static HK_FN Vec3<V> translation(const V* pose) {
    return kMatrix ? Vec3<V>::read(pose + 3, 4) : Vec3<V>::read(pose);
  }

  template <class V>
  static HK_FN void write_translation(const Vec3<V>& t, V corner, V* pose) {
    kMatrix ? t.write(pose + 3, 4) : t.write(pose);
    if constexpr (kSize == 16) Quaternion<V>{{}, corner}.write(pose + 12);
  }

  template <class V>
  static HK_FN Quaternion<V> quaternion(const V* pose) {
    if constexpr (kMatrix) return NearestQuaternion<V>(pose, kStride).value();
    return Quaternion<V>::read(pose + 3);
  }
};

template <class P>
struct ExpForward {
  static constexpr int kInput = P::kTangentSize, kGrad = 0, kOutput = P::kSize;

  template <class V>
  static HK_FN void apply(const V* twist, const V*, V* pose) {
    const Exponential<V> exp(Vec3<V>::read(twist + P::kRotvecAt));
    if constexpr (P::kMatrix) {
      exp.matrix(pose, P::kStride);
    } else {
      exp.quaternion().write(pose + 3);
    }
    if constexpr (P::kRigid) {
      P::write_translation(exp.translation(Vec3<V>::read(twist)), splat<V>(1), pose);
    }
  }
};

template <class P>
struct ExpBackward {
  static constexpr int kInput = P::kTangentSize, kGrad = P::kSize, kOutput = kInput;

  template <class V>
  static HK_FN void apply(const V* twist, const V* grad, V* result) {
    const Exponential<V> exp(Vec3<V>::read(twist + P::kRotvecAt));
    Vec3<V> by_w = P::kMatrix ? exp.matrix_grad(grad, P::kStride)
                              : exp.quaternion_grad(Quaternion<V>::read(grad + 3));
    if constexpr (P::kRigid) {
      const Vec3<V> g = P::translation(grad);
      exp.translation_grad_by_v(g).write(result);
      by_w = by_w + exp.translation_grad_by_w(Vec3<V>::read(twist), g);
    }
    by_w.write(result + P::kRotvecAt);
  }
};

template <class P>
struct LogForward {
  static constexpr int kInput = P::kSize, kGrad = 0, kOutput = P::kTangentSize;

  template <class V>
  static HK_FN void apply(const V* pose, const V*, V* twist) {
    const Logarithm<V> log(P::quaternion(pose));
    log.w.write(twist + P::kRotvecAt);
    if constexpr (P::kRigid) log.velocity(P::translation(pose)).write(twist);
  }
};

template <class P>
struct LogBackward {
  static constexpr int kInput = P::kSize, kGrad = P::kTangentSize, kOutput = kInput;

  template <class V>
  static HK_FN void apply(const V* pose, const V* grad, V* result) {
    const Logarithm<V> log(P::quaternion(pose));
    Vec3<V> by_w = Vec3<V>::read(grad + P::kRotvecAt);
    if constexpr (P::kRigid) {
      const Vec3<V> g = Vec3<V>::read(grad);
      P::write_translation(log.velocity_grad_by_t(g), V{}, result);
      by_w = by_w + log.velocity_grad_by_w(P::translation(pose), g);
    }
    const Quaternion<V> by_q = log.quaternion_grad(by_w);
    if constexpr (P::kMatrix) {
      NearestQuaternion<V>(pose, P::kStride).grad(by_q, result, P::kStride);
    } else {
      by_q.write(result + 3);
    }
  }
};

// Calls `body` with the map that `args` asks for.
template <class Body>
void with_map(const LieMap& args, const Body& body) {
  const auto in_layout = [&](auto pose) {
    using P = decltype(pose);
    if (args.direction == LieMap::Direction::exp) {
      return args.grad ? body(ExpBackward<P>{}) : body(ExpForward<P>{});
    }
    return args.grad ? body(LogBackward<P>{}) : body(LogForward<P>{});
  };
  switch (args.layout) {
    case PoseLayout::rotation:
      return in_layout(Pose<PoseLayout::rotation>{});
    case PoseLayout::matrix3x4:
      return in_layout(Pose<PoseLayout::matrix3x4>{});
    case PoseLayout::matrix4x4:
      return in_layout(Pose<PoseLayout::matrix4x4>{});
    case PoseLayout::tq:
      return in_layout(Pose<PoseLayout::tq>{});
  }
}

}  // namespace hk::HK_TARGET
