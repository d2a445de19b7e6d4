// Runs a record map on the CPU with its formula compiled once, in float64, to keep the build short
// and the library small; other types are widened in their lanes.
#pragma once

#include "core/broadcast/cpu.h"

namespace hk::HK_TARGET {

using WideFormula = void (*)(const Pack<double>* in, Pack<double>* out, const MapOptions&);

// A pack of floats is two packs of doubles.
template <int In, int Out>
__attribute__((noinline)) void apply_to_halves(WideFormula formula, const Pack<float>* in,
                                               Pack<float>* out, const MapOptions& options) {
  using Narrow = Vector<float, kLanes<Pack<double>>>;
  Pack<double> wide_in[In], wide_out[Out];
  for (int first : {0, kLanes<Narrow>}) {
    for (int k = 0; k < In; ++k) {
      const auto* lanes = reinterpret_cast<const float*>(in + k) + first;
      wide_in[k] = cast_lanes<Pack<double>>(load_bytes<Narrow>(lanes));
    }
    formula(wide_in, wide_out, options);
    for (int k = 0; k < Out; ++k) {
      const Narrow lanes = cast_lanes<Narrow>(wide_out[k]);
      memcpy(reinterpret_cast<float*>(out + k) + first, &lanes, sizeof(lanes));
    }
  }
}

template <class Formula>
struct InFloat64 : Formula {
  HK_WHOLE_FORMULA static void apply(const Pack<double>* in, Pack<double>* out,
                                     const MapOptions& options) {
    Formula::apply(in, out, options);
  }
  static void apply(const Pack<float>* in, Pack<float>* out, const MapOptions& options) {
    apply_to_halves<Formula::In::kTotal, Formula::Out::kTotal>(apply, in, out, options);
  }
};

template <class Formula, class V>
constexpr bool kInlineMoves<InFloat64<Formula>, V> = false;

template <class Formula>
void run_wide_map(const Device& device, const RecordMap& map) {
  run_map<InFloat64<Formula>>(device, map);
}

}  // namespace hk::HK_TARGET
