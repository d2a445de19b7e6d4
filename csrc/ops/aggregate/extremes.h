// The largest or smallest weighted value at each receiver, and its gradient, for both devices. The
// backward pass finds the winning edges by forming their products again, so nothing per edge is
// kept. Include the device's rows first.
#pragma once

#include "ops/aggregate/values.h"

namespace hk::HK_TARGET {

// 1 where a product is the extreme, and else 0.
template <class V>
HK_FN V wins(V product, V extreme) {
  return lanewise([](auto a, auto b) { return a == b ? splat<decltype(a)>(1) : decltype(a){}; },
                  product, extreme);
}

// Counts the winners at a receiver.
template <class T>
struct WinningRows : WeightedValues<T> {
  static constexpr bool kSameRowForAllNodes = false;
  const Compute<T>* extremes;

  struct Row : ScaledRow<T> {
    const Compute<T>* extreme;
    template <class V>
    HK_FN V emit(int64_t c, V value) const {
      return wins(value * this->factor, load<V>(extreme + c));
    }
  };
  HK_FN Row row(const Edge& edge, int head) const {
    return {{this->value(edge, head), this->weight(edge, head)},
            extremes + this->place(edge.own, head)};
  }
  uintptr_t alignment() const { return WeightedValues<T>::alignment() | address_bits(extremes); }
};

// An edge's value, and the gradient of its product with its weight.
template <class T>
struct ProductGrad {
  using S = Compute<T>;
  const T* value;
  const S *data, *more_data;  // the extremes, and the shares of their gradient
  S weight;

  template <class V>
  struct Fetched {
    V value, extreme, share;
  };
  template <class V>
  HK_FN Fetched<V> fetch(int64_t c) const {
    return {load<V>(value + c), load<V>(data + c), load<V>(more_data + c)};
  }
  template <class V>
  HK_FN V of(const Fetched<V>& in) const {
    return wins(in.value * weight, in.extreme) * in.share;
  }
};

template <class T>
struct ProductGrads : WeightedValues<T> {
  const Compute<T>*extremes, *shares;

  HK_FN ProductGrad<T> at(const Edge& edge, int head) const {
    const int64_t place = this->place(edge.own, head);
    return {this->value(edge, head), extremes + place, shares + place, this->weight(edge, head)};
  }
  uintptr_t alignment() const {
    return WeightedValues<T>::alignment() | address_bits(extremes, shares);
  }
};

// Sums, at a sender, to the gradient of its values.
template <class T>
struct SenderGradRows : ProductGrads<T> {
  static constexpr bool kSameRowForAllNodes = false;

  struct Row : ProductGrad<T> {
    template <class Fetched>
    HK_FN auto emit(int64_t, const Fetched& in) const {
      return this->of(in) * this->weight;
    }
  };
  HK_FN Row row(const Edge& edge, int head) const {
    return {this->at({edge.id, edge.other, edge.own}, head)};
  }
};

// The gradients of an edge's weight and of its own values.
template <class T>
struct EdgeGradRows : ProductGrads<T> {
  static constexpr bool kSumsChannels = true;
  Compute<T>* weights_grad;
  T* values_grad;

  struct Row : ProductGrad<T> {
    int64_t width;
    T* values_grad;
    template <class Fetched>
    HK_FN auto emit(int64_t c, const Fetched& in) const {
      const auto grad = this->of(in);
      if (values_grad) store(values_grad + c, grad * this->weight);
      return grad * in.value;
    }
  };
  HK_FN Row row(const Edge& edge, int head) const {
    return {this->at(edge, head), this->width,
            values_grad ? values_grad + this->place(edge.id, head) : nullptr};
  }
  HK_FN void finish(const Edge& edge, int head, Compute<T> total) const {
    if (weights_grad) weights_grad[edge.id * this->parts + head] = total;
  }
  uintptr_t alignment() const { return ProductGrads<T>::alignment() | address_bits(values_grad); }
};

template <class T>
constexpr int kMostVectors<WinningRows<T>> = 1;
template <class T>
constexpr int kMostVectors<SenderGradRows<T>> = 1;

void run(const Device& device, const WeightedExtreme& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    reduce_rows<T>(device, args, Side::receiver, Largest{args.largest ? 1.0f : -1.0f},
                   static_cast<Compute<T>*>(args.output));
  });
}

void run(const Device& device, const CountWinners& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    const WinningRows<T> term{WeightedValues<T>::of(args),
                              static_cast<const Compute<T>*>(args.extremes)};
    sum_at_nodes(device, args.edges, Side::receiver, term, static_cast<Compute<T>*>(args.output));
  });
}

void run(const Device& device, const WeightedExtremeGrad& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    using S = Compute<T>;
    const ProductGrads<T> grads{WeightedValues<T>::of(args), static_cast<const S*>(args.extremes),
                                static_cast<const S*>(args.shares)};
    S* const weights_grad = static_cast<S*>(args.weights_grad);
    T* const values_grad = static_cast<T*>(args.values_grad);
    T* const per_edge = args.values_per_edge ? values_grad : nullptr;
    if (weights_grad || per_edge)
      for_each_edge<T>(device, args.edges, EdgeGradRows<T>{grads, weights_grad, per_edge});
    if (values_grad && !per_edge)
      sum_at_nodes(device, args.edges, Side::sender, SenderGradRows<T>{grads}, values_grad);
  });
}

}  // namespace hk::HK_TARGET
