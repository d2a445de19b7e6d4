// How CPU threads share out the nodes of one side, and the pieces of its hubs.
#pragma once

#include "core/graph/hubs.h"

namespace hk::HK_TARGET {

constexpr int64_t kValuesPerThread = 1 << 15;

inline Hubs hubs_of(const Edges& edges, Side side) {
  return Hubs::of(edges, side, greater<int64_t>(1024, edges.count / 128));
}

// Shares out nodes and pieces of hubs, with about equal numbers of edges a thread.
// at_nodes(first, last) must skip the hubs among its nodes.
template <class AtNodes, class AtPiece>
void parallel_for_node_runs(const Hubs& hubs, int64_t width, const AtNodes& at_nodes,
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
    at_nodes(first, last);
    for (int64_t piece = piece_at(begin, first); piece < piece_at(end, last); ++piece) {
      if (const Star star = hubs.piece(piece); star.degree) at_piece(star, piece);
    }
  };
  parallel_for(edges.count + edges.nodes(hubs.side), ceil_div(kValuesPerThread, width + 1), share);
}

// The same, a node at a time.
template <class AtNode, class AtPiece>
void parallel_for_stars(const Hubs& hubs, int64_t width, const AtNode& at_node,
                        const AtPiece& at_piece) {
  const auto at_nodes = [&](int64_t node, int64_t last) {
    for (; node < last; ++node) {
      if (const Star star = hubs.edges.star(hubs.side, node); !hubs.is_hub(star)) at_node(star);
    }
  };
  parallel_for_node_runs(hubs, width, at_nodes, at_piece);
}

template <class AtPiece>
void parallel_for_pieces(const Hubs& hubs, const AtPiece& at_piece) {
  parallel_for(hubs.pieces, 64, [&](int64_t piece, int64_t end) {
    for (; piece < end; ++piece) {
      if (const Star star = hubs.piece(piece); star.degree) at_piece(star, piece);
    }
  });
}

}  // namespace hk::HK_TARGET
