// The LSTM cell and its gradient, for both devices, on the lanes of V from channel c of one row.
#pragma once

#include "core/simd/sigmoid.h"
#include "ops/lstm/args.h"

namespace hk::HK_TARGET {

template <class V>
struct CellAt {
  using S = Scalar<V>;
  int64_t state, first_gate, width;

  HK_FN CellAt(const LstmStep& step, int64_t row, int64_t c)
      : state(row * step.width + c), first_gate(4 * row * step.width + c), width(step.width) {}
  HK_FN V get(const void* data) const {
    return data ? load<V>(static_cast<const S*>(data) + state) : V{};
  }
  HK_FN void set(void* data, V value) const { store(static_cast<S*>(data) + state, value); }
  HK_FN V get(const void* data, int gate) const {
    return load<V>(static_cast<const S*>(data) + first_gate + gate * width);
  }
  HK_FN void set(void* data, int gate, V value) const {
    store(static_cast<S*>(data) + first_gate + gate * width, value);
  }
};

template <class V>
HK_FN void apply(const LstmForward& args, int64_t row, int64_t c) {
  const CellAt<V> at(args, row, c);
  V gates[4];
  HK_UNROLL
  for (int k = 0; k < 4; ++k) {
    const V sum = at.get(args.inputs, k) + (args.previous_cell ? at.get(args.gates, k) : V{});
    gates[k] = k == 2 ? tangent_h(sum) : sigmoid(sum);
    at.set(args.gates, k, gates[k]);
  }
  const V cell = gates[1] * at.get(args.previous_cell) + gates[0] * gates[2];
  at.set(args.cell, cell);
  at.set(args.hidden, gates[3] * tangent_h(cell));
}

template <class V>
HK_FN void apply(const LstmBackward& args, int64_t row, int64_t c) {
  const CellAt<V> at(args, row, c);
  const V input = at.get(args.gates, 0), forget = at.get(args.gates, 1);
  const V candidate = at.get(args.gates, 2), output = at.get(args.gates, 3);
  const V shown = tangent_h(at.get(args.cell));
  const bool carried = row < args.carried;
  const V by_hidden = at.get(args.hidden_grad) + (carried ? at.get(args.hidden_carry) : V{});
  const V by_cell = at.get(args.cell_grad) + (carried ? at.get(args.cell_carry) : V{}) +
                    by_hidden * output * (1 - shown * shown);
  at.set(args.gates_grad, 0, by_cell * candidate * input * (1 - input));
  at.set(args.gates_grad, 1, by_cell * at.get(args.previous_cell) * forget * (1 - forget));
  at.set(args.gates_grad, 2, by_cell * input * (1 - candidate * candidate));
  at.set(args.gates_grad, 3, by_hidden * shown * output * (1 - output));
  at.set(args.cell_carry, by_cell * forget);
}

}  // namespace hk::HK_TARGET
