// Sums a term at the receivers and at the senders in one pass over the edges, where they form grids
// (patches.cuh). A warp owns eight vectors of channels of one patch, and goes down its rows. A lane
// keeps the sums of eight senders in registers, and a receiver's sum takes two shuffles. A second
// kernel adds up, in order, the sums of nodes that lie in several patches. Bound by memory
// bandwidth.
#pragma once

#include "core/graph/loops.cuh"
#include "core/graph/patches.cuh"

namespace hk::cuda {

constexpr int kChannelLanes = 8, kColumnLanes = kWarp / kChannelLanes;
constexpr int kHeldColumns = kPatchColumns / kColumnLanes;

template <class T>
using PatchVec = Vec<Compute<T>, kChunkValues<Compute<T>>>;

// Where one side's sums go. A node has a row of `partial` for each of its patches.
template <class T>
struct EndSums {
  T* out;
  Compute<T>* partial;
  int span;  // a node has a patch for each `span` of its edges

  HK_FN int64_t first_row(int64_t node, int64_t edges_before) const {
    return quotient(edges_before, span) + node;
  }

  template <int Parts, class V>
  __device__ __forceinline__ void put(const V (&sums)[Parts], int64_t node, int64_t edges_before,
                                      int piece, int pieces, int64_t width, int64_t c) const {
    const int64_t row = pieces == 1 ? node : first_row(node, edges_before) + piece;
    HK_UNROLL
    for (int part = 0; part < Parts; ++part) {
      const int64_t place = (row * Parts + part) * width + c;
      pieces == 1 ? store(out + place, sums[part]) : store(partial + place, sums[part]);
    }
  }
};

template <int Parts, class Term, class T>
__device__ __forceinline__ void sum_patch(const Edges& edges, const Term& term,
                                          const GridPlace& corner, int64_t c,
                                          const EndSums<T>& receivers, const EndSums<T>& senders) {
  using V = PatchVec<T>;
  constexpr int kBatch = Term::kEdgesInFlight / Parts;
  const Cut down(corner.rows, senders.span), across(corner.columns, receivers.span);
  const int rows = lesser(down.size, down.length - corner.row);
  const int columns = lesser(across.size, across.length - corner.column);
  const int first = lane_index() / kChannelLanes;
  const int held = c < term.width ? (columns - first + kColumnLanes - 1) / kColumnLanes : 0;

  V at_senders[kHeldColumns][Parts] = {};
  Edge edge{corner.edge.id + first, corner.edge.own, corner.edge.other + first};
  HK_ROLLED
  for (int row = 0; row < rows; ++row, ++edge.own, edge.id += across.length) {
    V at_receiver[Parts] = {};
    HK_UNROLL
    for (int batch = 0; batch < kHeldColumns; batch += kBatch) {
      if (batch >= held) break;
      decltype(term.row(edge, 0)) edge_rows[kBatch];
      decltype(edge_rows[0].template fetch<V>(0)) fetched[kBatch];
      HK_UNROLL
      for (int k = 0; k < kBatch; ++k) {
        // A lane's last edge repeats, as a branch here would keep the loads from overlapping.
        const int step = lesser(batch + k, held - 1) * kColumnLanes;
        edge_rows[k] = term.row({edge.id + step, edge.own, edge.other + step}, 0);
        fetched[k] = edge_rows[k].template fetch<V>(c);
      }
      HK_UNROLL
      for (int k = 0; k < kBatch; ++k) {
        if (batch + k >= held) continue;
        V value = edge_rows[k].emit(c, fetched[k]);
        HK_UNROLL
        for (int part = 0; part < Parts; ++part) {
          if constexpr (Parts > 1) value = part ? value * edge_rows[k].factor : value;
          at_receiver[part] = at_receiver[part] + value;
          at_senders[batch + k][part] = at_senders[batch + k][part] + value;
        }
      }
    }
    HK_UNROLL
    for (V& sum : at_receiver)
      sum = V::each([&](int lane) { return strided_sum(sum[lane], kChannelLanes); });
    if (first == 0 && held) {
      receivers.put(at_receiver, edge.own, edge.id - corner.column, corner.column / across.size,
                    across.pieces, term.width, c);
    }
  }

  const int64_t edges_before = edges.edges_before(Side::sender, corner.edge.other);
  HK_UNROLL
  for (int k = 0; k < kHeldColumns; ++k) {
    if (k >= held) break;
    const int column = first + k * kColumnLanes;
    senders.put(at_senders[k], corner.edge.other + column, edges_before + column * down.length,
                corner.row / down.size, down.pieces, term.width, c);
  }
}

// Neighbouring warps take neighbouring channels, so that a block reads long runs of memory.
template <int Parts, class Term, class T>
__global__ void __launch_bounds__(kGraphThreads, 4)
    sum_patches(Edges edges, Term term, Patches patches, EndSums<T> receivers, EndSums<T> senders,
                int64_t warps) {
  if (!patches.fit()) return;
  constexpr int kSlice = kChannelLanes * kLanes<PatchVec<T>>;
  const int64_t slices = ceil_div(term.width, kSlice), tasks = patches.count() * slices;
  for (int64_t task = global_thread() / kWarp; task < tasks; task += warps) {
    const int64_t patch = quotient(task, slices);
    const int64_t c =
        (task - patch * slices) * kSlice + lane_index() % kChannelLanes * kLanes<PatchVec<T>>;
    sum_patch<Parts>(edges, term, GridPlace(edges, patches.corner(edges, patch)), c, receivers,
                     senders);
  }
}

// A thread owns one vector of one node: the receivers first, then the senders.
template <class T>
__global__ void add_patches(Edges edges, Patches patches, EndSums<T> receivers, EndSums<T> senders,
                            int64_t width) {
  using V = PatchVec<T>;
  const int64_t vectors = width / kLanes<V>, index = quotient(global_thread(), vectors);
  if (index >= edges.receivers + edges.senders || !patches.fit()) return;
  const Side side = index < edges.receivers ? Side::receiver : Side::sender;
  const EndSums<T> sums = side == Side::receiver ? receivers : senders;
  const int64_t node = side == Side::receiver ? index : index - edges.receivers;
  const int64_t c = (global_thread() - index * vectors) * kLanes<V>;
  const int64_t before = edges.edges_before(side, node);
  const int pieces = int(edges.edges_before(side, node + 1) - before + sums.span - 1) / sums.span;
  if (pieces == 1) return;
  const Compute<T>* partial = sums.partial + sums.first_row(node, before) * width + c;
  V total{};
  for (int piece = 0; piece < pieces; ++piece) total = total + load<V>(partial + piece * width);
  store(sums.out + node * width + c, total);
}

// Whether patches are likely to keep most of a warp's lanes busy. For packed graphs, finding the
// patches pays only if a second pass could not read from the cache.
inline bool suits_patches(const Device& device, const Edges& edges, int64_t vectors) {
  constexpr int64_t kLeastDegree = 12;
  if (edges.count == 0 || vectors < kChannelLanes ||
      edges.count < kLeastDegree * greater(edges.receivers, edges.senders)) {
    return false;
  }
  return edges.packed ? edges.count * vectors * 16 >= attribute_of(device, cudaDevAttrL2CacheSize)
                      : greater(edges.rows, edges.columns) <= kLargestGridSide;
}

// at_receivers and at_senders get [nodes, Parts, width]: the sums of what the term's rows emit, and
// then of that times the row's `factor`. side_by_side(edges) must do the same with the loops of
// loops.cuh, for graphs that are no grids.
template <int Parts, class Term, class T, class SideBySide>
void sum_at_both_ends(const Device& device, const Edges& edges, const Term& term, T* at_receivers,
                      T* at_senders, const SideBySide& side_by_side) {
  constexpr int kBlockWarps = kGraphThreads / kWarp;
  const auto kernel = sum_patches<Parts, Term, T>;
  const int64_t vectors = term.width / kLanes<PatchVec<T>>,
                slices = ceil_div(vectors, kChannelLanes);
  const uintptr_t alignment = term.alignment() | address_bits(at_receivers, at_senders);
  if (alignment % (kLanes<PatchVec<T>> * sizeof(T)) || !suits_patches(device, edges, vectors))
    return side_by_side(edges);

  const int64_t resident_warps = resident_blocks(device, kernel, kGraphThreads) * kBlockWarps;
  // Tall patches write fewer partial sums, and short ones share small input among more warps.
  const int64_t across = ceil_div(edges.count / edges.receivers, kPatchColumns);
  Patches patches{
      int(clamp<int64_t>(2 * edges.receivers * across * slices / resident_warps, 4, 64))};
  EndSums<T> receivers{at_receivers, nullptr, kPatchColumns},
      senders{at_senders, nullptr, patches.most_rows};
  const int64_t width = Parts * term.width,
                receiver_rows = receivers.first_row(edges.receivers, edges.count);
  const int64_t partial_rows = receiver_rows + senders.first_row(edges.senders, edges.count);
  const Allocation partial(device, partial_rows * width * sizeof(Compute<T>));
  receivers.partial = partial.as<Compute<T>>();
  senders.partial = receivers.partial + receiver_rows * width;
  const auto sum = [&](int64_t warps) {
    const Grid grid = grid_covering(warps * kWarp, kGraphThreads);
    launch(device, kernel, grid, edges, term, patches, receivers, senders,
           grid.blocks * kBlockWarps);
    launch(device, add_patches<T>,
           grid_covering((edges.receivers + edges.senders) * Parts * vectors), edges, patches,
           receivers, senders, width);
  };
  if (!edges.packed) {
    patches.dense_count =
        edges.receivers / edges.rows * ceil_div(edges.rows, patches.most_rows) * across;
    return sum(patches.dense_count * slices);
  }

  const Allocation list(device, sizeof(PatchCounts) + receiver_rows * sizeof(int32_t));
  patches.counts = reinterpret_cast<PatchCounts*>(zeroed_counter(device, list));
  patches.corners = reinterpret_cast<int32_t*>(patches.counts + 1);
  launch(device, list_patches<kPatchColumns>, grid_covering(edges.count), edges, patches);
  sum(resident_warps);
  Edges unless_grids = edges;
  unless_grids.needed = &patches.counts->misfits;
  side_by_side(unless_grids);
}

}  // namespace hk::cuda
