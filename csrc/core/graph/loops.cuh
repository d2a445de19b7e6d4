// The CUDA loops over graphs (see terms.h). Neighbouring threads take neighbouring 16-byte chunks
// of a row and keep several loads in flight; both loops are bound by memory bandwidth. Sums are
// gathered in a fixed order, never scattered, so they need no atomics.
#pragma once

#include "core/common/launch.cuh"
#include "core/common/vec.cuh"
#include "core/common/warp.cuh"
#include "core/graph/terms.h"

namespace hk::cuda {

constexpr int kGraphThreads = 128;
constexpr int kLoadsInFlight = 4;
constexpr int64_t kThreadsToFillDevice = 1 << 17;

// The smallest power of two that is at least `count`, up to a warp.
constexpr int lanes_covering(int64_t count) {
  int lanes = 1;
  while (lanes < count && lanes < kWarp) lanes *= 2;
  return lanes;
}

// Calls `body` with the widest type that the addresses allow.
template <class T, class Term, class Body>
void with_access_type(uintptr_t alignment, const Body& body) {
  if constexpr (!kNeverAligned<Term>) {
    if (alignment % 16 == 0) return body(Vec<Compute<T>, kChunkValues<T>>{});
  }
  body(Vec<Compute<T>, 1>{});
}

// The square root balances a piece's edges against a hub's pieces.
inline Hubs hubs_of(const Edges& edges, Side side) {
  return Hubs::of(edges, side, greater<int64_t>(128, std::sqrt(edges.count) / 4));
}

// Over the lanes that are a multiple of `stride` apart, a power of two.
template <class Reduction, class S>
__device__ __forceinline__ S combine_lanes(S total, int stride) {
  for (int step = stride; step < kWarp; step *= 2)
    total = Reduction::combine(total, __shfl_xor_sync(kWholeWarp, total, step));
  return total;
}

// A thread owns one chunk of channels at a piece of a hub, or at Nodes consecutive nodes of a
// graph. Where that leaves the device short of work, `splits` threads share the node's edges, kWarp
// / splits lanes apart.
template <int Nodes, class V, class Term, class Reduction, class T>
__global__ void __launch_bounds__(kGraphThreads)
    reduce_at_nodes_kernel(Hubs hubs, Term term, Reduction reduction, T* out, Compute<T>* partial,
                           int64_t tasks, int splits) {
  const Edges& edges = hubs.edges;
  if (edges.skipped()) return;
  const Side side = hubs.side;
  const int tasks_per_warp = kWarp / splits;
  const int split = lane_index() / tasks_per_warp;
  const int64_t task = global_thread() / kWarp * tasks_per_warp + lane_index() % tasks_per_warp;
  const bool active = task < tasks;

  const int64_t chunks = term.width / kLanes<V>;
  const int64_t row = quotient(active ? task : 0, chunks);
  const int64_t channel = (task - row * chunks) * kLanes<V>;
  int64_t node = quotient(row, term.parts);
  const int part = row - node * term.parts;
  int last = 0;  // a graph's last tile repeats its last node
  if constexpr (Nodes > 1) {
    const int64_t per_graph = edges.nodes_per_graph(side), tiles = ceil_div(per_graph, Nodes);
    const int64_t graph = quotient(node, tiles), within = (node - graph * tiles) * Nodes;
    node = graph * per_graph + within;
    last = lesser<int64_t>(Nodes, per_graph - within) - 1;
  }

  const bool is_piece = Nodes == 1 && node < hubs.pieces;
  if (Nodes == 1 && !is_piece) node -= hubs.pieces;
  const Star star = is_piece ? hubs.piece(node) : edges.star(side, node);
  const bool owned = active && (is_piece ? star.degree > 0 : !hubs.is_hub(star));
  const int64_t degree = owned ? star.degree : 0;
  V totals[Nodes];
  HK_UNROLL
  for (V& total : totals) total = Reduction::template identity<V>();
  const auto add_edges = [&](int64_t k, auto count) {
    // All the indices first, so that the rows' loads then wait for memory together.
    Edge batch[count.value];
    if (Nodes == 1 && star.ids) {
      HK_UNROLL
      for (int turn = 0; turn < count.value; ++turn) batch[turn] = star[k + turn * splits];
    } else {
      HK_UNROLL
      for (int turn = 0; turn < count.value; ++turn)
        batch[turn] = star.dense_edge(k + turn * splits);
    }
    decltype(term.row({}, 0)) rows[count.value][Nodes];
    decltype(rows[0][0].template fetch<V>(0)) fetched[count.value][Nodes];
    HK_UNROLL
    for (int turn = 0; turn < count.value; ++turn) {
      HK_UNROLL
      for (int n = 0; n < Nodes; ++n) {
        rows[turn][n] = term.row(edges.shifted(side, batch[turn], lesser(n, last)), part);
        fetched[turn][n] = rows[turn][n].template fetch<V>(channel);
      }
    }
    HK_UNROLL
    for (int turn = 0; turn < count.value; ++turn) {
      HK_UNROLL
      for (int n = 0; n < Nodes; ++n)
        totals[n] = Reduction::combine(totals[n], rows[turn][n].emit(channel, fetched[turn][n]));
    }
  };
  int64_t k = split;
  for (; k + (kLoadsInFlight - 1) * splits < degree; k += kLoadsInFlight * splits) {
    add_edges(k, std::integral_constant<int, kLoadsInFlight>{});
  }
  for (; k < degree; k += splits) add_edges(k, std::integral_constant<int, 1>{});

  HK_UNROLL
  for (int n = 0; n < Nodes; ++n) {
    const V total = V::each(
        [&](int lane) { return combine_lanes<Reduction>(totals[n][lane], tasks_per_warp); });
    if (owned && split == 0 && n <= last) {
      const int64_t place = ((node + n) * term.parts + part) * term.width + channel;
      is_piece ? store(partial + place, total)
               : store(out + place, reduction.finish(total, degree));
    }
  }
}

// A block looks at one piece. If that is a hub's first, its warps take turns at the channels, with
// four lanes across them and eight across the hub's pieces.
template <class Reduction, class T>
__global__ void combine_pieces(Hubs hubs, Reduction reduction, const Compute<T>* partial,
                               int64_t width, T* out) {
  if (hubs.edges.skipped()) return;
  const Star star = hubs.piece(blockIdx.x);
  const Hubs::Run run = hubs.pieces_of(star.node);
  if (star.degree == 0 || run.first != blockIdx.x) return;
  const int64_t degree = hubs.edges.star(hubs.side, star.node).degree;
  for (int64_t first = threadIdx.x / kWarp * 4; first < width; first += blockDim.x / kWarp * 4) {
    const int64_t c = first + lane_index() % 4, place = star.node * width + c;
    auto total = Reduction::template identity<Compute<T>>();
    for (int64_t k = lane_index() / 4; c < width && k < run.count; k += kWarp / 4)
      total = Reduction::combine(total, partial[run[k] * width + c]);
    total = combine_lanes<Reduction>(total, 4);
    if (c < width && lane_index() < 4) store(out + place, reduction.finish(total, degree));
  }
}

template <int Nodes, class V, class Term, class Reduction, class T>
void launch_reduce_at_nodes(const Device& device, const Hubs& hubs, const Term& term,
                            const Reduction& reduction, T* out) {
  const int64_t nodes = hubs.edges.nodes(hubs.side), width = term.parts * term.width;
  const int64_t per_graph = hubs.edges.nodes_per_graph(hubs.side);
  const int64_t tiles =
      Nodes == 1 ? nodes + hubs.pieces : nodes / per_graph * ceil_div(per_graph, Nodes);
  const int64_t tasks = tiles * (width / kLanes<V>);
  const int splits = lanes_covering(
      lesser(kThreadsToFillDevice / tasks, hubs.edges.count / nodes / (2 * kLoadsInFlight)));
  const PieceScratch<Compute<T>> partial(device, hubs, width);
  launch(device, reduce_at_nodes_kernel<Nodes, V, Term, Reduction, T>,
         grid_covering(ceil_div(tasks, kWarp / splits) * kWarp, kGraphThreads), hubs, term,
         reduction, out, partial.data(), tasks, splits);
  launch(device, combine_pieces<Reduction, T>, Grid{hubs.pieces, 256}, hubs, reduction,
         partial.data(), width, out);
}

template <class Term, class Reduction, class T>
void reduce_at_nodes(const Device& device, const Edges& edges, Side side, const Term& term,
                     const Reduction& reduction, T* out) {
  if (edges.nodes(side) == 0 || term.width == 0) return;
  const Hubs hubs = hubs_of(edges, side);
  with_access_type<T, Term>(term.alignment() | address_bits(out), [&](auto access) {
    using V = decltype(access);
    constexpr int kTile = Term::kSameRowForAllNodes && kLanes<V> > 1 ? 4 : 1;
    if (edges.packed || hubs.pieces)
      return launch_reduce_at_nodes<1, V>(device, hubs, term, reduction, out);
    launch_reduce_at_nodes<kTile, V>(device, hubs, term, reduction, out);
  });
}

template <class Term, class T>
void sum_at_nodes(const Device& device, const Edges& edges, Side side, const Term& term, T* out) {
  reduce_at_nodes(device, edges, side, term, Sum{}, out);
}

// A group of `lanes` threads owns one part of one edge.
template <class V, class Term>
__global__ void __launch_bounds__(kGraphThreads)
    for_each_edge_kernel(Edges edges, Term term, int lanes) {
  if (edges.skipped()) return;
  const int64_t task =
      static_cast<int64_t>(blockIdx.x) * (kGraphThreads / lanes) + threadIdx.x / lanes;
  const int lane = threadIdx.x % lanes;
  const bool active = task < edges.count * term.parts;
  const int64_t id = quotient(active ? task : 0, term.parts);
  const int part = active ? task - id * term.parts : 0;
  const Edge edge = edges[id];
  const auto row = term.row(edge, part);

  const int64_t width = active ? row.width : 0;
  const int step = lanes * kLanes<V>;
  V sum{};
  const auto emit = [&](int64_t c, auto count) {
    decltype(row.template fetch<V>(0)) fetched[count.value];
    HK_UNROLL
    for (int turn = 0; turn < count.value; ++turn)
      fetched[turn] = row.template fetch<V>(c + turn * step);
    HK_UNROLL
    for (int turn = 0; turn < count.value; ++turn)
      sum = sum + row.emit(c + turn * step, fetched[turn]);
  };
  // In whole batches, since a condition between two loads can make the second wait for the first.
  int64_t c = lane * kLanes<V>;
  HK_ROLLED
  for (; c + (kLoadsInFlight - 1) * step < width; c += kLoadsInFlight * step)
    emit(c, std::integral_constant<int, kLoadsInFlight>{});
  HK_ROLLED
  for (; c < width; c += step) emit(c, std::integral_constant<int, 1>{});
  if constexpr (Term::kSumsChannels) {
    const auto total = group_sum(sum_lanes(sum), lanes);
    if (active && lane == 0) term.finish(edge, part, total);
  }
}

template <class T, class Term>
void for_each_edge(const Device& device, const Edges& edges, const Term& term) {
  with_access_type<T, Term>(term.alignment(), [&](auto access) {
    using V = decltype(access);
    // At least 128 contiguous bytes a group where rows are that long, then several loads a lane.
    const int64_t chunks = term.widest() / kLanes<V>;
    const int line = 128 / (kLanes<V> * sizeof(T));
    const int lanes =
        lanes_covering(greater(lesser<int64_t>(chunks, line), chunks / kLoadsInFlight));
    launch(device, for_each_edge_kernel<V, Term>,
           grid_covering(edges.count * term.parts * lanes, kGraphThreads), edges, term, lanes);
  });
}

}  // namespace hk::cuda
