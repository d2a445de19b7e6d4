// Attention on the CPU (see args.h). Threads take tiles of nodes through all steps, and lanes take
// a head's channels, or in the softmax the tile's logits. Bound by gathering the rows at the edges'
// other ends. ops.cpp widens half precision.
#include "core/graph/loops.h"
#include "core/simd/records.h"
#include "ops/attention/cpu_tile.h"
#include "ops/attention/math.h"

namespace hk::HK_TARGET {
namespace {

// Sums go in runs of this many edges, so that rounding errors grow slowly with the degree.
constexpr int64_t kRun = 64;

// Calls `body` with the widest vector that fits in a head, or else with a scalar.
template <class S, int Lanes = kLanes<Pack<S>>, class Body>
HK_FN void with_head_vector(int64_t width, const Body& body) {
  if (width >= Lanes) return body(Vector<S, Lanes>{});
  if constexpr (Lanes > 4) return with_head_vector<S, Lanes / 2>(width, body);
  body(S{});
}

// The sum of a vector's pieces of type To.
template <class To, class V>
HK_FN To folded(V value) {
  if constexpr (kIsScalar<To>) {
    return sum_lanes(value);
  } else if constexpr (sizeof(V) == sizeof(To)) {
    return value;
  } else {
    using Halves = Vector<Scalar<V>, kLanes<V> / 2>;
    const auto* bytes = reinterpret_cast<const char*>(&value);
    return folded<To>(load_bytes<Halves>(bytes) + load_bytes<Halves>(bytes + sizeof(Halves)));
  }
}

// Lane k of the result is the sum of values[k].
template <class Heads, class V>
HK_FN Heads sum_each(V (&values)[kLanes<Heads>]) {
  if constexpr (kIsScalar<V>) {
    return from_lanes<Heads>([&](int k) { return values[k]; });
  } else {
    constexpr auto kEveryLane = std::make_index_sequence<kLanes<V>>{};
    HK_UNROLL
    for (int left = kLanes<Heads> / 2; left > 0; left /= 2) {
      HK_UNROLL
      for (int k = 0; k < left; ++k) {
        values[k] = interleave<false>(values[k], values[k + left], kEveryLane) +
                    interleave<true>(values[k], values[k + left], kEveryLane);
      }
    }
    return folded<Heads>(values[0]);
  }
}

// Finds terms at one edge of a tile. Unless PerEdge, edges have no rows of their own.
template <bool PerEdge, class S>
struct EdgeOperands {
  const S *other, *coming, *edge;

  HK_FN EdgeOperands(const EdgeTerms& terms, const int64_t* ids, const int64_t* others, int64_t k)
      : other(terms.other.row<S>(others[k])),
        coming(terms.other.row<S>(others[k + Tile::kAhead])),
        edge(PerEdge && terms.edge.data ? terms.edge.row<S>(ids[k]) : nullptr) {}

