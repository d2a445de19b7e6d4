// Launches the edge MLP: one kernel forward, and backward one for the first layer's gradient and
// one for the parameters'. Neither layer is ever written to device memory.
#include "core/graph/both_ends.cuh"

#include "ops/mlp/first_grad.cuh"
#include "ops/mlp/float64.cuh"
#include "ops/mlp/forward.cuh"
#include "ops/mlp/open_sums.cuh"

namespace hk::cuda {
namespace {

// Forward, rows are units. Backward, they are channels, and the readout is multiplied in.
__global__ void split_weights(MlpOperands args, SplitMatrix matrix, bool backward) {
  const int row = global_thread() / kWarp;
  matrix.fill_row(row, [&](int depth) {
    const int64_t unit = backward ? unit_at_depth(depth) : row, c = backward ? row : depth;
    if (unit >= args.units || c >= args.width) return 0.0f;
    return load_as<float>(args.dtype, args.weight, unit * args.width + c) *
           (backward ? load_as<float>(args.dtype, args.readout, unit) : 1);
  });
}

class SplitWeights {
 public:
  SplitWeights(const Device& device, const MlpOperands& args, bool backward)
      : row_groups_(ceil_div(backward ? args.width : args.units, kGroup)),
        depth_groups_(ceil_div(backward ? args.units : args.width, kGroup)),
        memory_(args.prepared_weights ? *args.prepared_weights : own_memory_) {
    if (memory_) return;
    memory_.emplace(device, fragments() * sizeof(uint4) + row_groups_ * kGroup * sizeof(float));
    launch(device, split_weights, grid_covering(row_groups_ * kGroup * kWarp, kMlpThreads), args,
           matrix(), backward);
  }
  SplitMatrix matrix() const {
    uint4* data = memory_->as<uint4>();
    return {data, reinterpret_cast<float*>(data + fragments()), row_groups_, depth_groups_};
  }

 private:
  int64_t fragments() const { return int64_t{row_groups_} * depth_groups_ * 2 * kStepFragments; }
  int row_groups_, depth_groups_;
  std::optional<Allocation> own_memory_;
  std::optional<Allocation>& memory_;
};

template <class Memory>
Grid grid_of(int64_t blocks) {
  return {blocks, kMlpThreads, sizeof(Memory)};
}

template <class T>
bool is_aligned(const MlpOperands& args) {
  return FirstLayer<T>::alignment(args) % (4 * sizeof(T)) == 0;
}

// Gives the first layer's gradient, and leaves that of e in its place if the two differ.
template <class T>
struct GatingRows {
  static constexpr bool kSumsChannels = false;
  static constexpr int parts = 1, kEdgesInFlight = 8;
  T* first_grad;
  const T* gates;
  bool stores;
  int64_t width;

  struct Row {
    int64_t width;
    T* data;
    float factor;
    bool stores;
    template <class V>
    HK_FN V fetch(int64_t c) const {
      return load<V>(data + c);
    }
    template <class V>
    HK_FN V emit(int64_t c, V grad) const {
      if (stores) store(data + c, grad * factor);
      return grad;
    }
  };
  HK_FN Row row(const Edge& edge, int) const {
    return {width, first_grad + edge.id * width, gates ? load<float>(gates + edge.id) : 1, stores};
  }
  int64_t widest() const { return width; }
  uintptr_t alignment() const { return address_bits(first_grad) | width_bits<T>(width); }
};

// As spread_first_grad, after first_grad_kernel has found the gate's gradient.
template <int Parts, class T>
void spread_to_nodes_and_features(const Device& device, const EdgeMlpGrad& args) {
  const GatingRows<T> term{static_cast<T*>(args.features_grad), static_cast<const T*>(args.gates),
                           args.gates && args.features.data, args.width};
  sum_at_both_ends<Parts>(device, args.edges, term, static_cast<T*>(args.receivers_grad),
                          static_cast<T*>(args.senders_grad), [&](const Edges& edges) {
                            sum_first_grad_at_nodes<T>(device, args, edges);
                            if (term.stores) for_each_edge<T>(device, edges, term);
                          });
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
             grid_of<ForwardMemory<T>>(ceil_div(args.edges.count, kGroup)), args, weights.matrix());
    }
  });
}

void run(const Device& device, const EdgeMlpGrad& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    using S = Compute<T>;
    const int64_t count = args.edges.count, groups = ceil_div(args.width, kGroup);
    const int64_t chunk_blocks = groups * ceil_div(args.units, kSlab);
    // As many chunks as the device works on at once: a second wave would leave most of it idle.
    const int64_t resident = resident_blocks(device, open_sums_kernel<float, true>, kMlpThreads,
                                             sizeof(OpenSumsMemory<float>));
    const int64_t most_chunks = greater<int64_t>(1, resident / chunk_blocks);
    const int64_t chunk_edges =
        round_up(greater<int64_t>(1, ceil_div(count, most_chunks)), kRoundEdges);
    OpenSums<S> sums{nullptr, ceil_div(count, chunk_edges), args.units + 1, groups * kGroup + 4};
    const Allocation storage(device, sums.chunks * sums.rows * sums.columns * sizeof(S));
    sums.data = storage.as<S>();

    if constexpr (std::is_same_v<T, double>) {
      launch(device, open_sums_float64, grid_covering(sums.chunks * args.units * args.width), args,
             sums, chunk_edges);
    } else {
      launch(device, is_aligned<T>(args) ? open_sums_kernel<T, true> : open_sums_kernel<T, false>,
             grid_of<OpenSumsMemory<T>>(sums.chunks * chunk_blocks), args, sums, chunk_edges);
    }
    launch(device, open_grads<T, S>,
           grid_of<S[kMlpThreads]>(sums.chunks * ceil_div(sums.rows, kWarp)), args, sums,
           chunk_edges);
    const int threads = lesser<int64_t>(round_up(args.width, kWarp), 512);
    launch(device, finish_units<T, S>, Grid{sums.rows, threads, kWarp * sizeof(S)}, args, sums);

    if constexpr (std::is_same_v<T, double>) {
      launch(device, first_grad_float64, grid_covering(count * args.width), args);
      spread_first_grad<T>(device, args);
    } else {
      const SplitWeights paths(device, args, true);
      launch(device, is_aligned<T>(args) ? first_grad_kernel<T, true> : first_grad_kernel<T, false>,
             grid_of<FirstGradMemory>(ceil_div(count, kGroup)), args, paths.matrix());
      if (args.stops_at_first_layer) return;
      args.gated_nodes ? spread_to_nodes_and_features<2, T>(device, args)
                       : spread_to_nodes_and_features<1, T>(device, args);
    }
  });
}

}  // namespace hk::cuda
