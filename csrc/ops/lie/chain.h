// Walks a chain or a tree of poses, out[j] = out[parent of j] * pose[j], one segment to a lane.
//
// A device supplies `Lanes`, with
//   read<K>(tensor, joint, fields)   each lane's record of K values, and zeros past its last joint
//   write<K>(joint, fields)          the same to the output, and nothing past its last joint
//   has(joint)                       a mask of the lanes that reach this far
//   scratch(index)                   a value in scratch memory
//   gather<K>(fields, fill)          K values from fill(lane, its Segment, scalars)
//   scatter<K>(fields, take)         the reverse
#pragma once

#include "ops/lie/args.h"
#include "ops/lie/group.h"
#include "ops/lie/passes.h"

namespace hk::HK_TARGET {

// Where a lane's segment lies.
struct Segment {
  int64_t index, first, steps;  // in its chain; its first record; its records

  static HK_FN Segment of(const ChainPass& args, int64_t lane) {
    if (lane >= args.lanes()) return {};
    const int64_t chain = quotient(lane, args.segments), index = lane - chain * args.segments;
    return {index, chain * args.length + index * args.steps,
            lesser(args.steps, args.length - index * args.steps)};
  }
};

// V is a value of Lanes, or a dual number of such.
template <class G, class V, class Lanes>
class ChainWalk {
  using S = Scalar<V>;
  using Pose = typename G::template Pose<V>;
  static constexpr int kSize = G::kSize, kPadded = kSize == 12 ? 16 : kSize;
  static constexpr int kRestoreEvery = 8;

 public:
  HK_FN ChainWalk(const ChainPass& args, Lanes& lanes) : args_(args), lanes_(lanes) {}

  HK_FN void run() const {
    const Pose product = products();
    if (args_.grad) return gradients();
    finish(product, false);
  }

 private:
  // Gives the last. For the backward pass, it keeps each joint's parent and writes nothing.
  HK_FN Pose products() const {
    Pose product = identity<V>();
    start_from(args_.starts, -1, identity<S>(), product);
    HK_ROLLED
    for (int64_t k = 0; k < args_.steps; ++k) {
      const ChainStep step = step_at(k);
      V fields[kPadded];
      read_pose(step.joint, fields);
      if (step.parent >= 0) product = kept(step.parent);
      if (step.parent == ChainStep::kNone && k > 0) product = identity<V>();
      if (args_.grad) keep(args_.slots + k, product);
      const bool is_root = step.parent == ChainStep::kNone && !args_.starts;
      product = is_root ? G::read(fields) : G::compose(product, G::read(fields));
      if constexpr (!kIsDual<V>) {  // the backward pass knows nothing of it either
        if (k % kRestoreEvery == kRestoreEvery - 1) product.r = restored(product.r);
      }
      if (step.slot >= 0) keep(step.slot, product);
      if (args_.grad || !args_.output) continue;
      G::write(product, fields);
      write(step.joint, fields, 1);
    }
    return product;
  }

  // From the last joint back. A slot now adds up what a joint's later children give it.
  HK_FN void gradients() const {
    for (int slot = 0; slot < args_.slots; ++slot) keep(slot, Pose{});
    Pose carried{};
    start_from(args_.carries, 0, {}, carried);
    HK_ROLLED
    for (int64_t k = args_.steps - 1; k >= 0; --k) {
      const ChainStep step = step_at(k);
      V fields[kPadded], grad[kPadded];
      read_pose(step.joint, fields);
      read(args_.grad, nullptr, step.joint, grad);
      Pose total = sum(G::read_raw(grad), carried);
      if (step.slot >= 0) total = sum(total, kept(step.slot));
      const auto by = G::compose_grad(kept(args_.slots + k), G::read(fields), total);
      if (step.parent >= 0) keep(step.parent, sum(kept(step.parent), by.first));
      carried = step.parent == ChainStep::kPrevious || k == 0 ? by.first : Pose{};
      if (!args_.output) continue;
      args_.of_products ? G::write(total, grad) : G::write_grad(fields, by.second, grad);
      write(step.joint, grad, 0);
    }
    finish(carried, true);
  }

  HK_FN ChainStep step_at(int64_t k) const {
    if (args_.tree) return args_.tree[k];
    return {static_cast<int32_t>(k), k ? ChainStep::kPrevious : ChainStep::kNone, ChainStep::kNone};
  }

  // Removes what rounding has added. A matrix that is further from a rotation was meant so.
  static HK_FN Quaternion<V> restored(const Quaternion<V>& q) { return q.unit(); }
  static HK_FN Mat3<V> restored(const Mat3<V>& r) {
    constexpr S kDrift = kIsFloat<V> ? 1e-4 : 1e-12;
    const Mat3<V> error = (r * r.transposed()).scaled(splat<V>(-1)).plus_identity();
    return choose(error.inner(error) < kDrift * kDrift, r + (error * r).scaled(splat<V>(0.5)), r);
  }

