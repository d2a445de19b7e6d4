// The sums behind the parameters' gradients (OpenSums in math.h): (grad * first)^T x mask, with the
// edges as the depth. A block owns 32 channels by 128 units of one chunk, and takes 128 edges a
// round: each warp builds two steps of 16 in shared memory, each step with its own scale, and then
// multiplies all eight by the masks of its 32 units. Device memory, L1 and issuing instructions
// take about equal time.
#pragma once

#include "ops/mlp/first_layer.cuh"

namespace hk::cuda {

constexpr int kRoundEdges = kMlpThreads, kRoundSteps = kRoundEdges / 16;

template <class T>
struct OpenSumsMemory {
  uint4 fragments[kRoundSteps][kStepFragments];  // the features first, and then the left operand
  Chunk<uint32_t, 4> masks[kMlpWarps][kRoundEdges / 4];
  FirstLayer<T> layers[kRoundEdges];
  float grads[kRoundEdges], scales[kRoundSteps];

  // The first of the four fragments of lane 4 g + t. Loading goes across g and multiplying across
  // t, and neither meets a bank conflict.
  __device__ __forceinline__ uint4* at(int step, int g, int t) {
    return &fragments[step][kRowLanes * t + (g ^ 2 * t)];
  }
};

// This warp's two steps. A lane holds channels c to c + 3 of four edges of each.
template <class T, bool Aligned>
__device__ __forceinline__ void build_steps(OpenSumsMemory<T>& memory, int c, int width) {
  const int first_step = 2 * warp_index(), t = lane_index() / kRowLanes;
  const auto edge = [&](int step, int k) { return 16 * step + 4 * t + k; };
  const auto quad = [&](int step, int k) {
    return FirstQuad<T, Aligned>{memory.layers[edge(step, k)], c, width,
                                 memory.at(step, own_quad(), t) + k * kWarp};
  };
  HK_UNROLL
  for (int n = 0; n < 8; ++n) quad(first_step + n / 4, n % 4).stage();
  commit_copies();

  HK_ROLLED
  for (int step = first_step; step < first_step + 2; ++step) {
    uint4* slots = memory.at(step, own_quad(), t);
    Quad values[4];
    float largest = 0;
    read_four_quads<Aligned ? 3 : 1>([&](int k) { return quad(step, k); },
                                     [&](int k, Quad, Quad first) {
                                       values[k] = gate(first, first) * memory.grads[edge(step, k)];
                                       largest = largest_of(largest, values[k]);
                                     });
    const Scale scale = Scale::fitting(group_max(largest));
    if (lane_index() == 0) memory.scales[step] = scale.value;
    const auto split_row = [&](int row) {
      return split_quad(Quad::each([&](int k) { return values[k][row] * scale.inverse; }));
    };
    HK_UNROLL
    for (int tile = 0; tile < 2; ++tile) {
      const uint4 upper = split_row(2 * tile), lower = split_row(2 * tile + 1);
      slots[2 * tile * kWarp] = {upper.x, lower.x, upper.y, lower.y};
      if (kIsSingle<T>) slots[(2 * tile + 1) * kWarp] = {upper.z, lower.z, upper.w, lower.w};
    }
  }
}

template <class T, bool Aligned>
__global__ void __launch_bounds__(kMlpThreads, kMlpBlocks)
    open_sums_kernel(EdgeMlpGrad args, OpenSums<float> sums, int64_t chunk_edges) {
  auto& memory = *reinterpret_cast<OpenSumsMemory<T>*>(shared_memory);
  const int width = args.width, words = args.mask_words();
  const unsigned groups = ceil_div(width, kGroup), slabs = ceil_div(words, kMlpWarps);
  const int first_channel = blockIdx.x % groups * kGroup;
  const int first_word = blockIdx.x / groups % slabs * kMlpWarps;
  const int chunk = blockIdx.x / groups / slabs, g = lane_index() / 4, t = lane_index() % 4;
  const int64_t end = lesser(args.edges.count, (chunk + 1) * chunk_edges);

  const int word = first_word + warp_index();
  TileSums<kIsSingle<T>, false> totals;
  for (int64_t begin = chunk * chunk_edges; begin < end; begin += kRoundEdges) {
    const int64_t id = lesser(begin + threadIdx.x, end - 1);
    const float grad = load<float>(static_cast<const T*>(args.grad) + id);
    uint32_t open[kMlpWarps];
    HK_UNROLL
    for (int k = 0; k < kMlpWarps; ++k)
      open[k] = args.masks[id * words + lesser(first_word + k, words - 1)];
    const FirstLayer<T> layer = first_layer_at<T>(args, id);
    __syncthreads();
    memory.layers[threadIdx.x] = layer;
    memory.grads[threadIdx.x] = begin + threadIdx.x < end ? grad : 0;
    HK_UNROLL
    for (int k = 0; k < kMlpWarps; ++k)
      memory.masks[k][threadIdx.x / 4].values[threadIdx.x % 4] = open[k];
    sync_warp();
    build_steps<T, Aligned>(memory, first_channel + 4 * own_quad(), width);
    __syncthreads();

    if (word >= words) continue;
    HK_ROLLED
    for (int step = 0; step < kRoundSteps; ++step) {
      const auto masks = load_chunk<4>(memory.masks[warp_index()][4 * step + t].values);
      // Column g of a tile is unit 16 (tile / 2) + 2 g + tile % 2.
      const auto pair = [&](int tile, int k) {
        const uint32_t a = masks.values[k], b = masks.values[k + 1];
        const uint32_t halves = tile < 2 ? (a & 0xffff) | b << 16 : a >> 16 | (b & 0xffff0000);
        return bits_as_halves(halves >> 2 * g, tile % 2);
      };
      totals.template add<1>(
          memory.at(step, g, t), [&](int tile, int) { return uint4{pair(tile, 0), pair(tile, 2)}; },
          [&](int, int) { return memory.scales[step]; });
    }
  }

  HK_UNROLL
  for (int k = 0; k < 2 * kColumnTiles; ++k) {
    const int tile = k / 2, column = 2 * t + k % 2;
    const int unit = word * kGroup + tile / 2 * 16 + 2 * column + tile % 2;
    if (unit < args.units)
      store(sums.row(chunk, unit) + first_channel + 4 * g, totals.quad(tile, k % 2));
  }
}

// The sums' last column. A block owns 32 units of one chunk, and its threads take turns at the
// edges.
template <class T, class S>
__global__ void __launch_bounds__(kMlpThreads)
    open_grads(EdgeMlpGrad args, OpenSums<S> sums, int64_t chunk_edges) {
  const int words = args.mask_words(), row_words = ceil_div(sums.rows, kWarp);
  const int chunk = blockIdx.x / row_words, word = blockIdx.x % row_words;
  const uint32_t last_row = word == args.units / kWarp ? 1u << args.units % kWarp : 0;
  const int64_t end = lesser(args.edges.count, (chunk + 1) * chunk_edges);
  constexpr int kEdgesInFlight = 4;
  S totals[kWarp] = {};
  for (int64_t id = chunk * chunk_edges + threadIdx.x; id < end;
       id += kEdgesInFlight * kMlpThreads) {
    T grads[kEdgesInFlight];
    uint32_t masks[kEdgesInFlight];
    HK_UNROLL
    for (int k = 0; k < kEdgesInFlight; ++k) {
      const int64_t at = lesser(id + k * kMlpThreads, end - 1);
      grads[k] = static_cast<const T*>(args.grad)[at];
      masks[k] = args.masks[at * words + lesser(word, words - 1)];
    }
    HK_UNROLL
    for (int k = 0; k < kEdgesInFlight; ++k) {
      const uint32_t open = id + k * kMlpThreads < end ? masks[k] | last_row : 0;
      HK_UNROLL
      for (int bit = 0; bit < kWarp; ++bit)
        if (open >> bit & 1) totals[bit] += static_cast<S>(grads[k]);
    }
  }
  S* warps = reinterpret_cast<S*>(shared_memory);
  S total = warps[threadIdx.x] = scattered_sums(totals);
  __syncthreads();
  const int row = word * kWarp + threadIdx.x;
  if (warp_index() != 0 || row >= sums.rows) return;
  for (int warp = 1; warp < kMlpWarps; ++warp) total += warps[warp * kWarp + threadIdx.x];
  sums.row(chunk, row)[sums.columns - 1] = total;
}

template <class S>
struct WholeBlock {
  int rank, size;
  template <class Body>
  __device__ S sum_channels(int64_t width, const Body& body) const {
    S value = 0;
    for (int64_t c = rank; c < width; c += size) value += body(c, S{});
    S* warps = reinterpret_cast<S*>(shared_memory);
    value = group_sum(value);
    if (lane_index() == 0) warps[rank / kWarp] = value;
    __syncthreads();
    return group_sum(lane_index() < size / kWarp ? warps[lane_index()] : 0);
  }
};

template <class T, class S>
__global__ void finish_units(EdgeMlpGrad args, OpenSums<S> sums) {
  finish_unit<T>(args, sums, blockIdx.x, WholeBlock<S>{int(threadIdx.x), int(blockDim.x)});
}

}  // namespace hk::cuda
