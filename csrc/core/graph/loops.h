// The CPU loops over graphs (see terms.h): lanes across channels, threads across nodes or edges.
#pragma once

#include "core/graph/sharing.h"
#include "core/graph/terms.h"
#include "core/simd/channels.h"

namespace hk::HK_TARGET {

constexpr int64_t kLineBytes = 64, kPrefetchBytes = 1024;
// A core reads this many runs of memory at once half as fast again as one.
constexpr int64_t kStreams = 4;

template <class V, class Row>
HK_FN V value_of(const Row& row, int64_t c) {
  return row.emit(c, row.template fetch<V>(c));
}

// Joins each hub's pieces, of which each has `width` totals in `partial`, into its row of `out`.
template <class Reduction, class S, class T>
void combine_pieces(const Hubs& hubs, const Reduction& reduction, S* partial, int64_t width,
                    T* out) {
  parallel_for_pieces(hubs, [&](const Star& star, int64_t piece) {
    const Hubs::Run run = hubs.pieces_of(star.node);
    if (piece != run.first) return;
    S* total = partial + piece * width;
    for (int64_t k = 1; k < run.count; ++k) {
      const S* next = partial + run[k] * width;
      for (int64_t c = 0; c < width; ++c) total[c] = Reduction::combine(total[c], next[c]);
    }
    const int64_t degree = hubs.edges.star(hubs.side, star.node).degree;
    for (int64_t c = 0; c < width; ++c)
      store(out + star.node * width + c, reduction.finish(total[c], degree));
  });
}

// Sums Count vectors of each part's channels, held in registers, from channel `first` on. The last
// ones may overlap. Here and below, `out` is the row of the star's node.
template <int Count, class V, class Term, class T>
__attribute__((noinline)) void sum_block(const Star& star, const Term& shared_term, int64_t first,
                                         T* out) {
  const Term term = shared_term;  // a local copy cannot alias the stores
  const bool streams = !Term::kSameRowForAllNodes && sizeof(V) == kPackBytes && star.degree >= 32;
  const int64_t run = streams ? star.degree / kStreams : 0;
  int64_t channels[Count];
  HK_UNROLL
  for (int p = 0; p < Count; ++p) {
    channels[p] = first + p * kLanes<V>;
    if (p >= Count - 1 - (Count > 4)) channels[p] = lesser(channels[p], term.width - kLanes<V>);
  }
  for (int part = 0; part < term.parts; ++part, out += term.width) {
    V sums[Count] = {};
    const auto add = [&](int64_t k) __attribute__((always_inline)) {
      const auto row = term.row(star[k], part);
      HK_UNROLL
      for (int p = 0; p < Count; ++p) sums[p] += value_of<V>(row, channels[p]);
    };
    for (int64_t k = 0; k < run; ++k) {
      HK_ROLLED
      for (int64_t at = k; at < kStreams * run; at += run) add(at);
    }
    for (int64_t k = kStreams * run; k < star.degree; ++k) add(k);
    HK_UNROLL
    for (int p = 0; p < Count; ++p) store(out + channels[p], sums[p]);
  }
}

// With the smallest block of at most Count vectors that reaches the end, if one does.
template <int Count, class V, class Term, class T>
HK_FN void sum_rest(const Star& star, const Term& term, int64_t first, T* out) {
  constexpr int kFewer = Count - 1 - (Count > 4);
  if constexpr (Count > 1) {
    if (first + kFewer * kLanes<V> >= term.width)
      return sum_rest<kFewer, V>(star, term, first, out);
  }
  sum_block<Count, V>(star, term, first, out);
}

// Adds Streams edges, `apart` apart from edge k on, to `packs` packs of sums from channel `first`.
template <int Streams, class Term, class V>
HK_FN void add_rows(const Star& star, const Term& term, int part, int64_t k, int64_t apart,
                    int64_t ahead, int64_t first, int64_t packs, V* sums) {
  decltype(term.row({}, 0)) rows[Streams];
  decltype(rows[0].data) coming[Streams];
  HK_UNROLL
  for (int s = 0; s < Streams; ++s, k += apart) {
    rows[s] = term.row(star[k], part);
    coming[s] = term.row(star[lesser(k + ahead, star.degree - 1)], part).data;
  }
  const auto add = [&](int64_t p, int64_t c) {
    V sum = sums[p];
    HK_UNROLL
    for (int s = 0; s < Streams; ++s) sum += value_of<V>(rows[s], c);
    sums[p] = sum;
  };
  constexpr int64_t kLinePacks = kLineBytes / (kLanes<V> * sizeof(*rows[0].data));
  for (int64_t p = 0, c = first;; p += kLinePacks, c += kLinePacks * kLanes<V>) {
    HK_UNROLL
    for (int s = 0; s < Streams; ++s) __builtin_prefetch(coming[s] + c);
    if (p + kLinePacks >= packs) {
      for (; p < packs; ++p, c += kLanes<V>) add(p, lesser(c, term.width - kLanes<V>));
      return;
    }
    HK_UNROLL
    for (int q = 0; q < kLinePacks; ++q) add(p + q, c + q * kLanes<V>);
  }
}

// Per-edge rows too wide for the registers: several passes over parts of rows would read memory
// slowly, so the sums stay in L1 instead.
template <class Term, class T>
__attribute__((flatten)) void sum_streaming(const Star star, const Term term, int part, T* out) {
  using V = Pack<Compute<T>>;
  constexpr int64_t kPacks = 8192 / sizeof(V);
  const int64_t ahead = ceil_div(kPrefetchBytes, term.width * sizeof(*term.row({}, 0).data));
  const int64_t run = star.degree / kStreams;
  T* target = out + part * term.width;
  for (int64_t first = 0; first < term.width; first += kPacks * kLanes<V>) {
    const int64_t packs = lesser(kPacks, ceil_div(term.width - first, kLanes<V>));
    V sums[kPacks];
    for (int64_t p = 0; p < packs; ++p) sums[p] = V{};
    for (int64_t k = 0; k < run; ++k)
      add_rows<kStreams>(star, term, part, k, run, ahead, first, packs, sums);
    for (int64_t k = kStreams * run; k < star.degree; ++k)
      add_rows<1>(star, term, part, k, 0, ahead, first, packs, sums);
    for (int64_t p = 0; p < packs; ++p)
      store(target + lesser(first + p * kLanes<V>, term.width - kLanes<V>), sums[p]);
  }
}

template <class Term, class T>
void sum_star(const Star& star, const Term& term, T* out) {
  using S = Compute<T>;
  constexpr int kPacks = 8, kPack = kLanes<Pack<S>>, kPart = kLanes<Part<S>>;
  if (term.width == 0) return;
  if (term.width < kPart) return sum_rest<kPart - 1, S>(star, term, 0, out);
  if (term.width < kPack) return sum_rest<kPack / kPart, Part<S>>(star, term, 0, out);
  if constexpr (!Term::kSameRowForAllNodes) {
    if (term.width > kPacks * kPack) {
      for (int part = 0; part < term.parts; ++part) sum_streaming(star, term, part, out);
      return;
    }
  }
  for (int64_t first = 0; first < term.width; first += kPacks * kPack)
    sum_rest<kPacks, Pack<S>>(star, term, first, out);
}

template <class Term, class T>
void sum_at_nodes(const Device& device, const Edges& edges, Side side, const Term& term, T* out) {
  using S = Compute<T>;
  const int64_t width = term.parts * term.width;
  const Hubs hubs = hubs_of(edges, side);
  const PieceScratch<S> partial(device, hubs, width);
  parallel_for_stars(
      hubs, width, [&](const Star& star) { sum_star(star, term, out + star.node * width); },
      [&](const Star& star, int64_t piece) {
        sum_star(star, term, partial.data() + piece * width);
      });
  combine_pieces(hubs, Sum{}, partial.data(), width, out);
}

// As in both_ends.cuh. The CPU always takes the sides in turn.
template <int Parts, class Term, class T, class SideBySide>
void sum_at_both_ends(const Device&, const Edges& edges, const Term&, T*, T*,
                      const SideBySide& side_by_side) {
  side_by_side(edges);
}

// Visits edges begin to end in order, dividing once per receiver rather than once per edge.
template <class Body>
HK_FN void walk_edges(const Edges& edges, int64_t begin, int64_t end, const Body& body) {
  for (int64_t id = begin; id < end;) {
    Edge edge = edges[id];
    id = edges.packed ? id + 1 : lesser(end, (edge.own + 1) * edges.columns);
    for (; edge.id < id; ++edge.id, ++edge.other) body(edge);
  }
}

template <class S, class Term>
HK_FN void emit_row(const Term& term, const Edge& edge, int part) {
  const auto row = term.row(edge, part);
  const auto emit = [&](int64_t c, auto lanes) { return value_of<decltype(lanes)>(row, c); };
  if constexpr (Term::kSumsChannels) {
    term.finish(edge, part, sum_over_channels<S>(row.width, emit));
  } else {
    for_channels<S>(row.width, emit);
  }
}

template <class S, class Term>
__attribute__((flatten)) void emit_edges(const Edges edges, const Term term, int64_t begin,
                                         int64_t end) {
  walk_edges(edges, begin, end, [&](const Edge& edge) {
    if constexpr (Term::kSumsChannels) {
      for (int part = 0; part < term.parts; ++part) emit_row<S>(term, edge, part);
    } else {
      HK_UNROLL
      for (int part = 0; part < Term::parts; ++part) emit_row<S>(term, edge, part);
    }
  });
}

template <class T, class Term>
void for_each_edge(const Device&, const Edges& edges, const Term& term) {
  parallel_for(
      edges.count, ceil_div(kValuesPerThread, term.parts * term.widest() + 1),
      [&](int64_t begin, int64_t end) { emit_edges<Compute<T>>(edges, term, begin, end); });
}

}  // namespace hk::HK_TARGET
