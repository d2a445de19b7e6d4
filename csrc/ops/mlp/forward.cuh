// A block takes 32 edges. It builds a slab of their first layer in shared memory, split for the
// tensor cores, and then each warp multiplies it by 32 units' weights, which stay in L1. float32
// takes three products and half precision two. At 128 channels, device memory, L1, the tensor cores
// and issuing instructions all take about equal time.
#pragma once

#include "ops/mlp/first_layer.cuh"

namespace hk::cuda {

template <class T>
struct ForwardMemory {
  SlabTile tile;
  FirstLayer<T> layers[kGroup];
  float scales[kGroup], totals[kMlpWarps][kGroup];
};

// Each quad's slot holds its features first, and then the layer itself.
template <class T, bool Aligned>
__device__ __forceinline__ void build_slab(ForwardMemory<T>& memory, int first_channel, int width) {
  const auto quad = [&](const FirstLayer<T>& layer, int edge, int group) {
    return FirstQuad<T, Aligned>{layer, first_channel + group * kGroup + 4 * own_quad(), width,
                                 memory.tile.at(edge, group, own_quad())};
  };
  HK_UNROLL
  for (int k = 0; k < SlabTile::kEdgesPerLane; ++k) {
    const int edge = SlabTile::own_edge(k);
    const FirstLayer<T> layer = memory.layers[edge];
    HK_UNROLL
    for (int group = 0; group < SlabTile::kGroups; ++group) quad(layer, edge, group).stage();
  }
  commit_copies();

  HK_ROLLED
  for (int k = 0; k < SlabTile::kEdgesPerLane; ++k) {
    const int edge = SlabTile::own_edge(k);
    const FirstLayer<T> layer = memory.layers[edge];
    Quad values[SlabTile::kGroups];
    float largest = 0;
    read_four_quads<Aligned ? 3 : 1>([&](int group) { return quad(layer, edge, group); },
                                     [&](int group, Quad, Quad first) {
                                       values[group] = gate(first, first);
                                       largest = largest_of(largest, values[group]);
                                     });
    const Scale scale = Scale::fitting(group_max(largest, kRowLanes));
    if (own_quad() == 0) memory.scales[edge] = scale.value;
    HK_UNROLL
    for (int group = 0; group < SlabTile::kGroups; ++group)
      *memory.tile.at(edge, group, own_quad()) = split_quad(values[group] * scale.inverse);
  }
}

// The edge whose results scattered_sums leaves with this lane.
__device__ __forceinline__ int result_edge() {
  const int g = lane_index() / 4, t = lane_index() % 4;
  return g / 2 * 8 + 2 * t + g % 2;
}

// Stores a group of units' mask of result_edge(), and returns their share of its output.
template <class T, class Sums>
__device__ __forceinline__ float read_out(const EdgeMlp& args, const SplitMatrix& weights,
                                          const Sums& sums, int group, int64_t id) {
  const int first_bit = lane_index() / 4 * 4, first_unit = group * kGroup + first_bit;
  const auto of_units = [&](const void* data) {
    return Quad::each([&](int k) {
      return load<float>(static_cast<const T*>(data) + lesser<int>(first_unit + k, args.units - 1));
    });
  };
  const Quad scales = load<Quad>(weights.scales + first_unit);
  Quad bias = of_units(args.bias);
  const Quad readout = of_units(args.readout);
  HK_UNROLL
  for (int k = 0; k < 4; ++k)
    if (first_unit + k >= args.units) bias.values[k] = 0;  // with no weights either, it stays shut
  float totals[2 * kColumnTiles];
  uint32_t open[2 * kColumnTiles] = {};
  HK_UNROLL
  for (int column = 0; column < 2 * kColumnTiles; ++column) {
    const Quad second = sums.quad(column / 2, column % 2) * scales + bias;
    totals[column] = sum_lanes(gate(second, second) * readout);
    HK_UNROLL
    for (int k = 0; k < 4; ++k) open[column] |= second[k] <= 0 ? 0u : 1u << k;
    open[column] <<= first_bit;
  }
  const uint32_t word = scattered_sums(open);
  if (id < args.edges.count) args.masks[id * weights.row_groups + group] = word;
  return scattered_sums(totals);
}

template <class T, bool Aligned>
__global__ void __launch_bounds__(kMlpThreads, kMlpBlocks)
    forward_kernel(EdgeMlp args, SplitMatrix weights) {
  auto& memory = *reinterpret_cast<ForwardMemory<T>*>(shared_memory);
  const int64_t first_id = int64_t{blockIdx.x} * kGroup, id = first_id + result_edge();
  const int g = lane_index() / 4, t = lane_index() % 4, width = args.width;
  if (const int edge = 8 * warp_index() + lane_index(); lane_index() < 8)
    memory.layers[edge] = first_layer_at<T>(args, first_id + edge);

  memory.totals[warp_index()][lane_index()] = 0;
  for (int first_group = 0; first_group < weights.row_groups; first_group += kMlpWarps) {
    const int group = first_group + warp_index();
    TileSums<kIsSingle<T>, true> sums;
    for (int first_channel = 0; first_channel < width; first_channel += kSlab) {
      // A layer of one slab serves all the units.
      if (first_group == 0 || width > kSlab) {
        __syncthreads();
        build_slab<T, Aligned>(memory, first_channel, width);
        __syncthreads();
      }
      if (group >= weights.row_groups) continue;
      const uint4* left = weights.at(group, first_channel / kGroup) + lane_index();
      HK_ROLLED
      for (int depth = 0; depth * kGroup < lesser(kSlab, width - first_channel); ++depth) {
        sums.template add<2>(
            left + 2 * depth * kStepFragments,
            [&](int tile, int step) { return *memory.tile.at(8 * tile + g, depth, 4 * step + t); },
            [&](int tile, int j) { return memory.scales[8 * tile + 2 * t + j]; });
      }
    }
    if (group < weights.row_groups)
      memory.totals[warp_index()][lane_index()] += read_out<T>(args, weights, sums, group, id);
  }

  __syncthreads();
  if (warp_index() != 0 || id >= args.edges.count) return;
  float total = 0;
  HK_UNROLL
  for (int k = 0; k < kMlpWarps; ++k) total += memory.totals[k][lane_index()];
  store_result<T>(args, id, total + load<float>(static_cast<const T*>(args.readout_bias)));
}

}  // namespace hk::cuda
