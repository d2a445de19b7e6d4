// Edge features from node features, for both devices. Include the device's graph loops first.
#pragma once

#include "edge/args.h"
#include "graph/terms.h"

namespace hk::HK_TARGET {

template <class T>
struct ConcatRows {
  static constexpr bool kSumsChannels = false;
  EdgeConcat args;
  int parts;

  struct Row {
    int64_t width;
    const T* source;
    T* target;
    template <class V>
    HK_FN V fetch(int64_t c) const {
      return load<V>(source + c);
    }
    template <class V>
    HK_FN V emit(int64_t c, V value) const {
      store(target + c, value);
      return value;
    }
  };
  HK_FN Row row(const Edge& edge, int part) const {
    const int64_t a = args.receiver_width, b = args.sender_width, c = args.feature_width;
    T* target = static_cast<T*>(args.output) + edge.id * (a + b + c);
    if (part == 0) return {a, static_cast<const T*>(args.receivers) + edge.own * a, target};
    if (part == 1) return {b, static_cast<const T*>(args.senders) + edge.other * b, target + a};
    return {c, static_cast<const T*>(args.features) + edge.id * c, target + a + b};
  }
  int64_t widest() const {
    return greater(greater(args.receiver_width, args.sender_width), args.feature_width);
  }
  uintptr_t alignment() const {
    return address_bits(args.receivers, args.senders, args.features, args.output) |
           width_bits<T>(args.receiver_width, args.sender_width, args.feature_width);
  }
};

// own + other + feature, before the activation.
template <class T>
struct Summands {
  const T *own, *other, *features;
  int64_t width;

  Summands() = default;
  Summands(const EdgeOperands& args, Side side)
      : own(static_cast<const T*>(side == Side::receiver ? args.receivers : args.senders)),
        other(static_cast<const T*>(side == Side::receiver ? args.senders : args.receivers)),
        features(static_cast<const T*>(args.features)),
        width(args.receiver_width) {}

  HK_FN Summands at(const Edge& edge) const {
    Summands row = *this;
    row.own += edge.own * width;
    row.other += edge.other * width;
    if (features) row.features += edge.id * width;
    return row;
  }
  template <class V>
  HK_FN V fetch(int64_t c) const {
    const V nodes = load<V>(own + c) + load<V>(other + c);
    return features ? nodes + load<V>(features + c) : nodes;
  }
  uintptr_t input_bits() const { return address_bits(own, other, features) | width_bits<T>(width); }
};

template <class T>
struct SumRows : Summands<T> {
  static constexpr bool kSumsChannels = false;
  static constexpr int parts = 1;
  bool relu;
  T* output;

  struct Row : Summands<T> {
    bool relu;
    T* target;
    template <class V>
    HK_FN V emit(int64_t c, V sum) const {
      store(target + c, relu ? gate(sum, sum) : sum);
      return sum;
    }
  };
  HK_FN Row row(const Edge& edge, int) const {
    return {this->at(edge), relu, output + edge.id * this->width};
  }
  int64_t widest() const { return this->width; }
  uintptr_t alignment() const { return this->input_bits() | address_bits(output); }
};

// The gradient where the ReLU was open, which is also that of the edge's own features.
template <class T>
struct GatedRows : Summands<T> {
  static constexpr bool kSameRowForAllNodes = false;
  static constexpr int parts = 1;
  const T* grad;
  T* features_grad;

  struct Row : Summands<T> {
    const T* data;
    T* features_grad;
    template <class V>
    HK_FN V value(int64_t c) const {
      const V gated = gate(this->template fetch<V>(c), load<V>(data + c));
      if (features_grad) store(features_grad + c, gated);
      return gated;
    }
  };
  HK_FN Row row(const Edge& edge, int) const {
    const int64_t start = edge.id * this->width;
    return {this->at(edge), grad + start, features_grad ? features_grad + start : nullptr};
  }
  uintptr_t alignment() const { return this->input_bits() | address_bits(grad, features_grad); }
};

void run(const Device& device, const EdgeConcat& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    for_each_edge<T>(device, args.edges, ConcatRows<T>{args, args.features ? 3 : 2});
  });
}

void run(const Device& device, const EdgeSum& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    const SumRows<T> term{{args, Side::receiver}, args.relu, static_cast<T*>(args.output)};
    for_each_edge<T>(device, args.edges, term);
  });
}

void run(const Device& device, const ReluEdgeSumGrad& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    const GatedRows<T> term{
        {args, args.side}, static_cast<const T*>(args.grad), static_cast<T*>(args.features_grad)};
    sum_at_nodes(device, args.edges, args.side, term, static_cast<T*>(args.nodes_grad));
  });
}

void run(const Device& device, const SumEdgeRows& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    const EdgeRows<T> term{static_cast<const T*>(args.rows) + args.first, args.stride, args.width};
    sum_at_nodes(device, args.edges, args.side, term, static_cast<T*>(args.output));
  });
}

}  // namespace hk::HK_TARGET
