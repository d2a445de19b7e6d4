// The edge MLP's three products in float64, which the float16 tensor cores cannot give. They are
// written for checking gradients, not for speed.
#pragma once

#include "ops/mlp/math.h"

namespace hk::cuda {

__device__ __forceinline__ double first_value(const MlpOperands& args, const Edge& edge,
                                              int64_t c) {
  const double value = FirstLayer<double>::of(args, edge).value<double>(c);
  return gate(value, value);
}

// A warp owns an edge, and a lane every 32nd unit.
__global__ void forward_float64(EdgeMlp args) {
  const int64_t id = global_thread() / kWarp;
  if (id >= args.edges.count) return;
  const Edge edge = args.edges[id];
  const auto at = [](const void* data, int64_t i) { return static_cast<const double*>(data)[i]; };
  double total = 0;
  for (int64_t word = 0; word < args.mask_words(); ++word) {
    const int64_t unit = word * kWarp + lane_index();
    double second = 0;
    if (unit < args.units) {
      second = at(args.bias, unit);
      for (int64_t c = 0; c < args.width; ++c)
        second += at(args.weight, unit * args.width + c) * first_value(args, edge, c);
      total += gate(second, second) * at(args.readout, unit);
    }
    const uint32_t open = group_sum(second <= 0 ? 0u : 1u << lane_index());
    if (lane_index() == 0) args.masks[id * args.mask_words() + word] = open;
  }
  total = group_sum(total) + at(args.readout_bias, 0);
  if (lane_index() == 0) store_result<double>(args, id, total);
}

// A thread owns one channel of one edge.
__global__ void first_grad_float64(EdgeMlpGrad args) {
  const int64_t id = global_thread() / args.width, c = global_thread() % args.width;
  if (id >= args.edges.count) return;
  const auto *weight = static_cast<const double*>(args.weight),
             *readout = static_cast<const double*>(args.readout);
  double sent = 0;
  for (int64_t unit = 0; unit < args.units; ++unit)
    if (args.is_open(id, unit)) sent += readout[unit] * weight[unit * args.width + c];
  static_cast<double*>(args.features_grad)[global_thread()] =
      gate(first_value(args, args.edges[id], c), sent * static_cast<const double*>(args.grad)[id]);
}

// A thread owns one sum of one chunk.
__global__ void open_sums_float64(EdgeMlpGrad args, OpenSums<double> sums, int64_t chunk_edges) {
  const int64_t c = global_thread() % args.width, row = global_thread() / args.width;
  const int64_t unit = row % args.units, chunk = row / args.units;
  if (chunk >= sums.chunks) return;
  double total = 0;
  const int64_t end = lesser(args.edges.count, (chunk + 1) * chunk_edges);
  for (int64_t id = chunk * chunk_edges; id < end; ++id) {
    if (args.is_open(id, unit))
      total += static_cast<const double*>(args.grad)[id] * first_value(args, args.edges[id], c);
  }
  sums.row(chunk, unit)[c] = total;
}

}  // namespace hk::cuda
