// Edge features from node features, for both devices. Include the device's graph loops first.
#pragma once

#include "core/graph/terms.h"
#include "ops/aggregate/args.h"
#include "ops/edge/activations.h"
#include "ops/edge/args.h"

namespace hk::HK_TARGET {

template <class T, int Parts>
struct ConcatRows {
  static constexpr bool kSumsChannels = false;
  static constexpr int parts = Parts;
  EdgeConcat args;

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
    if (part == 0) return {a, args.receivers.row<T>(edge.own), target};
    if (part == 1) return {b, args.senders.row<T>(edge.other), target + a};
    return {c, args.features.row<T>(edge.id), target + a + b};
  }
  int64_t widest() const {
    return greater(greater(args.receiver_width, args.sender_width), args.feature_width);
  }
  uintptr_t alignment() const {
    return row_bits<T>(args.receivers, args.senders, args.features) | address_bits(args.output) |
           width_bits<T>(args.receiver_width, args.sender_width, args.feature_width);
  }
};

// See in_pairs_if_aligned.
template <class T, int Parts>
constexpr bool kNeverAligned<ConcatRows<T, Parts>> = sizeof(T) == 2;

// own + other + feature, before the activation.
template <class T>
struct Summands {
  const T *own, *other, *features;

  template <class V>
  HK_FN V sum(int64_t c) const {
    // A GPU adds zeros, since a choice would keep its loads from overlapping.
    const V edge = features ? load<V>(features + c) : V{};
    const V nodes = load<V>(own + c) + load<V>(other + c);
    return features || Target::HK_TARGET == Target::cuda ? nodes + edge : nodes;
  }
};

template <class T>
struct SummandRows {
  static constexpr int parts = 1;
  Rows own, other, features;
  int64_t width;

  static SummandRows of(const EdgeOperands& args, Side side) {
    const bool receives = side == Side::receiver;
    return {receives ? args.receivers : args.senders, receives ? args.senders : args.receivers,
            args.features, args.receiver_width};
  }
  // Absent features have no stride, and so stay null.
  HK_FN Summands<T> at(const Edge& edge) const {
    return {own.row<T>(edge.own), other.row<T>(edge.other), features.row<T>(edge.id)};
  }
  int64_t widest() const { return width; }
  uintptr_t input_bits() const { return row_bits<T>(own, other, features) | width_bits<T>(width); }
};

template <class T, class Formula>
struct SumRows : SummandRows<T> {
  static constexpr bool kSumsChannels = false;
  Formula activation;
  T* output;

  struct Row {
    int64_t width;
    Summands<T> summands;
    Formula activation;
    T* target;
    template <class V>
    HK_FN V fetch(int64_t c) const {
      return summands.template sum<V>(c);
    }
    template <class V>
    HK_FN V emit(int64_t c, V sum) const {
      store(target + c, activation.value(sum));
      return sum;
    }
  };
  HK_FN Row row(const Edge& edge, int) const {
    return {this->width, this->at(edge), activation, output + edge.id * this->width};
  }
  uintptr_t alignment() const { return this->input_bits() | address_bits(output); }
};

// The gradient before the activation, which is also that of the edge's own features.
template <class T, class Formula>
struct GatedRows : SummandRows<T> {
  static constexpr bool kSameRowForAllNodes = false, kSumsChannels = false;
  static constexpr int kEdgesInFlight = 4;
  Formula activation;
  Rows grad;
  T* features_grad;

  template <class V>
  struct Fetched {
    V sum, grad;
  };
  struct Row {
    int64_t width;
    Summands<T> summands;
    Formula activation;
    const T* data;
    T* features_grad;
    template <class V>
    HK_FN Fetched<V> fetch(int64_t c) const {
      const V grad = load<V>(data + c);
      return {summands.template sum<V>(c), grad};
    }
    template <class V>
    HK_FN V emit(int64_t c, Fetched<V> in) const {
      const V gated = activation.chain(in.sum, in.grad);
      if (features_grad) store(features_grad + c, gated);
      return gated;
    }
  };
  HK_FN Row row(const Edge& edge, int) const {
    return {this->width, this->at(edge), activation, grad.row<T>(edge.id),
            features_grad ? features_grad + edge.id * this->width : nullptr};
  }
  uintptr_t alignment() const {
    return this->input_bits() | row_bits<T>(grad) | address_bits(features_grad);
  }
};

