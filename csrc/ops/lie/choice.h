// Picks the formula that a LieMap names.
#pragma once

#include "ops/lie/euler.h"
#include "ops/lie/formulas.h"
#include "ops/lie/six_d.h"

namespace hk::HK_TARGET {

// Calls body(the forward or backward formula, the Sizes of the op's arguments). The steps of a mean
// are no ops, and call nothing.
template <class G, class Body>
void with_formula(const LieMap& args, const Body& body) {
  const auto pass = [&](auto op) {
    using Chosen = decltype(op);
    const typename Chosen::In arguments;
    args.backward ? body(Backward<Chosen>{}, arguments) : body(Forward<Chosen>{}, arguments);
  };
  using Op = LieMap::Op;
  using Rotations = Group<false, G::kMatrix>;
  using Matrices = Group<false, true>;
  if (args.six_d) {
    if (args.op == Op::distance) return pass(From6D<Distance<Matrices>>{});
    if (args.op == Op::to_matrix) return pass(From6D<Convert<Matrices, true>>{});
    return pass(From6D<Convert<Matrices, false>>{});
  }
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
    case Op::unroll: return pass(Unroll<Rotations>{});
    case Op::to_6d: return pass(To6D<Convert<Rotations, true>>{});
    case Op::from_euler: return pass(FromEuler<Rotations>{});
    case Op::to_euler: return pass(ToEuler<Rotations>{});
    default: return;
      // clang-format on
  }
}

}  // namespace hk::HK_TARGET
