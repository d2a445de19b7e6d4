// The sums run on graph/loops.cuh. In normalisation, a group of lanes sized to the mean degree
// owns one receiver and head.
#include "graph/loops.cuh"

#include "aggregate/math.h"

namespace hk::cuda {
namespace {

struct LaneGroup {
  int rank, size;
  template <class S>
  __device__ S sum(S value) const {
    return group_sum(value, size);
  }
  template <class S>
  __device__ S max(S value) const {
    return group_max(value, size);
  }
};

template <class S>
__global__ void normalize_weights(NormalizeWeights args, int lanes) {
  const int64_t task = quotient(global_thread(), lanes), node = quotient(task, args.heads);
  const Star star = node < args.edges.receivers ? args.edges.star(Side::receiver, node) : Star{};
  normalize_star<S>(args, star, task - node * args.heads, LaneGroup{lane_index() % lanes, lanes});
}

}  // namespace

void run(const Device& device, const NormalizeWeights& args) {
  if (args.edges.count == 0) return;
  const int lanes = lanes_covering(args.edges.count / args.edges.receivers);
  with_compute_type(args.dtype, [&](auto scalar) {
    launch(device, normalize_weights<decltype(scalar)>,
           grid_covering(args.edges.receivers * args.heads * lanes), args, lanes);
  });
}

}  // namespace hk::cuda
