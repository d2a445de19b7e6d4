// The edges of a batch of graphs, dense or packed, behind one way of indexing.
#pragma once

#include "core/common/macros.h"

namespace hk {

enum class Side { receiver, sender };

// A row of channels for each node or edge. They may be columns of a wider matrix.
struct Rows {
  const void* data;
  int64_t stride;

  template <class T>
  HK_FN const T* row(int64_t index) const {
    return static_cast<const T*>(data) + index * stride;
  }
};

// An edge seen from one end. Where no side is named, `own` receives and `other` sends.
struct Edge {
  int64_t id, own, other;
};

// The edges at one node, in order of their ids.
struct Star {
  int64_t node, degree;
  const int32_t *ids, *others;             // packed
  int64_t first_id, id_step, first_other;  // dense

  HK_FN Edge dense_edge(int64_t k) const { return {first_id + k * id_step, node, first_other + k}; }
  HK_FN Edge operator[](int64_t k) const {
    return ids ? Edge{ids[k], node, others[k]} : dense_edge(k);
  }
  HK_FN Star slice(int64_t begin, int64_t end) const {
    if (ids) return {node, end - begin, ids + begin, others + begin, 0, 0, 0};
    return {node,    end - begin,        nullptr, nullptr, first_id + begin * id_step,
            id_step, first_other + begin};
  }
};

struct Edges {
  static constexpr int kTableRows = 6;

  int64_t count, receivers, senders;
  // Dense: each graph joins its `rows` receivers to its `columns` senders.
  int64_t rows, columns;
  // Packed: the table has a column per edge. Its rows are the receivers; the senders; then, for
  // each side, the edge ids sorted by that side's node, and their other ends.
  bool packed;
  const int32_t *table, *receiver_offsets, *sender_offsets;
  // If not null, a word on the GPU: the loops of loops.cuh do nothing where it is 0.
  const uint32_t* needed;

  HK_FN bool skipped() const { return needed && *needed == 0; }
  HK_FN int64_t nodes(Side side) const { return side == Side::receiver ? receivers : senders; }
  HK_FN int64_t nodes_per_graph(Side side) const { return side == Side::receiver ? rows : columns; }

  HK_FN Edge operator[](int64_t id) const {
    if (packed) return {id, table[id], table[count + id]};
    const int64_t receiver = quotient(id, columns);
    return {id, receiver, quotient(receiver, rows) * columns + (id - receiver * columns)};
  }

  // The number of edges at this side's nodes before `node`.
  HK_FN int64_t edges_before(Side side, int64_t node) const {
    if (packed) return (side == Side::receiver ? receiver_offsets : sender_offsets)[node];
    return node * (side == Side::receiver ? columns : rows);
  }

  HK_FN Star star(Side side, int64_t node) const {
    if (packed) {
      const int64_t first = edges_before(side, node);
      const int32_t* ids = table + (side == Side::receiver ? 2 : 4) * count + first;
      return {node, edges_before(side, node + 1) - first, ids, ids + count, 0, 0, 0};
    }
    const int64_t graph = quotient(node, nodes_per_graph(side));
    if (side == Side::receiver) {
      return {node, columns, nullptr, nullptr, node * columns, 1, graph * columns};
    }
    const int64_t first_id = graph * rows * columns + (node - graph * columns);
    return {node, rows, nullptr, nullptr, first_id, columns, graph * rows};
  }

  // Dense: the same edge at the node `step` places on in the same graph.
  HK_FN Edge shifted(Side side, const Edge& edge, int64_t step) const {
    return {edge.id + step * (side == Side::receiver ? columns : 1), edge.own + step, edge.other};
  }
};

}  // namespace hk
