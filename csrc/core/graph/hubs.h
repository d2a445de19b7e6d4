// A hub is a node with too many edges to leave to one worker. One side's sorted edges are cut into
// blocks of `span`. A hub has more edges than that, so a block meets at most two hubs, one at each
// end: its two pieces. Workers take pieces as they take other nodes, and a second pass adds up each
// hub's pieces in order.
#pragma once

#include <optional>

#include "core/common/device.h"
#include "core/graph/edges.h"

namespace hk::HK_TARGET {

struct Hubs {
  Edges edges;
  Side side;
  int64_t span, pieces;  // no pieces where there can be no hub

  // Dense graphs have hubs only when they have too few nodes to share out.
  static HK_FN Hubs of(const Edges& edges, Side side, int64_t span) {
    const int64_t most_edges = edges.packed ? edges.count : edges.edges_before(side, 1);
    if (most_edges <= 8 * span) return {edges, side, INT64_MAX, 0};
    return {edges, side, span, 2 * ceil_div(edges.count, span)};
  }

  HK_FN bool is_hub(const Star& star) const { return star.degree > span; }

  // Some of one hub's edges, or none.
  HK_FN Star piece(int64_t index) const {
    const int64_t begin = index / 2 * span, end = lesser(begin + span, edges.count);
    const Star star = edges.star(side, node_at(index % 2 ? end - 1 : begin));
    const int64_t first = edges.edges_before(side, star.node);
    if (!is_hub(star) || (index % 2 && first <= begin)) return {};
    return star.slice(greater(begin, first) - first, lesser(end - first, star.degree));
  }

  // The pieces of one hub.
  struct Run {
    int64_t first, count;
    HK_FN int64_t operator[](int64_t k) const { return k ? first / 2 * 2 + 2 * k : first; }
  };
  HK_FN Run pieces_of(int64_t node) const {
    const int64_t first = edges.edges_before(side, node), block = first / span;
    return {2 * block + (first > block * span),
            ceil_div(edges.edges_before(side, node + 1), span) - block};
  }

 private:
  HK_FN int64_t node_at(int64_t position) const {
    if (!edges.packed) return position / edges.edges_before(side, 1);
    const int row = side == Side::receiver ? 0 : 1;
    return edges.table[row * edges.count + edges.table[(2 + 2 * row) * edges.count + position]];
  }
};

// `count` values for each piece. Most graphs can have no hub, and allocate nothing.
template <class Value>
class PieceScratch {
 public:
  PieceScratch(const Device& device, const Hubs& hubs, int64_t count) {
    if (hubs.pieces) memory_.emplace(device, hubs.pieces * count * sizeof(Value));
  }
  Value* data() const { return memory_ ? memory_->template as<Value>() : nullptr; }

 private:
  std::optional<Allocation> memory_;
};

}  // namespace hk::HK_TARGET
