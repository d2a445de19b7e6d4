// Where a graph joins all its receivers to all its senders, its edges form a grid with a row for
// each receiver. A patch is a piece of that grid, for one warp. Dense graphs are always grids.
// Whether packed ones are is found on the device, so that the host never waits.
#pragma once

#include "core/common/launch.cuh"
#include "core/graph/edges.h"

namespace hk::cuda {

constexpr int kPatchColumns = 32;
// One thread adds up a node's sums from all its patches, so hubs are left to sum_at_nodes.
constexpr int kLargestGridSide = 4096;

// One side of a grid, in equal pieces of at most `span`.
struct Cut {
  int length, pieces, size;
  HK_FN Cut(unsigned length, unsigned span)
      : length(length),
        pieces((length + span - 1) / span),
        size((length + pieces - 1) / unsigned(pieces)) {}
};

// An edge's place in its grid.
struct GridPlace {
  Edge edge;
  int row, column, rows, columns;

  __device__ __forceinline__ GridPlace(const Edges& edges, int64_t id) : edge(edges[id]) {
    const Star sender = edges.star(Side::sender, edge.other);
    const int64_t first_id = edges.edges_before(Side::receiver, edge.own);
    row = edge.own - sender[0].other, column = id - first_id;
    rows = sender.degree, columns = edges.edges_before(Side::receiver, edge.own + 1) - first_id;
  }
};

// The counter that list_patches fills. Its halves are those of one 64-bit word.
struct PatchCounts {
  uint32_t patches, misfits;
};

struct Patches {
  int most_rows;
  int64_t dense_count;
  // Packed: each patch's first edge, in any order.
  PatchCounts* counts;
  int32_t* corners;

  __device__ __forceinline__ bool fit() const { return !counts || counts->misfits == 0; }
  __device__ __forceinline__ int64_t count() const {
    return counts ? counts->patches : dense_count;
  }

  __device__ __forceinline__ int64_t corner(const Edges& edges, int64_t index) const {
    if (edges.packed) return corners[index];
    const Cut down(edges.rows, most_rows), across(edges.columns, kPatchColumns);
    const int64_t band = quotient(index, across.pieces), graph = quotient(band, down.pieces);
    const int64_t receiver = graph * edges.rows + (band - graph * down.pieces) * down.size;
    return receiver * edges.columns + (index - band * across.pieces) * across.size;
  }
};

// A thread checks one edge. The graphs are grids if each receiver's edges are consecutive and come
// from consecutive senders, and each sender's receivers are consecutive and have the same senders.
template <int MostColumns>
__global__ void list_patches(Edges edges, Patches patches) {
  if (global_thread() >= edges.count) return;
  const GridPlace place(edges, global_thread());
  const Edge& edge = place.edge;
  const Star top = edges.star(Side::receiver, edge.own - place.row);
  const bool fits = 0 <= place.column && place.column < place.columns && 0 <= place.row &&
                    place.row < place.rows && top.degree == place.columns &&
                    greater(place.rows, place.columns) <= kLargestGridSide &&
                    top[0].other + place.column == edge.other;
  auto* counter = reinterpret_cast<unsigned long long*>(patches.counts);
  if (!fits) {
    atomicAdd(counter, 1ull << 32);
  } else if (place.row % Cut(place.rows, patches.most_rows).size == 0 &&
             place.column % Cut(place.columns, MostColumns).size == 0) {
    patches.corners[static_cast<uint32_t>(atomicAdd(counter, 1ull))] = edge.id;
  }
}

}  // namespace hk::cuda