  template <class T>
  static HK_FN typename G::template Pose<T> identity() {
    return G::from(Quaternion<T>{Vec3<T>{}, splat<T>(1)}, Vec3<T>{});
  }
  static HK_FN Pose sum(const Pose& a, const Pose& b) { return {a.r + b.r, a.t + b.t}; }

  template <class Plain>
  HK_FN void read(const void* tensor, const void* tangent, int joint, Dual<Plain>* fields) const {
    Plain values[kPadded] = {}, slopes[kPadded] = {};
    read(tensor, nullptr, joint, values);
    if (tangent) read(tangent, nullptr, joint, slopes);
    HK_UNROLL
    for (int k = 0; k < kPadded; ++k) fields[k] = {values[k], slopes[k]};
  }
  template <class Plain>
  HK_FN void read(const void* tensor, const void*, int joint, Plain* fields) const {
    args_.pitch == kSize ? lanes_.template read<kSize>(tensor, joint, fields)
                         : lanes_.template read<kPadded>(tensor, joint, fields);
    reorder<Sizes<kSize>, kToXyzw>(args_.real_first, fields);
  }

  // Past a lane's last joint, it is the identity.
  HK_FN void read_pose(int joint, V* fields) const {
    V padding[kSize], factor = splat<V>(1);
    read(args_.poses, args_.tangent, joint, fields);
    if (kPadded > kSize && args_.pitch > kSize) {
      HK_UNROLL
      for (int k = kSize; k < kSize + 3; ++k)
        factor =
            choose(greater(fields[k], -fields[k]) > S(kLastRowTolerance), splat<V>(NAN), factor);
    }
    G::write(identity<V>(), padding);
    HK_UNROLL
    for (int k = 0; k < kSize; ++k)
      fields[k] = choose(lanes_.has(joint), fields[k] * factor, padding[k]);
  }

  template <class Plain>
  HK_FN void write(int joint, Dual<Plain>* fields, S) const {
    Plain slopes[kPadded];
    HK_UNROLL
    for (int k = 0; k < kSize; ++k) slopes[k] = fields[k].slope;
    write(joint, slopes, 0);
  }
  template <class Plain>
  HK_FN void write(int joint, Plain* fields, S corner) const {
    reorder<Sizes<kSize>, kToWxyz>(args_.real_first, fields);
    if (args_.pitch == kSize) return lanes_.template write<kSize>(joint, fields);
    if constexpr (kPadded > kSize) {
      Quaternion<Plain>{Vec3<Plain>{}, splat<Plain>(corner)}.write(fields + kSize);
      lanes_.template write<kPadded>(joint, fields);
    }
  }

  HK_FN void keep(int64_t index, const Pose& pose) const {
    V fields[kSize];
    G::write(pose, fields);
    HK_UNROLL
    for (int k = 0; k < kSize; ++k) {
      const int64_t place = index * kSize + k;
      if constexpr (kIsDual<V>) {
        lanes_.scratch(2 * place) = fields[k].value,
                           lanes_.scratch(2 * place + 1) = fields[k].slope;
      } else {
        lanes_.scratch(place) = fields[k];
      }
    }
  }
  HK_FN Pose kept(int64_t index) const {
    V fields[kSize];
    HK_UNROLL
    for (int k = 0; k < kSize; ++k) {
      const int64_t place = index * kSize + k;
      if constexpr (kIsDual<V>) {
        fields[k] = {lanes_.scratch(2 * place), lanes_.scratch(2 * place + 1)};
      } else {
        fields[k] = lanes_.scratch(place);
      }
    }
    return G::read_raw(fields);
  }

  // If chains are cut, takes the record of this segment or of the one before it, or `otherwise`.
  HK_FN void start_from(const void* records, int shift,
                        const typename G::template Pose<S>& otherwise, Pose& start) const {
    if constexpr (!kIsDual<V>) {
      if (!records) return;
      V fields[kSize];
      lanes_.template gather<kSize>(fields, [&](int64_t lane, const Segment& segment, S* record) {
        if (!segment.steps || segment.index + shift < 0) return G::write(otherwise, record);
        HK_UNROLL
        for (int k = 0; k < kSize; ++k)
          record[k] = static_cast<const S*>(records)[(lane + shift) * kSize + k];
      });
      start = G::read_raw(fields);
    }
  }

  // A gradient belongs to the segment before. The first has none, and gives the last its zeros.
  HK_FN void finish(const Pose& end, bool is_gradient) const {
    if constexpr (!kIsDual<V>) {
      if (!args_.ends) return;
      V fields[kSize];
      G::write(end, fields);
      lanes_.template scatter<kSize>(
          fields, [&](int64_t lane, const Segment& segment, const S* record) {
            if (!segment.steps) return;
            const bool wraps = is_gradient && segment.index == 0;
            S* target =
                static_cast<S*>(args_.ends) + (lane - is_gradient + wraps * args_.segments) * kSize;
            HK_UNROLL
            for (int k = 0; k < kSize; ++k) target[k] = wraps ? 0 : record[k];
          });
    }
  }

  const ChainPass& args_;
  Lanes& lanes_;
};

}  // namespace hk::HK_TARGET
