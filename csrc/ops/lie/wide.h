// Runs a WideLieMap, for both devices. Include the device's runner of wide maps first.
#pragma once

#include "core/broadcast/tangent.h"
#include "ops/lie/choice.h"
#include "ops/lie/mean.h"

namespace hk::HK_TARGET {

void run(const Device& device, const WideLieMap& args) {
  with_group(args, [&](auto group) {
    using G = decltype(group);
    using Op = LieMap::Op;
    if (args.op == Op::mean_seed) return run_wide_map<MeanSeed<G>>(device, args.map);
    if (args.op == Op::mean_step) return run_wide_map<MeanStep<G>>(device, args.map);
    if (args.op == Op::mean_multiplier) return run_wide_map<MeanMultiplier<G>>(device, args.map);
    with_formula<G>(args, [&](auto formula, auto moving) {
      run_wide_map<Tangent<decltype(formula), decltype(moving)>>(device, args.map);
    });
  });
}

}  // namespace hk::HK_TARGET
