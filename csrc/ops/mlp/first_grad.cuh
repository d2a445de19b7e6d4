// The gradient of the first layer: grad * (paths x mask) where its own ReLU is open, with
// paths[channel, unit] = weight * readout. A block takes 32 edges. While their features are on the
// way, each warp makes the product for 32 channels; then the block goes edge by edge, and finds the
// gate's gradient too. The mask is exact in float16, so float32 takes two products and half
// precision one. Bound by device memory.
#pragma once

#include "ops/mlp/first_layer.cuh"

namespace hk::cuda {

// The unit at a depth of the product. A lane's pairs of depths are bits 16 apart in the mask, which
// two instructions turn into a word of float16 values.
__device__ __forceinline__ int unit_at_depth(int depth) {
  const int step = depth / 16 % 2, t = depth / 4 % 4, pair = depth / 2 % 2;
  return depth / kGroup * kGroup + 4 * t + 2 * step + pair + 16 * (depth % 2);
}

struct FirstGradMemory {
  SlabTile features, sent;
};

// This warp's group of channels of paths x mask.
template <class T>
__device__ __forceinline__ void send_back(const EdgeMlpGrad& args, const SplitMatrix& paths,
                                          int64_t first_id, int group, SlabTile& sent) {
  const int g = lane_index() / 4, t = lane_index() % 4, words = paths.depth_groups;
  const int last = lesser<int64_t>(kGroup, args.edges.count - first_id) - 1;
  const uint32_t* masks = args.masks + first_id * words;
  const Quad scales = load<Quad>(paths.scales + group * kGroup + 4 * g);
  TileSums<kIsSingle<T>, false> sums;
  HK_ROLLED
  for (int word = 0; word < words; ++word) {
    uint32_t open[kColumnTiles];
    HK_UNROLL
    for (int tile = 0; tile < kColumnTiles; ++tile)
      open[tile] = masks[lesser(8 * tile + g, last) * words + word] >> 4 * t;
    sums.template add<2>(
        paths.at(group, word) + lane_index(),
        [&](int tile, int step) {
          return uint4{bits_as_halves(open[tile], 2 * step),
                       bits_as_halves(open[tile], 2 * step + 1)};
        },
        [](int, int) { return 1.0f; });
  }
  HK_UNROLL
  for (int k = 0; k < 2 * kColumnTiles; ++k) {
    *sent.at(k / 2 * 8 + 2 * t + k % 2, warp_index(), g) =
        same_bits<uint4>(sums.quad(k / 2, k % 2) * scales);
  }
}

template <bool Aligned, class T>
__device__ __forceinline__ void store_quad(T* row, int c, int width, Quad values) {
  if constexpr (Aligned) {
    if (c < width) store(row + c, values);
  } else {
    HK_UNROLL
    for (int k = 0; k < 4; ++k)
      if (c + k < width) store(row + c + k, values[k]);
  }
}

template <class T, bool Aligned>
__global__ void __launch_bounds__(kMlpThreads, kMlpBlocks)
    first_grad_kernel(EdgeMlpGrad args, SplitMatrix paths) {
  constexpr int kEdges = SlabTile::kEdgesPerLane, kGroups = SlabTile::kGroups;
  auto& memory = *reinterpret_cast<FirstGradMemory*>(shared_memory);
  const int64_t first_id = int64_t{blockIdx.x} * kGroup, count = args.edges.count;
  const int width = args.width;
  const auto id = [&](int k) { return first_id + SlabTile::own_edge(k); };
  // Chosen between by conditions below, since an index would move them out of the registers.
  static_assert(kEdges == 2);
  const Edge edges[] = {args.edges[lesser(id(0), count - 1)], args.edges[lesser(id(1), count - 1)]};
  float by_gates[kEdges] = {};

  for (int first_channel = 0; first_channel < width; first_channel += kSlab) {
    const auto channel = [&](int group) { return first_channel + group * kGroup + 4 * own_quad(); };
    const auto quad = [&](const FirstLayer<T>& layer, int k, int group) {
      return FirstQuad<T, Aligned>{layer, channel(group), width,
                                   memory.features.at(SlabTile::own_edge(k), group, own_quad())};
    };
    HK_UNROLL
    for (int n = 0; n < kEdges * kGroups; ++n)
      quad(FirstLayer<T>::of(args, edges[n / kGroups]), n / kGroups, n % kGroups).stage();
    commit_copies();
    if (first_channel) __syncthreads();
    if (const int group = first_channel / kGroup + warp_index(); group < paths.row_groups)
      send_back<T>(args, paths, first_id, group, memory.sent);
    __syncthreads();

    HK_ROLLED
    for (int k = 0; k < kEdges; ++k) {
      const Edge edge = k ? Edge(edges[1]) : Edge(edges[0]);
      const FirstLayer<T> layer = FirstLayer<T>::of(args, edge);
      const float grad = load<float>(static_cast<const T*>(args.grad) + edge.id);
      T* target = static_cast<T*>(args.features_grad) + id(k) * width;
      float by_gate = 0;
      const auto use = [&](int group, Quad message, Quad first) {
        const Quad sent =
            same_bits<Quad>(*memory.sent.at(SlabTile::own_edge(k), group, own_quad()));
        const Quad by_first = gate(first, sent * grad);
        if (channel(group) < width) by_gate += sum_lanes(by_first * message);
        store_quad<Aligned>(target, channel(group), id(k) < count ? width : 0, by_first);
      };
      read_four_quads<Aligned ? 4 : 2>([&](int group) { return quad(layer, k, group); }, use);
      by_gates[0] += k ? 0 : by_gate, by_gates[1] += k ? by_gate : 0;
    }
  }

  HK_UNROLL
  for (int k = 0; k < kEdges; ++k) {
    const float by_gate = group_sum(by_gates[k], kRowLanes);
    if (args.gates && own_quad() == 0 && id(k) < count)
      store(static_cast<T*>(args.gates_grad) + id(k), by_gate);
  }
}

}  // namespace hk::cuda