  template <Term kTerm, class V>
  HK_FN V term(const NodeOperands<kTerm, V>& node, int64_t c) const {
    __builtin_prefetch(coming + c);
    const V y = edge ? load<V>(other + c) + load<V>(edge + c) : load<V>(other + c);
    return term_value<kTerm>(node.own, node.rising, node.falling, y);
  }
};

// Sums the terms of the heads from `head` on, one in each lane of Heads, into [edges, lanes].
template <class Heads, class V, Term kTerm, bool PerEdge, class S = Scalar<V>>
__attribute__((noinline)) void sum_over_heads(const EdgeTerms& shared_terms, const Tile& tile,
                                              int head, S* __restrict logits) {
  using Node = NodeOperands<kTerm, V>;
  const EdgeTerms terms = shared_terms;  // a local copy cannot alias the stores
  const int64_t *ids = tile.ids, *others = tile.others, first = head * terms.width;
  // A head's first vector counts only in the lanes that the later ones leave over.
  const int64_t left_over = (terms.width - 1) % kLanes<V> + 1;
  const auto counted = counting_from<V>(0) < S(left_over);
  for (int64_t n = 0, k = 0; n < tile.nodes; ++n) {
    const S* own = terms.own.row<S>(tile.first_node + n);
    Node held[kLanes<Heads>];
    HK_UNROLL
    for (int h = 0; h < kLanes<Heads>; ++h) held[h] = Node::at(terms, own, first + h * terms.width);
    for (const int64_t end = tile.starts[n + 1]; k < end; ++k) {
      const EdgeOperands<PerEdge, S> edge(terms, ids, others, k);
      V sums[kLanes<Heads>];
      HK_UNROLL
      for (int h = 0; h < kLanes<Heads>; ++h)
        sums[h] = counted ? edge.term(held[h], first + h * terms.width) : V{};
      for (int64_t c = first + left_over; c < first + terms.width; c += kLanes<V>) {
        HK_UNROLL
        for (int h = 0; h < kLanes<Heads>; ++h)
          sums[h] += edge.term(Node::at(terms, own, c + h * terms.width), c + h * terms.width);
      }
      store(logits + k * kLanes<Heads>, sum_each<Heads>(sums) * S(terms.scale));
    }
  }
}

// The same for additive terms and heads of one channel, as GAT has.
template <class Heads, class S = Scalar<Heads>>
__attribute__((noinline)) void terms_of_heads(const EdgeTerms& shared_terms, const Tile& tile,
                                              int head, S* __restrict logits) {
  const EdgeTerms terms = shared_terms;
  const int64_t *ids = tile.ids, *others = tile.others;
  for (int64_t n = 0, k = 0; n < tile.nodes; ++n) {
    const auto node =
        NodeOperands<Term::additive, Heads>::at(terms, terms.own.row<S>(tile.first_node + n), head);
    for (const int64_t end = tile.starts[n + 1]; k < end; ++k)
      store(logits + k * kLanes<Heads>,
            EdgeOperands<true, S>(terms, ids, others, k).term(node, head) * S(terms.scale));
  }
}

// Steps 1 and 2 on a tile, for the heads from `head` on, one in each lane of Heads.
template <class Heads>
class TileSoftmax {
  using S = Scalar<Heads>;
  using Summary = LogitSummary<Heads>;

 public:
  HK_FN TileSoftmax(const AttentionPass& pass, const Tile& tile, int head, Buffer<S>& buffer)
      : tile_(tile),
        ids_(tile.ids),
        heads_(pass.heads),
        softmax_(from_head(static_cast<const S*>(pass.softmax.softmax), head)),
        output_(from_head(static_cast<S*>(pass.softmax.output), head)),
        logits_(buffer.with_room_for(tile.edges() * kLanes<Heads> + kLanes<Pack<S>>)) {
    const EdgeTerms& terms = pass.softmax.terms;
    if (terms.width == 0) {
      each_edge([&](int64_t k) { set(k, Heads{}); });
    } else if (terms.width == 1 && terms.term == Term::additive) {
      terms_of_heads<Heads>(terms, tile, head, logits_);
    } else {
      with_head_vector<S>(terms.width, [&](auto vector) {
        with_logit_term(terms.term, [&](auto term) {
          using V = decltype(vector);
          terms.edge.data ? sum_over_heads<Heads, V, term.value, true>(terms, tile, head, logits_)
                          : sum_over_heads<Heads, V, term.value, false>(terms, tile, head, logits_);
        });
      });
    }
    if (const S* dropout = from_head(static_cast<const S*>(terms.dropout), head))
      each_edge([&](int64_t k) { set(k, logit(k) * read(dropout, k)); });
    if (const S* bias = from_head(static_cast<const S*>(pass.softmax.bias), head))
      each_edge([&](int64_t k) { set(k, logit(k) + read(bias, k)); });
  }

