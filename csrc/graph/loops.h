// The CPU loops over graphs (see terms.h): lanes across channels, threads across nodes or edges.
#pragma once

#include "common/device.h"
#include "graph/terms.h"
#include "simd/pack.h"

namespace hk::HK_TARGET {

constexpr int64_t kValuesPerThread = 1 << 15;
constexpr int64_t kLineBytes = 64, kPrefetchBytes = 4096;

// For formulas that a team of CUDA threads would share.
struct OneThread {
  static constexpr int rank = 0, size = 1;
  template <class S>
  S sum(S value) const {
    return value;
  }
  template <class S>
  S max(S value) const {
    return value;
  }
};

inline Hubs hubs_of(const Edges& edges, Side side) {
  return Hubs::of(edges, side, greater<int64_t>(1024, edges.count / 128));
}

// Shares out nodes and pieces of hubs, with about equal numbers of edges a thread.
// at_node(star, end) may also do the next nodes before `end`, and returns how many it did.
template <class AtNode, class AtPiece>
void parallel_for_stars(const Hubs& hubs, int64_t width, const AtNode& at_node,
                        const AtPiece& at_piece) {
  const Edges& edges = hubs.edges;
  // A node counts as one edge, just before its own.
  const auto node_at = [&](int64_t work) {
    int64_t low = 0, high = edges.nodes(hubs.side);
    while (low < high) {
      const int64_t middle = (low + high) / 2;
      edges.edges_before(hubs.side, middle) + middle < work ? low = middle + 1 : high = middle;
    }
    return low;
  };
  const auto piece_at = [&](int64_t work, int64_t node) {
    return hubs.pieces ? 2 * ceil_div(work - node, hubs.span) : 0;
  };
  const auto share = [&](int64_t begin, int64_t end) {
    const int64_t first = node_at(begin), last = node_at(end);
    for (int64_t node = first; node < last;) {
      const Star star = edges.star(hubs.side, node);
      node += hubs.is_hub(star) ? 1 : at_node(star, last);
    }
    for (int64_t piece = piece_at(begin, first); piece < piece_at(end, last); ++piece) {
      if (const Star star = hubs.piece(piece); star.degree) at_piece(star, piece);
    }
  };
  parallel_for(edges.count + edges.nodes(hubs.side), ceil_div(kValuesPerThread, width + 1), share);
}

template <class AtPiece>
void parallel_for_pieces(const Hubs& hubs, const AtPiece& at_piece) {
  parallel_for(hubs.pieces, 64, [&](int64_t piece, int64_t end) {
    for (; piece < end; ++piece) {
      if (const Star star = hubs.piece(piece); star.degree) at_piece(star, piece);
    }
  });
}

// Sums for Nodes consecutive nodes and Packs packs of channels, held in registers. Here and below,
// `out` is the row of the star's node.
template <int Nodes, int Packs, class V, class Term, class T>
HK_FN void sum_block(const Edges& edges, Side side, const Star& star, const Term& term, int part,
                     int64_t channel, T* out) {
  V sums[Nodes][Packs] = {};
  for (int64_t k = 0; k < star.degree; ++k) {
    const Edge edge = Nodes > 1 ? star.dense_edge(k) : star[k];
    HK_UNROLL
    for (int node = 0; node < Nodes; ++node) {
      const auto row = term.row(edges.shifted(side, edge, node), part);
      HK_UNROLL
      for (int p = 0; p < Packs; ++p)
        sums[node][p] += row.template value<V>(channel + p * kLanes<V>);
    }
  }
  HK_UNROLL
  for (int node = 0; node < Nodes; ++node) {
    T* target = out + (node * term.parts + part) * term.width + channel;
    HK_UNROLL
    for (int p = 0; p < Packs; ++p) store(target + p * kLanes<V>, sums[node][p]);
  }
}

// Covers the channels from `channel` on with ever smaller blocks; the last may overlap.
template <int Nodes, int Packs, class V, class Term, class T>
void sum_channels(const Edges& edges, Side side, const Star& star, const Term term, int part,
                  int64_t channel, T* out) {
  constexpr int kStep = Packs * kLanes<V>;
  for (; Packs == 1 ? channel < term.width : channel + kStep <= term.width; channel += kStep) {
    sum_block<Nodes, Packs, V>(edges, side, star, term, part, lesser(channel, term.width - kStep),
                               out);
  }
  if constexpr (Packs > 1) {
    if (channel < term.width)
      sum_channels<Nodes, Packs / 2, V>(edges, side, star, term, part, channel, out);
  }
}

// Per-edge rows too wide for the registers: several passes over parts of rows would read memory a
// quarter slower than one pass in order, so the sums stay in L1 instead.
template <class Term, class T>
void sum_streaming(const Star& star, const Term term, int part, T* out) {
  using V = Pack<Compute<T>>;
  constexpr int64_t kBytes = sizeof(*term.row({}, 0).data);
  constexpr int64_t kPacks = 8192 / sizeof(V), kLinePacks = kLineBytes / (kLanes<V> * kBytes);
  const int64_t ahead = ceil_div(kPrefetchBytes, term.width * kBytes);
  T* target = out + part * term.width;
  for (int64_t first = 0; first < term.width; first += kPacks * kLanes<V>) {
    const int64_t packs = lesser(kPacks, ceil_div(term.width - first, kLanes<V>));
    const int64_t last = lesser(first + (packs - 1) * kLanes<V>, term.width - kLanes<V>);
    V sums[kPacks];
    for (int64_t p = 0; p < packs; ++p) sums[p] = V{};
    for (int64_t k = 0; k < star.degree; ++k) {
      const auto row = term.row(star[k], part);
      const auto* coming = term.row(star[lesser(k + ahead, star.degree - 1)], part).data + first;
      int64_t p = 0;
      for (; p + kLinePacks < packs; p += kLinePacks) {
        __builtin_prefetch(coming + p * kLanes<V>);
        HK_UNROLL
        for (int64_t q = 0; q < kLinePacks; ++q)
          sums[p + q] += row.template value<V>(first + (p + q) * kLanes<V>);
      }
      __builtin_prefetch(coming + p * kLanes<V>);
      for (; p < packs; ++p) sums[p] += row.template value<V>(lesser(first + p * kLanes<V>, last));
    }
    for (int64_t p = 0; p < packs; ++p)
      store(target + lesser(first + p * kLanes<V>, last), sums[p]);
  }
}

template <int Nodes, class Term, class T>
void sum_star(const Edges& edges, Side side, const Star& star, const Term& term, T* out) {
  using V = Pack<Compute<T>>;
  constexpr int kPacks = Nodes == 1 ? 8 : kRegisters / 8;
  for (int part = 0; part < term.parts; ++part) {
    if (!Term::kSameRowForAllNodes && term.width > kPacks * kLanes<V>) {
      if constexpr (!Term::kSameRowForAllNodes) sum_streaming(star, term, part, out);
    } else if (term.width >= kLanes<V>) {
      sum_channels<Nodes, kPacks, V>(edges, side, star, term, part, 0, out);
    } else {
      sum_channels<Nodes, 2, Compute<T>>(edges, side, star, term, part, 0, out);
    }
  }
}

template <class Term, class T>
void sum_at_nodes(const Device& device, const Edges& edges, Side side, const Term& term, T* out) {
  using S = Compute<T>;
  constexpr int kTile = Term::kSameRowForAllNodes ? 5 : 1;
  const int64_t width = term.parts * term.width, per_graph = edges.nodes_per_graph(side);
  const Hubs hubs = hubs_of(edges, side);
  const PieceScratch<S> partial(device, hubs, width);
  parallel_for_stars(
      hubs, width,
      [&](const Star& star, int64_t end) {
        if (kTile > 1 && !edges.packed && star.node + kTile <= end &&
            star.node % per_graph + kTile <= per_graph) {
          sum_star<kTile>(edges, side, star, term, out + star.node * width);
          return kTile;
        }
        sum_star<1>(edges, side, star, term, out + star.node * width);
        return 1;
      },
      [&](const Star& star, int64_t piece) {
        sum_star<1>(edges, side, star, term, partial.data() + piece * width);
      });
  parallel_for_pieces(hubs, [&](const Star& star, int64_t piece) {
    const Hubs::Run run = hubs.pieces_of(star.node);
    if (piece != run.first) return;
    S* total = partial.data() + piece * width;
    for (int64_t k = 1; k < run.count; ++k) {
      const S* next = partial.data() + run[k] * width;
      for (int64_t c = 0; c < width; ++c) total[c] += next[c];
    }
    for (int64_t c = 0; c < width; ++c) store(out + star.node * width + c, total[c]);
  });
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

template <class S, class Row>
HK_FN S emit_row(const Row& row, int64_t width) {
  using V = Pack<S>;
  constexpr int kChains = 4;
  V sums[kChains] = {};
  int64_t c = 0;
  while (c + kChains * kLanes<V> <= width) {
    HK_UNROLL
    for (int chain = 0; chain < kChains; ++chain, c += kLanes<V>) {
      sums[chain] += row.emit(c, row.template fetch<V>(c));
    }
  }
  for (; c + kLanes<V> <= width; c += kLanes<V>) sums[0] += row.emit(c, row.template fetch<V>(c));
  S total = sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
  for (; c < width; ++c) total += row.emit(c, row.template fetch<S>(c));
  return total;
}

template <class T, class Term>
void for_each_edge(const Device&, const Edges& edges, const Term& shared_term) {
  const int64_t grain = ceil_div(kValuesPerThread, shared_term.parts * shared_term.widest() + 1);
  parallel_for(edges.count, grain, [&](int64_t begin, int64_t end) {
    const Term term = shared_term;  // a local copy cannot alias the stores
    walk_edges(edges, begin, end, [&](const Edge& edge) {
      for (int part = 0; part < term.parts; ++part) {
        const auto row = term.row(edge, part);
        [[maybe_unused]] const auto total = emit_row<Compute<T>>(row, row.width);
        if constexpr (Term::kSumsChannels) term.finish(edge, part, total);
      }
    });
  });
}

}  // namespace hk::HK_TARGET
