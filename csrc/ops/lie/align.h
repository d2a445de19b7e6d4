// Runs the steps of an alignment and their tangents, for both devices. Include the device's runner
// of wide maps first, and say in kWideAtPoints whether it also serves the tangents at each point.
#pragma once

#include "core/broadcast/tangent.h"
#include "ops/lie/align_steps.h"

namespace hk::HK_TARGET {

void run(const Device& device, const AlignMap& args) {
  with_align_step(args.step,
                  [&](auto formula, auto) { run_map<decltype(formula)>(device, args.map); });
}

void run(const Device& device, const AlignTangent& args) {
  with_align_step(args.step, [&](auto formula, auto moving) {
    using Along = Tangent<decltype(formula), decltype(moving)>;
    if constexpr (kWideAtPoints || std::is_same_v<decltype(moving), AlignFit::In>) {
      run_wide_map<Along>(device, args.map);
    } else {
      run_map<Along>(device, args.map);
    }
  });
}

}  // namespace hk::HK_TARGET
