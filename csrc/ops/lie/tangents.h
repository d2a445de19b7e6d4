// Runs a LieTangentMap, for both devices. Include the device's runner of tangents first.
#pragma once

#include "ops/lie/choice.h"

namespace hk::HK_TARGET {

void run(const Device& device, const LieTangentMap& args) {
  with_group(args, [&](auto group) {
    with_formula<decltype(group)>(args, [&](auto formula, auto moving) {
      run_tangent_map<decltype(formula), decltype(moving)>(device, args.map);
    });
  });
}

}  // namespace hk::HK_TARGET
