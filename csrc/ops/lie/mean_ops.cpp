// The weighted mean, as a series of record maps (see mean.h).
#include <cmath>
#include <limits>

#include "ops/lie/sets.h"

namespace hk {
namespace {

using Op = LieMap::Op;

class Mean {
 public:
  Mean(const Tensor& poses, const Tensor& weights, bool rigid)
      : name_(rigid ? "poses" : "rotations"),
        layout_(Layout::of(poses, name_, rigid)),
        dtype_(floating_dtype(poses, name_)),
        device_(poses),
        poses_(layout_.poses(poses, name_)),
        weights_(scalars(weights, "weights", poses_)),
        sets_{device_, dtype_, broadcast_batch({poses_, weights_}), [this](MapCall& call, Op op) {
                const bool per_set =
                    op == Op::mean_seed || op == Op::mean_step || op == Op::mean_multiplier;
                return layout_.run(device_, call, op, false, {}, per_set);
              }} {
    HK_CHECK(poses_.batch_dims() > 0 && sets_.batch.back() > 0, name_,
             ": expected a set of at least one along the last batch dimension, got ",
             describe(poses));
  }

  Tensor forward(int64_t iterations) const {
    HK_CHECK(iterations >= 1 && iterations <= 1000, "iterations: expected 1 to 1000, got ",
             iterations);
    const DType compute = compute_dtype(dtype_);
    const RecordTensor seed =
        sets_.summed(Op::mean_seed_terms, {poses_, weights_}, LieMap::kSeedSums);
    RecordTensor mean = sets_.per_set(Op::mean_seed, {seed}, layout_.record(), compute);
    for (bool last = false; !last;) {
      const RecordTensor sums = newton_sums(mean);
      last = --iterations == 0 || has_converged(sums.tensor);
      mean = sets_.per_set(Op::mean_step, {mean, sums}, layout_.record(), last ? dtype_ : compute);
    }
    return sets_.result(mean);
  }

  std::tuple<Tensor, Tensor> backward(const Tensor& grad, const Tensor& output,
                                      int64_t wanted) const {
    const RecordTensor mean = with_set_dimension(output, "mean");
    const RecordTensor multiplier = sets_.per_set(
        Op::mean_multiplier, {mean, newton_sums(mean), with_set_dimension(grad, "grad")},
        {layout_.rigid ? 6 : 3}, compute_dtype(dtype_));
    const auto results =
        sets_.gradients(Op::mean_gradients, {poses_, weights_, mean, multiplier}, 2, wanted);
    return {results[0], results[1]};
  }

 private:
  RecordTensor newton_sums(const RecordTensor& mean) const {
    return sets_.summed(Op::mean_terms, {mean, poses_, weights_},
                        LieMap::newton_sums(layout_.rigid));
  }

  // Whether every rotation's residual is down to rounding. Asking a GPU would stall its stream.
  bool has_converged(const Tensor& sums) const {
    if (device_.target == Target::cuda) return false;
    bool converged = true;
    with_compute_type(dtype_, [&](auto scalar) {
      using S = decltype(scalar);
      const S* set = static_cast<const S*>(sums.data_ptr());
      const int tangent = layout_.rigid ? 6 : 3, size = LieMap::newton_sums(layout_.rigid);
      for (const S* end = set + sums.numel(); converged && set < end; set += size) {
        const S *residual = set + tangent - 3, *slope = set + tangent;
        const S bound = 4 * std::numeric_limits<S>::epsilon() * (slope[0] + slope[4] + slope[8]);
        converged =
            !(std::abs(residual[0]) + std::abs(residual[1]) + std::abs(residual[2]) > bound);
      }
    });
    return converged;
  }

  RecordTensor with_set_dimension(const Tensor& tensor, const char* name) const {
    check_alike(tensor, name, poses_.tensor, name_);
    return sets_.given(tensor, name, layout_.record());
  }

  const char* name_;
  const Layout& layout_;
  const DType dtype_;
  const DeviceScope device_;
  const RecordTensor poses_, weights_;
  const SetMaps<Op> sets_;
};

Tensor lie_mean(const Tensor& poses, const Tensor& weights, bool rigid, int64_t iterations) {
  return Mean(poses, weights, rigid).forward(iterations);
}

std::tuple<Tensor, Tensor> lie_mean_backward(const Tensor& grad, const Tensor& poses,
                                             const Tensor& weights, bool rigid, const Tensor& mean,
                                             int64_t wanted) {
  return Mean(poses, weights, rigid).backward(grad, mean, wanted);
}

void implement(Library& m) {
  m.impl("lie_mean", TORCH_BOX(&lie_mean));
  m.impl("lie_mean_backward", TORCH_BOX(&lie_mean_backward));
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def("lie_mean(Tensor poses, Tensor weights, bool rigid, int iterations) -> Tensor");
  m.def(
      "lie_mean_backward(Tensor grad, Tensor poses, Tensor weights, bool rigid, Tensor mean, "
      "int wanted) -> (Tensor, Tensor)");
}

HK_IMPLEMENT(implement)

}  // namespace hk
