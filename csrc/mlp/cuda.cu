// A warp takes 16 edges at a time, builds their first layer in registers, and feeds it straight to
// the tensor cores (tiles.cuh). float32 takes three products forward and, because the mask is exact
// in float16, two in each of the backward ones; half precision takes two and one. At 128 channels,
// reading e, loading the weights from L1 and the products take about equal time.
#include "graph/loops.cuh"

#include "mlp/float64.cuh"
#include "mlp/tiles.cuh"

namespace hk::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kSlabSteps = 8, kSlab = kSlabSteps * kStepDepth;
constexpr int64_t kMostChunks = 264;  // two blocks on each of an H100's multiprocessors

template <class T>
constexpr bool kIsSingle = std::is_same_v<T, float>;

// Channels c to c + 3 of the first layer, after the ReLU. Those past its width repeat others, and
// meet weights of zero: a branch here would keep the loads from overlapping.
template <bool Aligned, class T>
__device__ __forceinline__ Quad first_quad(const FirstLayer<T>& first, int c, int width) {
  Quad values;
  if constexpr (Aligned) {
    values = first.template value<Quad>(lesser(c, width - 4));
  } else {
    values =
        Quad::each([&](int k) { return first.template value<float>(lesser(c + k, width - 1)); });
  }
  return gate(values, values);
}

// The rows of a warp's tile that this lane holds. Past the last edge, they repeat it.
template <class T>
struct TileRows {
  int64_t first_id, ids[2];
  FirstLayer<T> layers[2];

  __device__ __forceinline__ explicit TileRows(const MlpOperands& args)
      : first_id(global_thread() / kWarp * kTileRows) {
    HK_UNROLL
    for (int row = 0; row < 2; ++row) {
      ids[row] = lesser(id(row), args.edges.count - 1);
      layers[row] = FirstLayer<T>::of(args, args.edges[ids[row]]);
    }
  }
  __device__ __forceinline__ int64_t id(int row) const {
    return first_id + lane_index() / 4 + 8 * row;
  }
};

// Forward, columns are units. Backward, they are channels, and the readout is multiplied in.
__global__ void split_weights(MlpOperands args, SplitMatrix matrix, bool backward) {
  const int column = global_thread() / kWarp;
  matrix.fill_column(column, [&](int depth) {
    const int64_t unit = backward ? depth : column, c = backward ? column : depth;
    if (unit >= args.units || c >= args.width) return 0.0f;
    return load_as<float>(args.dtype, args.weight, unit * args.width + c) *
           (backward ? load_as<float>(args.dtype, args.readout, unit) : 1);
  });
}

template <class T, bool Aligned>
__global__ void __launch_bounds__(kThreads, 2) forward_kernel(EdgeMlp args, SplitMatrix weights) {
  const TileRows<T> rows(args);
  if (rows.first_id >= args.edges.count) return;
  const int t = lane_index() % 4;

  uint32_t high[kSlabSteps][4], low[kSlabSteps][4];
  float scales[2], totals[2] = {};
  for (int group = 0; group < weights.groups; ++group) {
    Quad second[2][2] = {};
    for (int first_step = 0; first_step < weights.steps; first_step += kSlabSteps) {
      // A layer of one slab stays in registers for all the groups.
      if (group == 0 || weights.steps > kSlabSteps) {
        HK_UNROLL
        for (int row = 0; row < 2; ++row) {
          Quad values[kSlabSteps];
          float largest = 0;
          HK_UNROLL
          for (int step = 0; step < kSlabSteps; ++step) {
            const int c = (first_step + step) * kStepDepth + 4 * t;
            values[step] = first_quad<Aligned>(rows.layers[row], c, args.width);
            largest = largest_of(largest, values[step]);
          }
          const Scale scale = Scale::fitting(group_max(largest, 4));
          scales[row] = scale.value;
          HK_UNROLL
          for (int step = 0; step < kSlabSteps; ++step) {
            const Quad v = values[step] * scale.inverse;
            split_pair(v[0], v[1], high[step][row], low[step][row]);
            split_pair(v[2], v[3], high[step][row + 2], low[step][row + 2]);
          }
        }
      }
      TileSums<true, kIsSingle<T>> sums;
      HK_UNROLL
      for (int step = 0; step < kSlabSteps; ++step) {
        if (first_step + step < weights.steps)
          sums.add(high[step], low[step], weights.at(group, first_step + step));
      }
      HK_UNROLL
      for (int k = 0; k < 4; ++k)
        second[k / 2][k % 2] = second[k / 2][k % 2] + sums.quad(k / 2, k % 2) * scales[k / 2];
    }

    uint32_t open[2] = {};
    HK_UNROLL
    for (int k = 0; k < 8; ++k) {
      const int bit = k / 4 * 16 + 4 * t + k % 4, unit = group * kGroupColumns + bit;
      if (unit >= args.units) continue;
      const float bias = load<float>(static_cast<const T*>(args.bias) + unit);
      const float readout = load<float>(static_cast<const T*>(args.readout) + unit);
      HK_UNROLL
      for (int row = 0; row < 2; ++row) {
        const float value = second[row][k / 4][k % 4] * weights.scales[unit] + bias;
        open[row] |= value <= 0 ? 0u : 1u << bit;
        totals[row] += gate(value, value) * readout;
      }
    }
    HK_UNROLL
    for (int row = 0; row < 2; ++row) {
      const uint32_t word = group_sum(open[row], 4);
      if (t == 0 && rows.id(row) < args.edges.count)
        args.masks[rows.id(row) * weights.groups + group] = word;
    }
  }
  HK_UNROLL
  for (int row = 0; row < 2; ++row) {
    const float total =
        group_sum(totals[row], 4) + load<float>(static_cast<const T*>(args.readout_bias));
    if (t == 0 && rows.id(row) < args.edges.count)
      store(static_cast<T*>(args.output) + rows.id(row), total);
  }
}