  // Calls body(n, summary) for each node. Unless this is the backward pass, logits then have become
  // exp(logit - top), where top is at least `least_top`.
  template <class Body>
  HK_FN void summarize(Heads least_top, const Body& body) const {
    if (softmax_) {
      for (int64_t n = 0; n < tile_.nodes; ++n)
        body(n, Summary{Heads{}, sum(n, [&](int64_t k) { return logit(k) * read(softmax_, k); })});
      return;
    }
    Heads tops[Tile::kMostNodes];
    for (int64_t n = 0; n < tile_.nodes; ++n) {
      Summary summary{least_top, {}};
      each_edge(n, [&](int64_t k) { summary.top = greater(logit(k), summary.top); });
      each_edge(n, [&](int64_t k) { set(k, logit(k) - summary.offset()); });
      tops[n] = summary.top;
    }
    using V = Pack<S>;
    const int64_t count = tile_.edges() * kLanes<Heads>;
    store(logits_ + count, V{});
    for (int64_t k = 0; k < count; k += kLanes<V>)
      store(logits_ + k, LogitSummary<V>::exponential_or_nan(load<V>(logits_ + k)));
    for (int64_t n = 0; n < tile_.nodes; ++n)
      body(n, Summary{tops[n], sum(n, [&](int64_t k) { return logit(k); })});
  }

  HK_FN void finish(int64_t n, const Summary& summary) const {
    if (softmax_) {
      return each_edge(
          n, [&](int64_t k) { write(k, read(softmax_, k) * (logit(k) - summary.total)); });
    }
    const Heads normalizer = summary.normalizer();
    each_edge(n, [&](int64_t k) { write(k, logit(k) * normalizer); });
  }

 private:
  template <class Value>
  static HK_FN Value* from_head(Value* values, int head) {
    return values ? values + head : nullptr;
  }
  template <class Body>
  HK_FN void each_edge(const Body& body) const {
    for (int64_t k = 0, end = tile_.edges(); k < end; ++k) body(k);
  }
  template <class Body>
  HK_FN void each_edge(int64_t n, const Body& body) const {
    HK_ROLLED
    for (int64_t k = tile_.starts[n], end = tile_.starts[n + 1]; k < end; ++k) body(k);
  }
  template <class Value>
  HK_FN Heads sum(int64_t n, const Value& value) const {
    Heads total{};
    for (int64_t k = tile_.starts[n], last = tile_.starts[n + 1]; k < last;) {
      Heads run{};
      HK_ROLLED
      for (const int64_t end = lesser(k + kRun, last); k < end; ++k) run += value(k);
      total += run;
    }
    return total;
  }
  HK_FN Heads logit(int64_t k) const { return load<Heads>(logits_ + k * kLanes<Heads>); }
  HK_FN void set(int64_t k, Heads value) const { store(logits_ + k * kLanes<Heads>, value); }
  HK_FN Heads read(const S* values, int64_t k) const {
    return load<Heads>(values + ids_[k] * heads_);
  }
  HK_FN void write(int64_t k, Heads value) const { store(output_ + ids_[k] * heads_, value); }

