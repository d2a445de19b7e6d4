#pragma once

#include "core/broadcast/args.h"

namespace hk {

// One of the formulas in formulas.h or mean.h.
struct LieMap {
  enum class Op {
    exp,
    log,
    inverse,
    compose,
    relative,
    distance,
    interpolate,
    act,
    to_matrix,
    to_quaternion,
    nearest,
    adjoint,
    jacobian,
    unroll,
    mean_seed_terms,
    mean_seed,
    mean_terms,
    mean_step,
    mean_multiplier,
    mean_gradients,
  };
  static constexpr int kRolledSize = 11, kSeedSums = 13;
  static constexpr int newton_sums(bool rigid) { return rigid ? 24 : 12; }

  Op op;
  bool rigid, matrix, backward;
  const RecordMap& map;
};

// The same along a tangent of each of the op's arguments, which follow the other inputs.
struct LieTangentMap : LieMap {};

// Sample f of a curve of n poses lies at f (n - 1) / (frames - 1).
struct Sampling {
  int64_t curves;
  int time, frames;
  const int64_t* lengths;  // may be null
  DType dtype;
};

// For each curve and sample: the poses before and after it, and how far between it lies.
struct PlanSamples : Sampling {
  int32_t *before, *after;
  void* fractions;  // in the compute type; NaN for a bad length
};

// Adds the samples' gradients, in the compute type, at the poses that they came from.
struct GatherSampleGrads : Sampling {
  int64_t width;  // values in one frame of one curve
  const void *by_before, *by_after;
  void* output;
};

struct BonePairs {
  static constexpr int kMaxJoints = 256, kMaxBones = 128;
  enum class Output { twist, matrix, quaternion };

  int64_t count;
  int joints, bones;
  bool world;    // an identity frame follows the bones'
  bool ordered;  // both (m, n) and (n, m), or only m < n
  bool at_end;   // a frame sits at its bone's end joint, or at its start
  uint8_t starts[kMaxBones], ends[kMaxBones];
  Output kind;
  int pitch;  // of a pair's record
  DType dtype;
  const void* positions;
  const void* directions;  // [bones, 3] in the compute type; null for the x axis
  const void* grad;        // null in the forward pass
  void* output;

  HK_FN int frames() const { return bones + world; }
  HK_FN int pairs() const { return frames() * (frames() - 1) / (ordered ? 1 : 2); }
  HK_FN bool has_pair(int m, int n) const { return ordered ? m != n : m < n; }
  // Pairs are in the order of m, then n.
  HK_FN int pair(int m, int n) const {
    return ordered ? m * (frames() - 1) + n - (n > m) : m * (2 * frames() - m - 3) / 2 + n - 1;
  }
};

HK_KERNEL(LieMap)
HK_KERNEL(LieTangentMap)
HK_KERNEL(PlanSamples)
HK_KERNEL(GatherSampleGrads)
HK_KERNEL(BonePairs)

}  // namespace hk