// The first layer's gradient: grad * (mask x paths), where its own ReLU is open.
template <class T, bool Aligned>
__global__ void __launch_bounds__(kThreads) first_grad_kernel(EdgeMlpGrad args, SplitMatrix paths) {
  const TileRows<T> rows(args);
  if (rows.first_id >= args.edges.count) return;
  const int t = lane_index() % 4, words = args.mask_words();

  for (int group = 0; group < paths.groups; ++group) {
    const auto channel = [&](int half) { return group * kGroupColumns + 16 * half + 4 * t; };
    Quad first[2][2];
    HK_UNROLL
    for (int k = 0; k < 4; ++k)
      first[k / 2][k % 2] = first_quad<Aligned>(rows.layers[k / 2], channel(k % 2), args.width);

    TileSums<false, kIsSingle<T>> sums;
    for (int word = 0; word < words; ++word) {
      const uint32_t open[2] = {args.masks[rows.ids[0] * words + word],
                                args.masks[rows.ids[1] * words + word]};
      HK_UNROLL
      for (int half = 0; half < 2; ++half) {
        uint32_t mask[4];
        HK_UNROLL
        for (int k = 0; k < 4; ++k) {
          const uint32_t pair = open[k % 2] >> (16 * half + 4 * t + k / 2 * 2) & 3;
          mask[k] = bits_as_halves(pair | pair << 15);
        }
        sums.add(mask, mask, paths.at(group, 2 * word + half));
      }
    }

    HK_UNROLL
    for (int k = 0; k < 4; ++k) {
      const int row = k / 2, c = channel(k % 2);
      if (rows.id(row) >= args.edges.count || c >= args.width) continue;
      const float grad = load<float>(static_cast<const T*>(args.grad) + rows.id(row));
      const Quad sent = sums.quad(row, k % 2) * load<Quad>(paths.scales + c) * grad;
      const Quad values = gate(first[row][k % 2], sent);
      T* target = static_cast<T*>(args.features_grad) + rows.id(row) * args.width + c;
      if constexpr (Aligned) {
        store(target, values);
      } else {
        HK_UNROLL
        for (int i = 0; i < 4; ++i)
          if (c + i < args.width) store(target + i, values[i]);
      }
    }
  }
}

