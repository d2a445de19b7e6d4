// The sums run on core/graph/loops.cuh. In normalisation, a group of lanes sized to the mean degree
// owns one receiver and head, and a warp owns a piece of a hub.
#include "ops/aggregate/rows.cuh"

#include "ops/aggregate/extremes.h"
#include "ops/aggregate/math.h"
#include "ops/aggregate/normalize.h"

namespace hk::cuda {
namespace {

// Its lanes take turns at the edges.
template <class S>
struct LaneGroup {
  using V = S;
  int rank, size;

  template <class Body>
  __device__ void each(const Star& star, int head, int heads, const Body& body) const {
    for (int64_t k = rank; k < star.degree; k += size) body(Adjacent<S>{star[k].id * heads + head});
  }
  __device__ S sum(S value) const { return group_sum(value, size); }
  __device__ S max(S value) const { return group_max(value, size); }
};

// The pieces come first, as whole warps.
template <class S>
__global__ void normalize_weights(NormalizeWeights args, Hubs hubs, WeightSummary<S>* summaries,
                                  int lanes) {
  const int64_t after_pieces = global_thread() - hubs.pieces * args.heads * kWarp;
  const bool is_piece = after_pieces < 0;
  const int size = is_piece ? kWarp : lanes;
  const LaneGroup<S> team{lane_index() % size, size};
  const int64_t task = quotient(is_piece ? global_thread() : after_pieces, team.size);
  const int64_t index = quotient(task, args.heads);
  Star star{};
  if (is_piece) {
    star = hubs.piece(index);
  } else if (index < args.edges.receivers) {
    star = args.edges.star(Side::receiver, index);
    if (hubs.is_hub(star)) star = {};
  }
  const StarWeights<LaneGroup<S>> weights{args, star, int(task - index * args.heads), team};
  const WeightSummary<S> summary = weights.summarize();
  if (!is_piece) return weights.finish(summary.total);
  if (team.rank == 0) summaries[task] = summary;
}

template <class S>
__global__ void normalize_hubs(NormalizeWeights args, Hubs hubs, WeightSummary<S>* summaries) {
  const int64_t task = global_thread() / kWarp, piece = task / args.heads;
  const Star star = piece < hubs.pieces ? hubs.piece(piece) : Star{};
  if (star.degree == 0) return;
  StarWeights<LaneGroup<S>>{args, star, int(task % args.heads), {lane_index(), kWarp}}.finish_piece(
      hubs, piece, summaries);
}

}  // namespace

void run(const Device& device, const WeightedSum& args) { sum_by_edges(device, args); }
void run(const Device& device, const WeightedSumGrad& args) { gradients_by_edges(device, args); }

void run(const Device& device, const NormalizeWeights& args) {
  if (args.edges.count == 0) return;
  const int lanes = lanes_covering(args.edges.count / args.edges.receivers);
  const Hubs hubs = hubs_of(args.edges, Side::receiver);
  const int64_t piece_threads = hubs.pieces * args.heads * kWarp;
  with_compute_type(args.dtype, [&](auto scalar) {
    using S = decltype(scalar);
    const PieceScratch<WeightSummary<S>> summaries(device, hubs, args.heads);
    launch(device, normalize_weights<S>,
           grid_covering(piece_threads + args.edges.receivers * args.heads * lanes), args, hubs,
           summaries.data(), lanes);
    launch(device, normalize_hubs<S>, grid_covering(piece_threads), args, hubs, summaries.data());
  });
}

}  // namespace hk::cuda
