// Runs a LieMap, for both devices. Include the device's map runner first.
#pragma once

#include "ops/lie/choice.h"
#include "ops/lie/mean.h"

namespace hk::HK_TARGET {

template <class G>
void run_in_group(const Device& device, const LieMap& args) {
  const auto one = [&](auto formula) { run_map<decltype(formula)>(device, args.map); };
  using Op = LieMap::Op;
  switch (args.op) {
      // clang-format off
    case Op::mean_seed_terms: return one(MeanSeedTerms<G>{});
    case Op::mean_terms: return one(MeanTerms<G>{});
    case Op::mean_gradients: return one(MeanGradients<G>{});
    default: return with_formula<G>(args, [&](auto formula, auto) { one(formula); });
      // clang-format on
  }
}

void run(const Device& device, const LieMap& args) {
  with_group(args, [&](auto group) { run_in_group<decltype(group)>(device, args); });
}

}  // namespace hk::HK_TARGET