// mask^T x (grad * first), with edges as the depth. A warp owns kSlab units by 32 channels of one
// chunk. Each step has its own scale, and is added outside the tensor cores.
template <class T, bool Aligned>
__global__ void __launch_bounds__(kThreads)
    open_sums_kernel(EdgeMlpGrad args, OpenSums<float> sums, int64_t chunk_edges) {
  const int groups = ceil_div(args.width, kGroupColumns), slabs = ceil_div(args.units, kSlab);
  const int64_t task = global_thread() / kWarp, chunk = task / (groups * slabs);
  if (chunk >= sums.chunks) return;
  const int first_channel = task % groups * kGroupColumns,
            first_unit = task / groups % slabs * kSlab;
  const int g = lane_index() / 4, t = lane_index() % 4, words = args.mask_words();
  const int64_t end = lesser(args.edges.count, (chunk + 1) * chunk_edges);

  float totals[kSlabSteps][kGroupTiles][4] = {};
  for (int64_t begin = chunk * chunk_edges; begin < end; begin += kStepDepth) {
    const auto id = [&](int k) { return lesser(begin + 4 * t + k, end - 1); };
    Edge edges[4];
    HK_UNROLL
    for (int k = 0; k < 4; ++k) edges[k] = args.edges[id(k)];
    Quad values[4];
    uint32_t open[4][kSlab / 32];
    float largest = 0;
    HK_UNROLL
    for (int k = 0; k < 4; ++k) {
      const float grad = load<float>(static_cast<const T*>(args.grad) + id(k));
      values[k] = first_quad<Aligned>(FirstLayer<T>::of(args, edges[k]), first_channel + 4 * g,
                                      args.width) *
                  (begin + 4 * t + k < end ? grad : 0);
      largest = largest_of(largest, values[k]);
      HK_UNROLL
      for (int word = 0; word < kSlab / 32; ++word)
        open[k][word] = args.masks[id(k) * words + lesser(first_unit / 32 + word, words - 1)];
    }
    const Scale scale = Scale::fitting(group_max(largest));
    uint32_t high[kGroupTiles][2], low[kGroupTiles][2];
    HK_UNROLL
    for (int k = 0; k < 2 * kGroupTiles; ++k) {
      const int tile = k / 2, pair = k % 2;
      split_pair(values[2 * pair][tile] * scale.inverse, values[2 * pair + 1][tile] * scale.inverse,
                 high[tile][pair], low[tile][pair]);
    }
    HK_UNROLL
    for (int block = 0; block < kSlabSteps; ++block) {
      if (first_unit + block * kTileRows >= args.units) continue;
      uint32_t mask[4];
      HK_UNROLL
      for (int k = 0; k < 4; ++k) {
        const int bit = block % 2 * 16 + k % 2 * 8 + g, edge = k / 2 * 2;
        mask[k] = bits_as_halves((open[edge][block / 2] >> bit & 1) |
                                 open[edge + 1][block / 2] >> bit << 16);
      }
      float step[kGroupTiles][4] = {};
      HK_UNROLL
      for (int turn = kIsSingle<T> ? 0 : kGroupTiles; turn < 2 * kGroupTiles; ++turn) {
        const int tile = turn % kGroupTiles;
        multiply_tiles(step[tile], mask, turn < kGroupTiles ? low[tile] : high[tile]);
      }
      HK_UNROLL
      for (int k = 0; k < 4 * kGroupTiles; ++k)
        totals[block][k / 4][k % 4] += step[k / 4][k % 4] * scale.value;
    }
  }
  HK_UNROLL
  for (int k = 0; k < 4 * kSlabSteps; ++k) {
    const int block = k / 4, place = k % 4, unit = first_unit + 16 * block + place / 2 * 8 + g;
    if (unit >= args.units) continue;
    store(sums.row(chunk, unit) + first_channel + 8 * t + place % 2 * 4,
          Quad::each([&](int tile) { return totals[block][tile][place]; }));
  }
}