  const Tile& tile_;
  const int64_t* const ids_;
  const int64_t heads_;
  const S* const softmax_;
  S *const output_, *const logits_;
};

// Step 3, for Count of a row's vectors from the `first` on. A head's last vector may overlap the
// one before. Each weight is a W, which is V where heads have one channel, and else a scalar.
template <int Count, class V, class W, Term kTerm, bool PerEdge, class S = Scalar<V>>
__attribute__((noinline)) void sum_over_edges(const NodeSum& sum, int64_t heads, const Tile& tile,
                                              int64_t first, S* output) {
  const EdgeTerms terms = sum.terms;
  const int64_t *ids = tile.ids, *others = tile.others, width = heads * terms.width;
  S* const edge_output = PerEdge ? static_cast<S*>(sum.edge_output) : nullptr;
  const S *weights = static_cast<const S*>(sum.weights), scale = terms.scale,
          *dropout = PerEdge ? static_cast<const S*>(terms.dropout) : nullptr;
  const int64_t span = kIsScalar<W> ? terms.width : width, vectors = ceil_div(span, kLanes<V>);
  int64_t channels[Count], their_heads[Count];
  HK_UNROLL
  for (int v = 0; v < Count; ++v) {
    const int64_t part = quotient(first + v, vectors),
                  within = (first + v - part * vectors) * kLanes<V>;
    channels[v] = part * span + lesser(within, span - kLanes<V>);
    their_heads[v] = kIsScalar<W> ? part : channels[v];
  }
  for (int64_t n = 0, k = 0; n < tile.nodes; ++n, output += width) {
    const S* own = terms.own.row<S>(tile.first_node + n);
    NodeOperands<kTerm, V> held[Count];
    HK_UNROLL
    for (int v = 0; v < Count; ++v) held[v] = held[v].at(terms, own, channels[v]);
    V totals[Count] = {};
    while (k < tile.starts[n + 1]) {
      V sums[Count] = {};
      for (const int64_t end = lesser(k + kRun, tile.starts[n + 1]); k < end; ++k) {
        __builtin_prefetch(weights + ids[k + Tile::kAhead] * heads + their_heads[0]);
        const EdgeOperands<PerEdge, S> edge(terms, ids, others, k);
        HK_UNROLL
        for (int v = 0; v < Count; ++v) {
          const int64_t c = channels[v];
          const int64_t place = ids[k] * heads + their_heads[v];
          const W weight = load<W>(weights + place);
          const V share =
              edge.term(held[v], c) * (dropout ? weight * load<W>(dropout + place) : weight);
          sums[v] += share;
          if (edge_output) store(edge_output + ids[k] * width + c, share * scale);
        }
      }
      HK_UNROLL
      for (int v = 0; v < Count; ++v) totals[v] += sums[v];
    }
    HK_UNROLL
    for (int v = 0; v < Count; ++v) store(output + channels[v], totals[v] * scale);
  }
}

// One thread's tile and its scratch memory.
template <class S>
class Worker {
 public:
  explicit Worker(const AttentionPass& pass) : pass_(pass) {}

  // Calls body(softmax, head, Heads{}) for groups of heads that fill 16 bytes, and then for single
  // ones.
  template <class Body>
  __attribute__((flatten)) void for_head_groups(const Body& body) {
    if (!pass_.softmax.output) return;
    int head = 0;
    for (; head + kLanes<Part<S>> <= pass_.heads; head += kLanes<Part<S>>)
      body(TileSoftmax<Part<S>>(pass_, tile, head, logits_), head, Part<S>{});
    for (; head < pass_.heads; ++head) body(TileSoftmax<S>(pass_, tile, head, logits_), head, S{});
  }

  // Into `rows`, from row `first_row` on. The last block of vectors may overlap the one before.
  void sum(const NodeSum& sum, S* rows, int64_t first_row) {
    constexpr int kBlock = 4;
    const int64_t heads = pass_.heads, width = sum.terms.width;
    const auto run = [&](auto kernel, int64_t step, int64_t vectors) {
      for (int64_t v = 0; v < vectors; v += step)
        kernel(sum, heads, tile, lesser(v, vectors - step), rows + first_row * heads * width);
    };
    if (width == 1 && heads >= kLanes<Part<S>> && sum.terms.term == Term::additive_slope) {
      return run(sum_over_edges<1, Part<S>, Part<S>, Term::additive_slope, true>, 1,
                 ceil_div(heads, kLanes<Part<S>>));
    }
    with_head_vector<S>(width, [&](auto vector) {
      with_summed_term(sum.terms.term, [&](auto term) {
        using V = decltype(vector);
        const int64_t vectors = heads * ceil_div(width, kLanes<V>);
        const bool per_edge = sum.terms.edge.data || sum.terms.dropout || sum.edge_output;
        if (vectors < kBlock) return run(sum_over_edges<1, V, S, term.value, true>, 1, vectors);
        run(per_edge ? sum_over_edges<kBlock, V, S, term.value, true>
                     : sum_over_edges<kBlock, V, S, term.value, false>,
            kBlock, vectors);
      });
    });
  }

