// A segment of a chain per thread. At each joint a warp moves its 32 records together, through
// shared memory, so that neighbouring threads touch neighbouring values. Scratch memory is laid out
// by thread. Bound by memory bandwidth for many chains, and else by a wait for memory at each
// joint.
#include "core/common/launch.cuh"
#include "core/common/warp.cuh"
#include "ops/lie/chain.h"

namespace hk::cuda {
namespace {

constexpr int kThreads = 64;

template <class S>
struct WarpStage {
  static constexpr int kRow = 17;  // odd, to spread over the banks
  Segment segments[kWarp];
  S records[kWarp * kRow];
};

template <class S>
class WarpOfSegments {
  static constexpr int kRow = WarpStage<S>::kRow;

 public:
  __device__ WarpOfSegments(const ChainPass& args, S* scratch)
      : args_(args),
        stage_(reinterpret_cast<WarpStage<S>*>(shared_memory)[threadIdx.x / kWarp]),
        own_(Segment::of(args, global_thread())),
        scratch_(scratch + global_thread()) {
    stage_.segments[lane_index()] = own_;
    sync_warp();
  }

  __device__ bool has(int joint) const { return joint < own_.steps; }
  __device__ S& scratch(int64_t index) const { return scratch_[index * gridDim.x * kThreads]; }

  template <int K>
  __device__ void read(const void* tensor, int joint, S* fields) const {
    for_own_values<K>(joint, [&](int k, int, bool present, int64_t place) {
      fields[k] = present ? static_cast<const S*>(tensor)[place] : 0;
    });
    for_own_values<K>(
        joint, [&](int k, int staged, bool, int64_t) { stage_.records[staged] = fields[k]; });
    sync_warp();
    HK_UNROLL
    for (int k = 0; k < K; ++k) fields[k] = stage_.records[lane_index() * kRow + k];
    sync_warp();
  }

  template <int K>
  __device__ void write(int joint, const S* fields) const {
    HK_UNROLL
    for (int k = 0; k < K; ++k) stage_.records[lane_index() * kRow + k] = fields[k];
    sync_warp();
    for_own_values<K>(joint, [&](int, int staged, bool present, int64_t place) {
      if (present) static_cast<S*>(args_.output)[place] = stage_.records[staged];
    });
    sync_warp();
  }

  template <int K, class Fill>
  __device__ void gather(S* fields, const Fill& fill) const {
    fill(global_thread(), own_, fields);
  }
  template <int K, class Take>
  __device__ void scatter(const S* fields, const Take& take) const {
    take(global_thread(), own_, fields);
  }

 private:
  // Calls body(turn, its place in the stage, whether it exists, its place in the tensor) for this
  // thread's K of the warp's values.
  template <int K, class Body>
  __device__ void for_own_values(int joint, const Body& body) const {
    HK_UNROLL
    for (int turn = 0; turn < K; ++turn) {
      const unsigned value = turn * kWarp + lane_index(), record = value / K, field = value % K;
      const Segment& segment = stage_.segments[record];
      body(turn, record * kRow + field, joint < segment.steps, (segment.first + joint) * K + field);
    }
  }

  const ChainPass& args_;
  WarpStage<S>& stage_;
  const Segment own_;
  S* const scratch_;
};

template <class G, class Value, class S>
__global__ void __launch_bounds__(kThreads)
    walk_chains(const __grid_constant__ ChainPass args, S* scratch) {
  WarpOfSegments<S> lanes(args, scratch);
  ChainWalk<G, Value, WarpOfSegments<S>>(args, lanes).run();
}

}  // namespace

void run(const Device& device, const ChainPass& args) {
  with_group(args, [&](auto group) {
    const auto walk = [&](auto value) {
      using G = decltype(group);
      using S = Scalar<decltype(value)>;
      const int64_t blocks = ceil_div(args.lanes(), kThreads);
      const Allocation scratch(device, blocks * kThreads * args.scratch() * G::kSize, args.dtype);
      launch(device, walk_chains<G, decltype(value), S>,
             {blocks, kThreads, int{kThreads / kWarp * sizeof(WarpStage<S>)}}, args,
             scratch.as<S>());
    };
    args.tangent ? walk(Dual<double>{}) : with_compute_type(args.dtype, walk);
  });
}

}  // namespace hk::cuda
