#include "core/common/for_size.h"

#include "core/broadcast/cpu.h"

#include "ops/lie/math.h"

namespace hk::HK_TARGET {

template <class G>
constexpr bool kInterleaves<Forward<Exp<G>>> = true;
template <class G>
constexpr bool kInterleaves<Backward<Exp<G>>> = true;
template <class G>
constexpr bool kInterleaves<Forward<Log<G>>> = true;
template <class G>
constexpr bool kInterleaves<Backward<Log<G>>> = true;
template <class G>
constexpr bool kInterleaves<Forward<Distance<G>>> = true;
template <class G>
constexpr bool kInterleaves<Forward<Interpolate<G>>> = true;
template <class G>
constexpr bool kInterleaves<Forward<Unroll<G>>> = true;
template <class G>
constexpr bool kInterleaves<Forward<Compose<G>>> = !G::kMatrix;
template <class G>
constexpr bool kInterleaves<Forward<Relative<G>>> = !G::kMatrix;

// In float64, a backward pass gains too little for the space.
template <class Op, class V>
constexpr bool kInlineMoves<Backward<Op>, V> = kIsFloat<V> && kLanes<V> > 4;

template <class G>
constexpr bool kOftenBroadcast<Forward<Act<G>>> = true;
template <class G>
constexpr bool kOftenBroadcast<Backward<Act<G>>> = true;

}  // namespace hk::HK_TARGET
