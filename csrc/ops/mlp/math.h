// The parts of the edge MLP that are not matrix products, for both devices. Include the device's
// graph loops first.
#pragma once

#include "core/graph/terms.h"
#include "core/simd/sigmoid.h"
#include "ops/mlp/args.h"

namespace hk::HK_TARGET {

// One edge's first layer, before the ReLU.
template <class T>
struct FirstLayer {
  const T *receiver, *sender, *gated_receiver, *gated_sender, *features;
  Compute<T> gate_value;

  static HK_FN FirstLayer of(const MlpOperands& args, const Edge& edge) {
    // Absent rows have no stride, and so stay null.
    return {args.receivers.row<T>(edge.own),
            args.senders.row<T>(edge.other),
            args.gated_receivers.row<T>(edge.own),
            args.gated_senders.row<T>(edge.other),
            args.features.row<T>(edge.id),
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
    return width_bits<T>(args.width) | row_bits<T>(args.receivers, args.senders, args.features,
                                                   args.gated_receivers, args.gated_senders);
  }
};

template <class T>
HK_FN void store_result(const EdgeMlp& args, int64_t id, Compute<T> value) {
  store(static_cast<T*>(args.output) + id, value);
  if (args.sigmoids) store(static_cast<T*>(args.sigmoids) + id, sigmoid(value));
}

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
    bool stores;
    template <class V>
    HK_FN Fetched<V> fetch(int64_t c) const {
      return {load<V>(grad + c), first.template message<V>(c)};
    }
    template <class V>
    HK_FN V emit(int64_t c, Fetched<V> in) const {
      if (stores) store(grad + c, in.grad * first.gate_value);
      return in.grad * in.message;
    }
  };
  HK_FN Row row(const Edge& edge, int) const {
    return {args.width, FirstLayer<T>::of(args, edge),
            static_cast<T*>(args.features_grad) + edge.id * args.width,
            args.features.data && !args.stops_at_first_layer};
  }
  HK_FN void finish(const Edge& edge, int, Compute<T> total) const {
    store(static_cast<T*>(args.gates_grad) + edge.id, total);
  }
  int64_t widest() const { return args.width; }
  uintptr_t alignment() const {
    return FirstLayer<T>::alignment(args) | address_bits(args.features_grad);
  }
};

// Precondition of both: features_grad holds the gradient of the first layer, before its ReLU.
template <class T>
void sum_first_grad_at_nodes(const Device& device, const EdgeMlpGrad& args, const Edges& edges) {
  const NodeGradRows<T> rows{static_cast<const T*>(args.features_grad),
                             static_cast<const T*>(args.gates), args.gated_nodes ? 2 : 1,
                             args.width};
  sum_at_nodes(device, edges, Side::receiver, rows, static_cast<T*>(args.receivers_grad));
  sum_at_nodes(device, edges, Side::sender, rows, static_cast<T*>(args.senders_grad));
}

template <class T>
void spread_first_grad(const Device& device, const EdgeMlpGrad& args) {
  if (!args.stops_at_first_layer) sum_first_grad_at_nodes<T>(device, args, args.edges);
  if (args.gates) for_each_edge<T>(device, args.edges, GateGradRows<T>{args});
}

// For each chunk of edges and each unit, the sum of grad * first over the edges where the unit is
// open. The last column sums grad alone, and the last row's last column does so over all edges.
template <class S>
struct OpenSums {
  S* data;
  int64_t chunks, rows, columns;

  HK_FN S* row(int64_t chunk, int64_t unit) const { return data + (chunk * rows + unit) * columns; }
  template <class V>
  HK_FN V total(int64_t unit, int64_t column) const {
    V sum{};
    for (int64_t chunk = 0; chunk < chunks; ++chunk) sum += load<V>(row(chunk, unit) + column);
    return sum;
  }
};

// One unit's parameter gradients. As second = open (weight first + bias), even the readout's
// follows from the sums. team.sum_channels(width, body) adds up body(c, V{}) over the channels.
template <class T, class S, class Team>
HK_FN void finish_unit(const EdgeMlpGrad& args, const OpenSums<S>& sums, int64_t unit,
                       const Team& team) {
  const S open = sums.template total<S>(unit, sums.columns - 1);
  if (unit == args.units) {
    if (team.rank == 0) store(static_cast<T*>(args.readout_bias_grad), open);
    return;
  }
  const S readout = load<S>(static_cast<const T*>(args.readout) + unit);
  const T* weights = static_cast<const T*>(args.weight) + unit * args.width;
  T* weights_grad = static_cast<T*>(args.weight_grad) + unit * args.width;
  const S by_readout = team.sum_channels(args.width, [&](int64_t c, auto lanes) {
    const auto total = sums.template total<decltype(lanes)>(unit, c);
    store(weights_grad + c, total * readout);
    return load<decltype(lanes)>(weights + c) * total;
  });
  if (team.rank != 0) return;
  store(static_cast<T*>(args.bias_grad) + unit, readout * open);
  store(static_cast<T*>(args.readout_grad) + unit,
        by_readout + load<S>(static_cast<const T*>(args.bias) + unit) * open);
}

}  // namespace hk::HK_TARGET
