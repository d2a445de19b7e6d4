// Runs an AlignMap, for both devices. Include the device's map runner first.
#pragma once

#include "ops/lie/align_steps.h"

namespace hk::HK_TARGET {

void run(const Device& device, const AlignMap& args) {
  with_align_step(args.step,
                  [&](auto formula, auto) { run_map<decltype(formula)>(device, args.map); });
}

}  // namespace hk::HK_TARGET