// A derivative of SiLU times the tangent of the sums, and times `grad` if there is one.
template <class T>
struct SiluTangentRows : GatedRows<T, Silu> {
  using Gated = GatedRows<T, Silu>;
  SummandRows<T> tangents;

  struct Row : Gated::Row {
    Summands<T> tangents;
    template <class V>
    HK_FN typename Gated::template Fetched<V> fetch(int64_t c) const {
      const V tangent = tangents.template sum<V>(c);
      return {this->summands.template sum<V>(c),
              this->data ? tangent * load<V>(this->data + c) : tangent};
    }
  };
  HK_FN Row row(const Edge& edge, int part) const {
    return {Gated::row(edge, part), tangents.at(edge)};
  }
  uintptr_t alignment() const { return Gated::alignment() | tangents.input_bits(); }
};

// Two half-precision values move as one float32, with no conversion.
inline EdgeConcat in_pairs_if_aligned(EdgeConcat args) {
  if (args.dtype == compute_dtype(args.dtype) || ConcatRows<Half, 3>{args}.alignment() % 4)
    return args;
  args.dtype = DType::float32;
  for (int64_t* size : {&args.receiver_width, &args.sender_width, &args.feature_width,
                        &args.receivers.stride, &args.senders.stride, &args.features.stride})
    *size /= 2;
  return args;
}

void run(const Device& device, const EdgeConcat& given) {
  const EdgeConcat args = in_pairs_if_aligned(given);
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    if (args.features.data) return for_each_edge<T>(device, args.edges, ConcatRows<T, 3>{args});
    for_each_edge<T>(device, args.edges, ConcatRows<T, 2>{args});
  });
}

void run(const Device& device, const EdgeSum& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    const auto activate = [&](auto formula) {
      for_each_edge<T>(device, args.edges,
                       SumRows<T, decltype(formula)>{SummandRows<T>::of(args, Side::receiver),
                                                     formula, static_cast<T*>(args.output)});
    };
    const bool relu = args.activation.is_relu();
    if (relu || args.activation.kind == Activation::Kind::none) return activate(ReluOrNone{relu});
    if (args.activation.kind == Activation::Kind::silu) return activate(Silu{});
    activate(LeakyRelu<Compute<T>>::of(args.activation.slope));
  });
}

void run(const Device& device, const EdgeSumGrad& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    T *const receivers = static_cast<T*>(args.receivers_grad),
             *const senders = static_cast<T*>(args.senders_grad),
             *const features = static_cast<T*>(args.features_grad);
    const int64_t width = args.receiver_width;
    const auto gated = [&](Side side, auto formula) {
      return GatedRows<T, decltype(formula)>{SummandRows<T>::of(args, side), formula, args.grad,
                                             features};
    };
    const auto sum_at = [&](const Edges& edges, Side side, const auto& term, T* out) {
      if constexpr (std::is_same_v<decltype(term), const EdgeRows<T>&>) {
        run(device, WeightedSum::of_edge_rows(edges, args.dtype, side, term.values, width, out));
      } else {
        sum_at_nodes(device, edges, side, term, out);
      }
    };
    const auto sum = [&](const auto& term, const auto& at_senders) {
      sum_at_both_ends<1>(device, args.edges, term, receivers, senders, [&](const Edges& edges) {
        sum_at(edges, Side::receiver, term, receivers);
        sum_at(edges, Side::sender, at_senders, senders);
      });
    };
    const EdgeRows<T> given{args.grad, width}, products{{features, width}, width};
    if (args.activation.kind == Activation::Kind::none) return sum(given, given);
    if (args.at_nodes && args.activation.is_relu()) {
      if (features) return sum(gated(Side::receiver, Relu{}), products);
      return sum(gated(Side::receiver, Relu{}), gated(Side::sender, Relu{}));
    }
    const auto multiply = [&](const auto& term) { for_each_edge<T>(device, args.edges, term); };
    const auto silu = gated(Side::receiver, Silu{args.order});
    if (args.tangents) {
      multiply(SiluTangentRows<T>{silu, SummandRows<T>::of(*args.tangents, Side::receiver)});
    } else if (args.activation.kind == Activation::Kind::silu) {
      multiply(silu);
    } else {
      multiply(gated(Side::receiver, LeakyRelu<Compute<T>>::of(args.activation.slope)));
    }
    if (args.at_nodes) sum(products, products);
  });
}

}  // namespace hk::HK_TARGET
