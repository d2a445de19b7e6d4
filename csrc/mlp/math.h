// The parts of the edge MLP that are not matrix products, for both devices. Include the device's
// graph loops first.
#pragma once

#include "graph/terms.h"
#include "mlp/args.h"

namespace hk::HK_TARGET {

// One edge's first layer, before the ReLU.
template <class T>
struct FirstLayer {
  const T *receiver, *sender, *gated_receiver, *gated_sender, *features;
  Compute<T> gate_value;

  static HK_FN FirstLayer of(const MlpOperands& args, const Edge& edge) {
    const auto row = [](NodeRows rows, int64_t index) {
      return rows.data ? static_cast<const T*>(rows.data) + index * rows.stride : nullptr;
    };
    return {row(args.receivers, edge.own),
            row(args.senders, edge.other),
            row(args.gated_receivers, edge.own),
            row(args.gated_senders, edge.other),
            row({args.features, args.width}, edge.id),
            args.gates ? load<Compute<T>>(static_cast<const T*>(args.gates) + edge.id) : 1};
  }
  template <class V>
  HK_FN V message(int64_t c) const {
    const V own = features ? load<V>(features + c) : V{};
    return gated_receiver ? load<V>(gated_receiver + c) + load<V>(gated_sender + c) + own : own;
  }
  template <class V>
  HK_FN V value(int64_t c) const {
    return load<V>(receiver + c) + load<V>(sender + c) + message<V>(c) * gate_value;
  }

  static uintptr_t alignment(const MlpOperands& args) {
    uintptr_t bits = address_bits(args.features) | width_bits<T>(args.width);
    for (NodeRows rows : {args.receivers, args.senders, args.gated_receivers, args.gated_senders})
      bits |= address_bits(rows.data) | width_bits<T>(rows.stride);
    return bits;
  }
};

// The first layer's gradient as it is, and then times the gate.
template <class T>
struct NodeGradRows {
  static constexpr bool kSameRowForAllNodes = false;
  const T *first_grad, *gates;
  int parts;
  int64_t width;

  HK_FN ScaledRow<T> row(const Edge& edge, int part) const {
    return {first_grad + edge.id * width, part ? load<Compute<T>>(gates + edge.id) : 1};
  }
  uintptr_t alignment() const { return address_bits(first_grad) | width_bits<T>(width); }
};

// Turns the first layer's gradient, in place, into that of e, and finds that of the gate.
template <class T>
struct GateGradRows {
  static constexpr bool kSumsChannels = true;
  static constexpr int parts = 1;
  EdgeMlpGrad args;

  template <class V>
  struct Fetched {
    V grad, message;
  };
  struct Row {
    int64_t width;
    FirstLayer<T> first;
    T* grad;
    template <class V>
    HK_FN Fetched<V> fetch(int64_t c) const {
      return {load<V>(grad + c), first.template message<V>(c)};
    }
    template <class V>
    HK_FN V emit(int64_t c, Fetched<V> in) const {
      if (first.features) store(grad + c, in.grad * first.gate_value);
      return in.grad * in.message;
    }
  };
  HK_FN Row row(const Edge& edge, int) const {
    return {args.width, FirstLayer<T>::of(args, edge),
            static_cast<T*>(args.features_grad) + edge.id * args.width};
  }
  HK_FN void finish(const Edge& edge, int, Compute<T> total) const {
    store(static_cast<T*>(args.gates_grad) + edge.id, total);
  }
  int64_t widest() const { return args.width; }
  uintptr_t alignment() const {
    return FirstLayer<T>::alignment(args) | address_bits(args.features_grad);
  }
};

// Precondition: features_grad holds the gradient of the first layer, before its ReLU.
template <class T>
void spread_first_grad(const Device& device, const EdgeMlpGrad& args) {
  const NodeGradRows<T> rows{static_cast<const T*>(args.features_grad),
                             static_cast<const T*>(args.gates), args.gated_nodes ? 2 : 1,
                             args.width};
  sum_at_nodes(device, args.edges, Side::receiver, rows, static_cast<T*>(args.receivers_grad));
  sum_at_nodes(device, args.edges, Side::sender, rows, static_cast<T*>(args.senders_grad));
  if (args.gates) for_each_edge<T>(device, args.edges, GateGradRows<T>{args});
}

// For each chunk of edges and each unit, the sum of grad * first over the edges where the unit is
// open. The last column sums grad alone, and the last row's last column does so over all edges.
template <class S>
struct OpenSums {
  S* data;
  int64_t chunks, rows, columns;

  HK_FN S* row(int64_t chunk, int64_t unit) const { return data + (chunk * rows + unit) * columns; }
  HK_FN S total(int64_t unit, int64_t column) const {
    S sum = 0;
    for (int64_t chunk = 0; chunk < chunks; ++chunk) sum += row(chunk, unit)[column];
    return sum;
  }
};

// One unit's parameter gradients. As second = open (weight first + bias), even the readout's
// follows from the sums.
template <class S, class Team>
HK_FN void finish_unit(const EdgeMlpGrad& args, const OpenSums<S>& sums, int64_t unit,
                       const Team& team) {
  const DType dtype = args.dtype;
  if (unit == args.units) {
    if (team.rank == 0)
      store_as(dtype, args.readout_bias_grad, 0, sums.total(unit, sums.columns - 1));
    return;
  }
  const S readout = load_as<S>(dtype, args.readout, unit);
  S by_readout = 0;
  for (int64_t c = team.rank; c <= args.width; c += team.size) {
    const bool is_bias = c == args.width;
    const S total = sums.total(unit, is_bias ? sums.columns - 1 : c);
    const int64_t index = is_bias ? unit : unit * args.width + c;
    store_as(dtype, is_bias ? args.bias_grad : args.weight_grad, index, readout * total);
    by_readout += load_as<S>(dtype, is_bias ? args.bias : args.weight, index) * total;
  }
  by_readout = team.sum(by_readout);
  if (team.rank == 0) store_as(dtype, args.readout_grad, unit, by_readout);
}

}  // namespace hk::HK_TARGET
