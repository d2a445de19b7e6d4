// Picks the formula that a LieMap names, for both devices. Include the device's map runner first.
#pragma once

#include "ops/lie/formulas.h"
#include "ops/lie/mean.h"

namespace hk::HK_TARGET {

template <class G>
void run_in_group(const Device& device, const LieMap& args) {
  const auto one = [&](auto formula) { run_map<decltype(formula)>(device, args.map); };
  const auto pass = [&](auto op) {
    args.backward ? one(Backward<decltype(op)>{}) : one(Forward<decltype(op)>{});
  };
  using Op = LieMap::Op;
  switch (args.op) {
      // clang-format off
    case Op::exp: return pass(Exp<G>{});
    case Op::log: return pass(Log<G>{});
    case Op::inverse: return pass(Inverse<G>{});
    case Op::compose: return pass(Compose<G>{});
    case Op::relative: return pass(Relative<G>{});
    case Op::distance: return pass(Distance<G>{});
    case Op::interpolate: return pass(Interpolate<G>{});
    case Op::act: return pass(Act<G>{});
    case Op::to_matrix: return pass(Convert<G, true>{});
    case Op::to_quaternion: return pass(Convert<G, false>{});
    case Op::nearest: return pass(std::conditional_t<G::kMatrix, Nearest<G>, Convert<G, false>>{});
    case Op::adjoint: return pass(std::conditional_t<G::kRigid, Adjoint<G>, Convert<G, true>>{});
    case Op::jacobian: return pass(TwistJacobian<Group<G::kRigid, true>>{});
    case Op::unroll: return pass(Unroll<Group<false, G::kMatrix>>{});
    case Op::mean_seed_terms: return one(MeanSeedTerms<G>{});
    case Op::mean_seed: return one(MeanSeed<G>{});
    case Op::mean_terms: return one(MeanTerms<G>{});
    case Op::mean_step: return one(MeanStep<G>{});
    case Op::mean_multiplier: return one(MeanMultiplier<G>{});
    case Op::mean_gradients: return one(MeanGradients<G>{});
      // clang-format on
  }
}

void run(const Device& device, const LieMap& args) {
  if (args.rigid) {
    args.matrix ? run_in_group<Group<true, true>>(device, args)
                : run_in_group<Group<true, false>>(device, args);
  } else {
    args.matrix ? run_in_group<Group<false, true>>(device, args)
                : run_in_group<Group<false, false>>(device, args);
  }
}

}  // namespace hk::HK_TARGET
