// The formulas of attention (see args.h), for both devices.
#pragma once

#include "core/graph/terms.h"
#include "ops/attention/args.h"

namespace hk::HK_TARGET {

template <Term kTerm>
using TermTag = std::integral_constant<Term, kTerm>;

template <class Body>
HK_FN void with_logit_term(Term term, const Body& body) {
  term == Term::product ? body(TermTag<Term::product>{}) : body(TermTag<Term::additive>{});
}

template <class Body>
HK_FN void with_summed_term(Term term, const Body& body) {
  if (term == Term::other) return body(TermTag<Term::other>{});
  term == Term::additive ? body(TermTag<Term::additive>{}) : body(TermTag<Term::additive_slope>{});
}

// What a term needs at some channels of one node, whatever the edge.
template <Term kTerm, class V>
struct NodeOperands {
  V own, rising, falling;  // x, and the slopes on either side of the corner

  template <class T>
  static HK_FN NodeOperands at(const EdgeTerms& terms, const T* own_row, int64_t c) {
    NodeOperands found{};
    if constexpr (kTerm != Term::other) found.own = load<V>(own_row + c);
    if constexpr (kTerm == Term::additive || kTerm == Term::additive_slope) {
      const T* coefficients = static_cast<const T*>(terms.coefficients);
      found.rising = coefficients ? load<V>(coefficients + c)
                                  : from_lanes<V>([](int) { return Scalar<V>(1); });
      found.falling = found.rising * Scalar<V>(terms.negative_slope);
    }
    return found;
  }
};

template <Term kTerm, class V>
HK_FN V term_value(V own, V rising, V falling, V other) {
  if constexpr (kTerm == Term::other) {
    return other;
  } else if constexpr (kTerm == Term::product) {
    return own * other;
  } else {
    const V sum = own + other, slope = sum > 0 ? rising : falling;
    return kTerm == Term::additive ? slope * sum : slope;
  }
}

// What the softmax needs to know of some of a receiver's logits: their largest, and the sum of
// exp(logit - top). For its gradient, `top` is 0 and `total` is the sum of softmax * logit.
template <class V>
struct LogitSummary {
  V top, total;

  static HK_FN LogitSummary none() { return {-infinity<V>(), V{}}; }
  // A receiver whose edges are all masked by -inf is like one with no edges.
  HK_FN V offset() const { return top == -infinity<V>() ? V{} : top; }
  HK_FN V normalizer() const { return total == 0 ? V{} : 1 / total; }

  // The same logits, measured from a top that is no lower.
  HK_FN LogitSummary raised_to(V higher) const {
    const LogitSummary raised{higher, total};
    return {higher, total * exponential_or_nan(top - raised.offset())};
  }
  HK_FN LogitSummary operator+(const LogitSummary& other) const {
    const V higher = greater(top, other.top);
    return {higher, raised_to(higher).total + other.raised_to(higher).total};
  }

  static HK_FN V exponential_or_nan(V gap) { return gap == gap ? exponential(gap) : gap; }
};

// Of every `step`th piece of a hub, from its `first`. `summaries` is [pieces, heads].
template <class S>
HK_FN LogitSummary<S> hub_summary(const Hubs& hubs, int64_t node, const LogitSummary<S>* summaries,
                                  int heads, int head, int first = 0, int step = 1) {
  const Hubs::Run run = hubs.pieces_of(node);
  auto summary = LogitSummary<S>::none();
  for (int64_t k = first; k < run.count; k += step)
    summary = summary + summaries[run[k] * heads + head];
  return summary;
}

// Where the pieces of hubs leave their summaries, and their shares of each sum.
template <class S>
struct PieceResults {
  LogitSummary<S>* summaries;
  S* sums[AttentionPass::kMostSums];
};

template <class S>
class PieceMemory {
 public:
  PieceMemory(const Device& device, const Hubs& hubs, const AttentionPass& pass)
      : summaries_(device, hubs, pass.heads),
        first_(device, hubs, pass.heads * pass.sums[0].terms.width),
        second_(device, hubs, pass.heads * pass.sums[1].terms.width) {}
  PieceResults<S> results() const { return {summaries_.data(), {first_.data(), second_.data()}}; }

 private:
  PieceScratch<LogitSummary<S>> summaries_;
  PieceScratch<S> first_, second_;
};

}  // namespace hk::HK_TARGET
