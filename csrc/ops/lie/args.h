#pragma once

#include "core/broadcast/args.h"

namespace hk {

// One of the formulas that choice.h lists, or of those in mean.h.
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
    to_6d,
    from_euler,
    to_euler,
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
  bool rigid, matrix, six_d, backward;
  const RecordMap& map;
};

// Those that are computed in float64: the steps of a mean that run once for each set, and any op
// along a tangent of each of its arguments, which follow the other inputs.
struct WideLieMap : LieMap {};

// One of the formulas in align_steps.h.
struct AlignMap {
  enum class Step { centres, moments, fit, fit_grad, gradients };
  static constexpr int kCentres = 7, kMoments = 17, kSlopes = 22;

  Step step;
  const RecordMap& map;
};

// Its tangent. The tangents of its inputs follow them.
struct AlignTangent : AlignMap {};

// One joint of a tree, in depth-first order. Joints with several children keep their pose in a
// slot.
struct ChainStep {
  static constexpr int32_t kNone = -1, kPrevious = -2;
  int32_t joint;
  int32_t parent;  // its slot, kPrevious for the step before, or kNone for a root
  int32_t slot;    // or kNone
};

// A pass along contiguous chains in the compute type. Each is cut into segments of `steps` poses,
// which run side by side. `starts`, `ends` and `carries` hold a record for each segment, with no
// last row and as xyzw, and are null if there is only one.
struct ChainPass {
  bool rigid, matrix, real_first;
  int pitch;
  DType dtype;
  int64_t chains, length, steps, segments;  // `steps` is at most 2^20
  const ChainStep* tree;                    // null for a plain chain
  int slots;
  const void *poses, *grad;  // `grad` is null in the forward pass
  void* output;              // may be null
  bool of_products;          // the output is each product's whole gradient, and not each pose's
  const void* starts;        // the product up to the end of each segment
  const void* carries;       // the gradient of that product, from later segments
  void* ends;  // each segment's own product; or the gradient that the next segment gives to it
  // If not null, the output is the pass's derivative along this tangent of the poses. The dtype is
  // then float64, and chains are not cut.
  const void* tangent;

  HK_FN int64_t lanes() const { return chains * segments; }
  // Of poses, for each lane.
  HK_FN int64_t scratch() const { return (slots + (grad ? steps : 0)) * (tangent ? 2 : 1); }
};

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
HK_KERNEL(WideLieMap)
HK_KERNEL(AlignMap)
HK_KERNEL(AlignTangent)
HK_KERNEL(ChainPass)
HK_KERNEL(PlanSamples)
HK_KERNEL(GatherSampleGrads)
HK_KERNEL(BonePairs)

}  // namespace hk
