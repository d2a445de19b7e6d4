#include "core/common/for_size.h"

#include "core/broadcast/tangent.h"
#include "core/broadcast/wide_cpu.h"

namespace hk::HK_TARGET {
constexpr bool kWideAtPoints = false;  // as widening takes longer than these short formulas
template <class Formula, class Moving, class V>
constexpr bool kInlineMoves<Tangent<Formula, Moving>, V> = false;
}  // namespace hk::HK_TARGET

#include "ops/lie/align.h"