  Tile tile;

 private:
  const AttentionPass& pass_;
  Buffer<S> logits_;
};

template <class Heads, class S>
void store_summaries(const LogitSummary<Heads>& summary, LogitSummary<S>* summaries) {
  S tops[kLanes<Heads>], totals[kLanes<Heads>];
  store(tops, summary.top), store(totals, summary.total);
  for (int k = 0; k < kLanes<Heads>; ++k) summaries[k] = {tops[k], totals[k]};
}

template <class Heads, class S>
LogitSummary<Heads> hub_summaries(const Hubs& hubs, int64_t node, const LogitSummary<S>* summaries,
                                  int heads, int head) {
  S tops[kLanes<Heads>], totals[kLanes<Heads>];
  for (int k = 0; k < kLanes<Heads>; ++k) {
    const LogitSummary<S> summary = hub_summary(hubs, node, summaries, heads, head + k);
    tops[k] = summary.top, totals[k] = summary.total;
  }
  return {load<Heads>(tops), load<Heads>(totals)};
}

// A hub's logits are found twice: for its summary, and then for its softmax.
template <class S>
void run_pass(const Device& device, const AttentionPass& pass) {
  const Hubs hubs = hubs_of(pass.edges, pass.side);
  const PieceMemory<S> memory(device, hubs, pass);
  const PieceResults<S> pieces = memory.results();
  const auto summarize_piece = [&](const Star& star, int64_t piece) {
    Worker<S> worker(pass);
    worker.tile.take_piece(star);
    worker.for_head_groups([&](const auto& softmax, int head, auto heads) {
      softmax.summarize(-infinity<decltype(heads)>(), [&](int64_t, const auto& summary) {
        store_summaries(summary, pieces.summaries + piece * pass.heads + head);
      });
    });
  };
  const auto at_piece = [&](const Star& star, int64_t piece) {
    Worker<S> worker(pass);
    worker.tile.take_piece(star);
    worker.for_head_groups([&](const auto& softmax, int head, auto heads) {
      const auto whole =
          hub_summaries<decltype(heads)>(hubs, star.node, pieces.summaries, pass.heads, head);
      softmax.summarize(whole.top, [&](int64_t n, const auto&) { softmax.finish(n, whole); });
    });
    for (int k = 0; k < pass.sum_count; ++k) worker.sum(pass.sums[k], pieces.sums[k], piece);
  };
  const auto at_nodes = [&](int64_t node, int64_t last) {
    Worker<S> worker(pass);
    for (; node < last; node += greater<int64_t>(worker.tile.nodes, 1)) {
      worker.tile.take_nodes(hubs, node, last);
      worker.for_head_groups([&](const auto& softmax, int, auto heads) {
        softmax.summarize(-infinity<decltype(heads)>(),
                          [&](int64_t n, const auto& summary) { softmax.finish(n, summary); });
      });
      for (int k = 0; k < pass.sum_count; ++k)
        worker.sum(pass.sums[k], static_cast<S*>(pass.sums[k].output), node);
    }
  };
  if (pass.softmax.output) parallel_for_pieces(hubs, summarize_piece);
  parallel_for_node_runs(hubs,
                         2 * pass.heads * (pass.softmax.terms.width + pass.sums[0].terms.width),
                         at_nodes, at_piece);
  for (int k = 0; k < pass.sum_count; ++k) {
    combine_pieces(hubs, Sum{}, pieces.sums[k], pass.heads * pass.sums[k].terms.width,
                   static_cast<S*>(pass.sums[k].output));
  }
}

}  // namespace

void run(const Device& device, const AttentionPass& pass) {
  with_compute_type(pass.dtype, [&](auto scalar) { run_pass<decltype(scalar)>(device, pass); });
}

}  // namespace hk::HK_TARGET
