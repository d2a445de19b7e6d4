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

// The formulas of reduce_rows: for the extremes, and for how many edges win each.
template <class T>
struct SignedProduct : Product<T> {
  float sign;

  HK_FN ScaledRow<T> operator()(int64_t, int64_t, const T* values, Compute<T> weight) const {
    return {values, sign * weight};
  }
};

template <class T>
struct Winners {
  using S = Compute<T>;
  Rows extremes;

  struct Row : ScaledRow<T> {
    const S* extremes;
    template <class V>
    HK_FN V emit(int64_t c, V value) const {
      return wins(value * this->factor, load<V>(extremes + c));
    }
  };
  HK_FN Row operator()(int64_t receiver, int64_t first, const T* values, S weight) const {
    return {{values, weight}, extremes.row<S>(receiver) + first};
  }
  uintptr_t alignment(int64_t) const { return row_bits<S>(extremes); }
};

// An edge's value, and the gradient of its product with its weight.
template <class T>
struct ProductGrad {
  using S = Compute<T>;
  const T* value;
  const S *extremes, *shares;
  S weight;

  template <class V>
  struct Fetched {
    V value, extreme, share;
  };
  template <class V>
  HK_FN Fetched<V> fetch(int64_t c) const {
    return {load<V>(value + c), load<V>(extremes + c), load<V>(shares + c)};
  }
  template <class V>
  HK_FN V of(const Fetched<V>& in) const {
    return wins(in.value * weight, in.extreme) * in.share;
  }
};

// The formula of reduce_rows for a sender's gradient. It gathers the receivers' extremes, whose
// shares are laid out alike.
template <class T>
struct SenderGrad {
  using S = Compute<T>;
  Rows senders;
  const S *extremes, *shares;

  struct Row : ProductGrad<T> {
    template <class Fetched>
    HK_FN auto emit(int64_t, const Fetched& in) const {
      return this->of(in) * this->weight;
    }
  };
  HK_FN Row operator()(int64_t sender, int64_t first, const S* gathered, S weight) const {
    return {{senders.row<T>(sender) + first, gathered, shares + (gathered - extremes), weight}};
  }
  uintptr_t alignment(int64_t width) const {
    return row_bits<T>(senders) | width_bits<T>(width) | address_bits(shares);
  }
};

// The gradients of an edge's weight and of its own values.
template <class T>
struct EdgeGradRows : WeightedValues<T> {
  static constexpr bool kSumsChannels = true;
  const Compute<T>*extremes, *shares;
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
    const int64_t place = this->place(edge.own, head);
    return {{this->value(edge, head), extremes + place, shares + place, this->weight(edge, head)},
            this->width,
            values_grad ? values_grad + this->place(edge.id, head) : nullptr};
  }
  HK_FN void finish(const Edge& edge, int head, Compute<T> total) const {
    if (weights_grad) weights_grad[edge.id * this->parts + head] = total;
  }
  uintptr_t alignment() const {
    return WeightedValues<T>::alignment() | address_bits(extremes, shares, values_grad);
  }
};

void run(const Device& device, const WeightedExtreme& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    const float sign = args.largest ? 1 : -1;
    reduce_rows<T>(device, args, Side::receiver, SignedProduct<T>{{}, sign}, Largest{sign},
                   static_cast<Compute<T>*>(args.output));
  });
}

void run(const Device& device, const CountWinners& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    const Winners<T> formula{{args.extremes, args.heads * args.head_width}};
    reduce_rows<T>(device, args, Side::receiver, formula, Sum{},
                   static_cast<Compute<T>*>(args.output));
  });
}

void run(const Device& device, const WeightedExtremeGrad& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    using S = Compute<T>;
    const S* const extremes = static_cast<const S*>(args.extremes);
    const S* const shares = static_cast<const S*>(args.shares);
    S* const weights_grad = static_cast<S*>(args.weights_grad);
    T* const values_grad = static_cast<T*>(args.values_grad);
    T* const per_edge = args.values_per_edge ? values_grad : nullptr;
    if (weights_grad || per_edge) {
      for_each_edge<T>(
          device, args.edges,
          EdgeGradRows<T>{WeightedValues<T>::of(args), extremes, shares, weights_grad, per_edge});
    }
    if (!values_grad || per_edge) return;
    Weighted reversed = args;
    reversed.values = {extremes, args.heads * args.head_width};
    reduce_rows<S>(device, reversed, Side::sender, SenderGrad<T>{args.values, extremes, shares},
                   Sum{}, values_grad);
  });
}

}  // namespace hk::HK_TARGET
