// How the edge MLP's kernels read the first layer. Eight lanes cover 32 channels of an edge, a quad
// each. The edge's own features come from device memory, so they are copied to shared memory ahead
// of time; the nodes' rows mostly come from the caches, and twelve or more loads of them go out
// together.
#pragma once

#include "core/common/async_copy.cuh"
#include "core/graph/loops.cuh"
#include "ops/mlp/math.h"
#include "ops/mlp/tiles.cuh"

namespace hk::cuda {

// Four blocks on a multiprocessor are at different stages, so one's loads overlap another's
// products.
constexpr int kMlpWarps = 4, kMlpThreads = kMlpWarps * kWarp, kMlpBlocks = 4;
constexpr int kSlab = kMlpWarps * kGroup;  // a group of channels or of units for each warp
constexpr int kRowLanes = kGroup / 4;

__device__ __forceinline__ int warp_index() { return threadIdx.x / kWarp; }
__device__ __forceinline__ int own_quad() { return threadIdx.x % kRowLanes; }

// Past the last edge, the last edge again.
template <class T>
__device__ __forceinline__ FirstLayer<T> first_layer_at(const MlpOperands& args, int64_t id) {
  return FirstLayer<T>::of(args, args.edges[lesser(id, args.edges.count - 1)]);
}

// Channels c to c + 3 of one edge's first layer, and the slot of shared memory for their features.
// Absent rows, and channels past the width, read as zero. Rows that are not made of Aligned quads
// are read value by value, and leave the slot unused.
template <class T, bool Aligned>
struct FirstQuad {
  using Stored = Chunk<T, 4>;
  struct Fetched {
    Stored receiver, sender, gated_receiver, gated_sender, features;
  };

  FirstLayer<T> layer;
  int c, width;
  uint4* slot;

  // Starts to copy the features. The caller commits the copies.
  __device__ __forceinline__ void stage() const {
    if (!Aligned || !layer.features || c >= width) return;
    if constexpr (kIsSingle<T>) {
      copy_async(slot, layer.features + c);
    } else {
      copy_async_cached<sizeof(Stored)>(slot, layer.features + c);
    }
  }

  // Nothing is added up here, so that an absent row costs a predicate and not a branch.
  __device__ __forceinline__ Fetched fetch() const {
    const bool gated = layer.gated_receiver;
    return {read(true, layer.receiver + c), read(true, layer.sender + c),
            read(gated, layer.gated_receiver + c), read(gated, layer.gated_sender + c),
            read(!Aligned && layer.features, layer.features + c)};
  }

  // Calls use(the message, the layer before its ReLU).
  template <class Use>
  __device__ __forceinline__ void finish(Fetched in, const Use& use) const {
    if (Aligned) in.features = read(layer.features, reinterpret_cast<const T*>(slot));
    const FirstLayer<T> held{in.receiver.values,     in.sender.values,   in.gated_receiver.values,
                             in.gated_sender.values, in.features.values, layer.gate_value};
    use(held.template message<Quad>(0), held.template value<Quad>(0));
  }

  __device__ __forceinline__ Stored read(bool present, const T* data) const {
    if constexpr (Aligned) {
      using Bits = ChunkBits<T, 4>;
      return same_bits<Stored>(present && c < width ? *reinterpret_cast<const Bits*>(data) : 0);
    } else {
      Stored stored{};
      HK_UNROLL
      for (int k = 0; k < 4; ++k)
        if (present && c + k < width) stored.values[k] = data[k];
      return stored;
    }
  }
};

// Calls use(k, the message, the layer before its ReLU) for the four staged quads quad(k), with the
// loads of up to InFlight of them under way at once. Each takes 16 registers.
template <int InFlight, class QuadAt, class Use>
__device__ __forceinline__ void read_four_quads(const QuadAt& quad, const Use& use) {
  decltype(quad(0).fetch()) fetched[4];
  HK_UNROLL
  for (int k = 0; k < InFlight; ++k) fetched[k] = quad(k).fetch();
  wait_for_copies<0>();
  HK_UNROLL
  for (int k = 0; k < 4; ++k) {
    quad(k).finish(fetched[k], [&](Quad message, Quad first) { use(k, message, first); });
    if (k + InFlight < 4) fetched[k + InFlight] = quad(k + InFlight).fetch();
  }
}

// A slab of channels of kGroup edges in shared memory, with 16 bytes for each quad.
struct SlabTile {
  static constexpr int kEdgesPerLane = 2, kGroups = kSlab / kGroup;
  uint4 slots[kGroup][kSlab / 4];

  // Where a block goes edge by edge, this thread's edges.
  static __device__ __forceinline__ int own_edge(int k) {
    return 8 * warp_index() + 4 * k + lane_index() / kRowLanes;
  }

  // Quads change places within their group, so that the tensor cores' lanes, which go across the
  // edges, meet no bank conflicts.
  __device__ __forceinline__ uint4* at(int edge, int group, int quad) {
    return &slots[edge][kRowLanes * group + (quad ^ (edge & 6) ^ (edge & 1) << 2)];
  }
};

}  // namespace hk::cuda
