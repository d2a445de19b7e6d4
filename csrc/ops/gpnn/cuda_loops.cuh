// Runs the steps of steps.h on CUDA. A block owns a node and eight lanes an edge, with neighbouring
// threads at neighbouring channels. Steps that read edges move 16 bytes a thread and are bound by
// device memory; the others are bound by their launch. The products are cuBLAS's.
#pragma once

#include "core/common/block.h"
#include "core/common/cublas.h"
#include "core/common/launch.cuh"
#include "core/common/vec.cuh"
#include "core/common/warp.cuh"

namespace hk::cuda {

constexpr int kMostThreads = 256, kEdgeLanes = 8;

template <class V>
struct Threads {
  static constexpr int kEdgesInFlight = 4, kLoadsInFlight = 4;
  int rank, size;

  template <class Body>
  __device__ __forceinline__ void each(int64_t width, const Body& body) const {
    HK_ROLLED
    for (int c = rank * kLanes<V>; c < width; c += size * kLanes<V>) body(c, V{});
  }
  // Precondition: the team is part of a warp, and all the warp's teams make the call.
  template <class Body>
  __device__ __forceinline__ Scalar<V> sum(int64_t width, const Body& body) const {
    const int step = size * kLanes<V>;
    Scalar<V> total = 0;
    HK_ROLLED
    for (int first = rank * kLanes<V>; first < width; first += kLoadsInFlight * step) {
      Scalar<V> values[kLoadsInFlight];
      // The first channels repeat, as a branch here would keep the loads from overlapping.
      HK_UNROLL
      for (int k = 0; k < kLoadsInFlight; ++k)
        values[k] = sum_lanes(body(first + k * step < width ? first + k * step : first, V{}));
      HK_UNROLL
      for (int k = 0; k < kLoadsInFlight; ++k) total += first + k * step < width ? values[k] : 0;
    }
    return group_sum(total, size);
  }
};

template <class V, class Step>
__global__ void __launch_bounds__(kMostThreads, 2) row_kernel(Step step) {
  step(blockIdx.x, Threads<V>{int(threadIdx.x), int(blockDim.x)});
}

template <class V, class Step>
__global__ void __launch_bounds__(kMostThreads, 4) edge_kernel(Step step, int64_t edges) {
  constexpr int kPastAllChannels = 1 << 28;
  const int64_t id = global_thread() / kEdgeLanes;
  const int rank = id < edges ? threadIdx.x % kEdgeLanes : kPastAllChannels;
  step(lesser(id, edges - 1), Threads<V>{rank, kEdgeLanes});
}

// Calls `body` with the widest type that a step's addresses allow.
template <class S, class Step, class Body>
void with_access_type(const Step& step, const Body& body) {
  if constexpr (std::is_same_v<S, float>) {
    if (step.alignment() % 16 == 0) return body(Vec<S, kChunkValues<S>>{});
  }
  body(S{});
}

template <class V, class Step>
void each_row(const Device& device, int64_t rows, int64_t width, const Step& step) {
  const int threads = clamp<int64_t>(round_up(width / kLanes<V>, kWarp), kWarp, kMostThreads);
  launch(device, row_kernel<V, Step>, Grid{rows, threads}, step);
}

template <class S, class Step>
void each_node(const Device& device, int64_t rows, int64_t width, const Step& step) {
  with_access_type<S>(step,
                      [&](auto access) { each_row<decltype(access)>(device, rows, width, step); });
}

template <class S, class Step>
void each_edge(const Device& device, int64_t rows, int64_t, const Step& step) {
  with_access_type<S>(step, [&](auto access) {
    launch(device, edge_kernel<decltype(access), Step>,
           grid_covering(rows * kEdgeLanes, kMostThreads), step, rows);
  });
}

template <class S>
void multiply(const Device&, const Product<S>& product) {
  const auto factor = [](const Factor<S>& given) {
    return CublasFactor{given.data, given.stride, given.transposed};
  };
  const Block<S> out = product.out;
  cublas_product(std::is_same_v<S, double> ? DType::float64 : DType::float32, factor(product.left),
                 factor(product.right), product.depth(),
                 {out.data, out.rows, out.columns, out.stride}, product.adds);
}

// Launches return at once, so Python sees a Ctrl-C by itself.
struct Interrupt {
  bool requested(int64_t) { return false; }
};

}  // namespace hk::cuda
