// The CUDA loops over graphs (see terms.h). Neighbouring threads take neighbouring 16-byte chunks
// of a row and keep several loads in flight; both loops are bound by memory bandwidth. Sums are
// gathered in a fixed order, never scattered, so they need no atomics.
#pragma once

#include "common/launch.cuh"
#include "common/vec.cuh"
#include "common/warp.cuh"
#include "graph/terms.h"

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
template <class T, class Body>
void with_access_type(uintptr_t alignment, const Body& body) {
  return alignment % 16 == 0 ? body(Vec<Compute<T>, kChunkValues<T>>{})
                             : body(Vec<Compute<T>, 1>{});
}

// A thread owns one chunk of channels at Nodes consecutive nodes of a graph. Where that leaves the
// device short of work, `splits` threads share the node's edges, kWarp / splits lanes apart.
template <int Nodes, class V, class Term, class T>
__global__ void __launch_bounds__(kGraphThreads)
    sum_at_nodes_kernel(Edges edges, Side side, Term term, T* out, int64_t tasks, int splits) {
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

  const Star star = edges.star(side, node);
  const int64_t degree = active ? star.degree : 0;
  V sums[Nodes] = {};
  const auto add_edges = [&](int64_t k, auto count) {
    V values[count.value][Nodes];
    HK_UNROLL
    for (int turn = 0; turn < count.value; ++turn) {
      const Edge edge = Nodes > 1 ? star.dense_edge(k + turn * splits) : star[k + turn * splits];
      HK_UNROLL
      for (int n = 0; n < Nodes; ++n) {
        values[turn][n] =
            term.row(edges.shifted(side, edge, lesser(n, last)), part).template value<V>(channel);
      }
    }
    HK_UNROLL
    for (int turn = 0; turn < count.value; ++turn) {
      HK_UNROLL
      for (int n = 0; n < Nodes; ++n) sums[n] = sums[n] + values[turn][n];
    }
  };
  int64_t k = split;
  for (; k + (kLoadsInFlight - 1) * splits < degree; k += kLoadsInFlight * splits) {
    add_edges(k, std::integral_constant<int, kLoadsInFlight>{});
  }
  for (; k < degree; k += splits) add_edges(k, std::integral_constant<int, 1>{});

  HK_UNROLL
  for (int n = 0; n < Nodes; ++n) {
    const V total = V::each([&](int lane) { return strided_sum(sums[n][lane], tasks_per_warp); });
    if (active && split == 0 && n <= last) {
      store(out + ((node + n) * term.parts + part) * term.width + channel, total);
    }
  }
}

template <int Nodes, class V, class Term, class T>
void launch_sum_at_nodes(const Device& device, const Edges& edges, Side side, const Term& term,
                         T* out) {
  const int64_t nodes = edges.nodes(side), per_graph = edges.nodes_per_graph(side);
  const int64_t tiles = Nodes == 1 ? nodes : nodes / per_graph * ceil_div(per_graph, Nodes);
  const int64_t tasks = tiles * term.parts * (term.width / kLanes<V>);
  const int splits = lanes_covering(
      lesser(kThreadsToFillDevice / tasks, edges.count / nodes / (2 * kLoadsInFlight)));
  launch(device, sum_at_nodes_kernel<Nodes, V, Term, T>,
         grid_covering(ceil_div(tasks, kWarp / splits) * kWarp, kGraphThreads), edges, side, term,
         out, tasks, splits);
}

template <class Term, class T>
void sum_at_nodes(const Device& device, const Edges& edges, Side side, const Term& term, T* out) {
  if (edges.nodes(side) == 0 || term.width == 0) return;
  with_access_type<T>(term.alignment() | address_bits(out), [&](auto access) {
    using V = decltype(access);
    constexpr int kTile = Term::kSameRowForAllNodes && kLanes<V> > 1 ? 4 : 1;
    if (edges.packed) return launch_sum_at_nodes<1, V>(device, edges, side, term, out);
    launch_sum_at_nodes<kTile, V>(device, edges, side, term, out);
  });
}

// A group of `lanes` threads owns one part of one edge.
template <class V, class Term>
__global__ void __launch_bounds__(kGraphThreads)
    for_each_edge_kernel(Edges edges, Term term, int lanes) {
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
  for (int64_t c = lane * kLanes<V>; c < width; c += kLoadsInFlight * step) {
    decltype(row.template fetch<V>(0)) fetched[kLoadsInFlight];
    HK_UNROLL
    for (int turn = 0; turn < kLoadsInFlight; ++turn) {
      if (c + turn * step < width) fetched[turn] = row.template fetch<V>(c + turn * step);
    }
    HK_UNROLL
    for (int turn = 0; turn < kLoadsInFlight; ++turn) {
      if (c + turn * step < width) sum = sum + row.emit(c + turn * step, fetched[turn]);
    }
  }
  if constexpr (Term::kSumsChannels) {
    const auto total = group_sum(sum_lanes(sum), lanes);
    if (active && lane == 0) term.finish(edge, part, total);
  }
}

template <class T, class Term>
void for_each_edge(const Device& device, const Edges& edges, const Term& term) {
  with_access_type<T>(term.alignment(), [&](auto access) {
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
