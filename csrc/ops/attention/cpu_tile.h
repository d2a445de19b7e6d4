// The CPU takes nodes in tiles of a few thousand edges, whose indices and logits stay in cache.
#pragma once

#include <memory>

#include "core/graph/sharing.h"

namespace hk::HK_TARGET {

// Uninitialised memory that only grows.
template <class Value>
class Buffer {
 public:
  Value* with_room_for(int64_t count) {
    if (count > room_) data_.reset(new Value[room_ = 2 * count]);
    return data_.get();
  }

 private:
  std::unique_ptr<Value[]> data_;
  int64_t room_ = 0;
};

// Consecutive nodes, or one piece of a hub. Its edges are numbered from 0, node by node.
class Tile {
 public:
  static constexpr int kMostNodes = 1024, kEnoughEdges = 8192;
  // `ids` and `others` go on for this many edges, so that their rows can be prefetched.
  static constexpr int kAhead = 32;

  int64_t first_node, nodes;
  int64_t starts[kMostNodes + 1] = {0};  // each node's first edge
  int64_t *ids, *others;

  int64_t edges() const { return starts[nodes]; }

  // As many nodes as fit, from `first` up to `last` or the next hub.
  void take_nodes(const Hubs& hubs, int64_t first, int64_t last) {
    const Edges& all = hubs.edges;
    const int64_t before = all.edges_before(hubs.side, first);
    first_node = first;
    for (nodes = 0; first + nodes < last && nodes < kMostNodes && edges() < kEnoughEdges; ++nodes) {
      starts[nodes + 1] = all.edges_before(hubs.side, first + nodes + 1) - before;
      if (starts[nodes + 1] - edges() > hubs.span) break;
    }
    make_room();
    if (all.packed) return list(all.star(hubs.side, first), 0, edges());
    for (int64_t n = 0; n < nodes; ++n)
      list(all.star(hubs.side, first + n), starts[n], starts[n + 1]);
  }

  void take_piece(const Star& piece) {
    first_node = piece.node, nodes = 1, starts[1] = piece.degree;
    make_room();
    list(piece, 0, edges());
  }

 private:
  void make_room() {
    ids = indices_.with_room_for(2 * (edges() + kAhead)), others = ids + edges() + kAhead;
    for (int k = 0; k < kAhead; ++k) ids[edges() + k] = others[edges() + k] = 0;
  }

  // A packed star's edges run on into those of the next nodes.
  void list(const Star star, int64_t begin, int64_t end) {
    int64_t* __restrict their_ids = ids + begin, * __restrict their_others = others + begin;
    for (int64_t k = 0; k < end - begin; ++k)
      their_ids[k] = star[k].id, their_others[k] = star[k].other;
  }

  Buffer<int64_t> indices_;
};

}  // namespace hk::HK_TARGET