// The sums' last column. A warp owns 32 units of one chunk, and its lanes take turns at the edges.
template <class S>
__global__ void open_grads(EdgeMlpGrad args, OpenSums<S> sums, int64_t chunk_edges) {
  const int64_t task = global_thread() / kWarp, words = args.mask_words();
  const int64_t chunk = task / ceil_div(sums.rows, kWarp), word = task % ceil_div(sums.rows, kWarp);
  if (chunk >= sums.chunks) return;
  const uint32_t last_row = word == args.units / kWarp ? 1u << args.units % kWarp : 0;
  const int64_t end = lesser(args.edges.count, (chunk + 1) * chunk_edges);
  S totals[kWarp] = {};
  for (int64_t id = chunk * chunk_edges + lane_index(); id < end; id += kWarp) {
    const S grad = load_as<S>(args.dtype, args.grad, id);
    const uint32_t open = (word < words ? args.masks[id * words + word] : 0) | last_row;
    HK_UNROLL
    for (int bit = 0; bit < kWarp; ++bit) totals[bit] += open >> bit & 1 ? grad : 0;
  }
  HK_UNROLL
  for (int bit = 0; bit < kWarp; ++bit) {
    const S total = group_sum(totals[bit]);
    if (lane_index() == bit && word * kWarp + bit < sums.rows)
      sums.row(chunk, word * kWarp + bit)[sums.columns - 1] = total;
  }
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

class SplitWeights {
 public:
  SplitWeights(const Device& device, const MlpOperands& args, bool backward)
      : steps_(backward ? 2 * args.mask_words() : ceil_div(args.width, kStepDepth)),
        groups_(ceil_div(backward ? args.width : args.units, kGroupColumns)),
        memory_(device, fragments() * sizeof(uint4) + groups_ * kGroupColumns * sizeof(float)) {
    launch(device, split_weights, grid_covering(groups_ * kGroupColumns * kWarp, kThreads), args,
           matrix(), backward);
  }
  SplitMatrix matrix() const {
    uint4* data = memory_.as<uint4>();
    return {data, reinterpret_cast<float*>(data + fragments()), steps_, groups_};
  }

 private:
  int64_t fragments() const { return int64_t{groups_} * steps_ * kGroupTiles * kWarp; }
  int steps_, groups_;
  Allocation memory_;
};

Grid grid_of_tiles(const Edges& edges) {
  return grid_covering(ceil_div(edges.count, kTileRows) * kWarp, kThreads);
}

template <class T>
bool is_aligned(const MlpOperands& args) {
  return FirstLayer<T>::alignment(args) % (4 * sizeof(T)) == 0;
}

}  // namespace

void run(const Device& device, const EdgeMlp& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    if constexpr (std::is_same_v<T, double>) {
      launch(device, forward_float64, grid_covering(args.edges.count * kWarp), args);
    } else {
      const SplitWeights weights(device, args, false);
      launch(device, is_aligned<T>(args) ? forward_kernel<T, true> : forward_kernel<T, false>,
             grid_of_tiles(args.edges), args, weights.matrix());
    }
  });
}

void run(const Device& device, const EdgeMlpGrad& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    using S = Compute<T>;
    const int64_t count = args.edges.count;
    const int64_t groups = ceil_div(args.width, kGroupColumns), slabs = ceil_div(args.units, kSlab);
    const int64_t most_chunks = ceil_div(kMostChunks * kThreads / kWarp, groups * slabs);
    const int64_t chunk_edges = round_up(greater<int64_t>(64, ceil_div(count, most_chunks)), 16);
    OpenSums<S> sums{nullptr, ceil_div(count, chunk_edges), args.units + 1,
                     groups * kGroupColumns + 4};
    const Allocation storage(device, sums.chunks * sums.rows * sums.columns * sizeof(S));
    sums.data = storage.as<S>();

    if constexpr (std::is_same_v<T, double>) {
      launch(device, first_grad_float64, grid_covering(count * args.width), args);
      launch(device, open_sums_float64, grid_covering(sums.chunks * args.units * args.width), args,
             sums, chunk_edges);
    } else {
      const SplitWeights paths(device, args, true);
      const bool aligned = is_aligned<T>(args);
      launch(device, aligned ? first_grad_kernel<T, true> : first_grad_kernel<T, false>,
             grid_of_tiles(args.edges), args, paths.matrix());
      launch(device, aligned ? open_sums_kernel<T, true> : open_sums_kernel<T, false>,
             grid_covering(sums.chunks * groups * slabs * kWarp, kThreads), args, sums,
             chunk_edges);
    }
    launch(device, open_grads<S>, grid_covering(sums.chunks * round_up(sums.rows, kWarp), kThreads),
           args, sums, chunk_edges);
    const int threads = lesser<int64_t>(round_up(args.width, kWarp), 512);
    launch(device, finish_units<T, S>, Grid{sums.rows, threads, kWarp * sizeof(S)}, args, sums);
    spread_first_grad<T>(device, args);
  });
}

}  // namespace hk::cuda
