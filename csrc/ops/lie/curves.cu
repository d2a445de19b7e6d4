// Bone pairs take a few skeletons per block, with their bones' frames in shared memory. Forward, a
// thread owns a pair, and results are staged for coalesced stores; it is bound by writing them.
// Backward, a thread owns a bone and visits its pairs, so each pair is done twice but nothing is
// scattered.
#include "core/common/launch.cuh"
#include "ops/lie/curve_math.h"

namespace hk::cuda {
namespace {

constexpr int kThreads = 160;  // a thread for every frame of the largest skeleton
static_assert(kThreads > BonePairs::kMaxBones);

// The skeletons of this block, and this thread's bone among theirs.
template <class S>
struct Skeletons {
  const BonePairs& args;
  int64_t first;
  int count, skeleton, bone;
  Frame<S>* frames = reinterpret_cast<Frame<S>*>(shared_memory);

  __device__ explicit Skeletons(const BonePairs& args) : args(args) {
    const int per_block = kThreads / args.frames();
    first = int64_t{blockIdx.x} * per_block;
    count = lesser<int64_t>(per_block, args.count - first);
    skeleton = threadIdx.x / args.frames();
    bone = threadIdx.x % args.frames();
    if (skeleton < count)
      frames[threadIdx.x] = has_bone() ? bone_frame().frame() : world_frame<S>();
    __syncthreads();
  }

  __device__ bool has_bone() const { return skeleton < count && bone < args.bones; }

  template <int K>
  __device__ void read(const void* tensor, int64_t place, S* fields) const {
    with_stored_as<S>(args.dtype, tensor, [&](const auto* data) {
      HK_UNROLL
      for (int field = 0; field < K; ++field) fields[field] = data[place + field];
    });
  }

  __device__ BoneFrame<S> bone_frame() const {
    S start[3], end[3];
    read<3>(args.positions, ((first + skeleton) * args.joints + args.starts[bone]) * 3, start);
    read<3>(args.positions, ((first + skeleton) * args.joints + args.ends[bone]) * 3, end);
    return {args, bone, Vec3<S>::read(start), Vec3<S>::read(end)};
  }
};

// The inverse of BonePairs::pair.
__device__ Both<int> frames_of(const BonePairs& args, int pair) {
  if (args.ordered) {
    const int m = pair / (args.frames() - 1), n = pair - m * (args.frames() - 1);
    return {m, n + (n >= m)};
  }
  const int from_end = args.pairs() - 1 - pair;
  const int m = args.frames() - 2 - static_cast<int>((sqrtf(8.0f * from_end + 2) - 1) / 2);
  return {m, pair - args.pair(m, m + 1) + m + 1};
}

template <class Record>
constexpr int kStagedRow = Record::kSize | 1;  // odd, to spread over the banks

template <class Record, class S>
__global__ void __launch_bounds__(kThreads) write_pairs(const __grid_constant__ BonePairs args) {
  const Skeletons<S> block(args);
  S* staged = reinterpret_cast<S*>(block.frames + kThreads);
  const int pairs = block.count * args.pairs();
  for (int start = 0; start < pairs; start += kThreads) {
    const int pair = start + threadIdx.x;
    if (pair < pairs) {
      const auto [m, n] = frames_of(args, pair % args.pairs());
      const Frame<S>* frames = block.frames + pair / args.pairs() * args.frames();
      Record::write(frames[m], frames[n], staged + threadIdx.x * kStagedRow<Record>);
    }
    __syncthreads();
    const unsigned values = lesser(kThreads, pairs - start) * args.pitch;
    for (unsigned value = threadIdx.x; value < values; value += kThreads) {
      const unsigned record = args.pitch == Record::kSize ? value / Record::kSize : value / 16;
      const unsigned field = value - record * args.pitch;
      const S result =
          field < Record::kSize ? staged[record * kStagedRow<Record> + field] : S(field == 15);
      store_as(args.dtype, args.output, (block.first * args.pairs() + start) * args.pitch + value,
               result);
    }
    __syncthreads();
  }
}

template <class Record, class S>
__global__ void __launch_bounds__(kThreads)
    write_joint_grads(const __grid_constant__ BonePairs args) {
  const Skeletons<S> block(args);
  auto* by_ends = reinterpret_cast<Both<Vec3<S>>*>(block.frames + kThreads);
  if (block.has_bone()) {
    const Frame<S>* frames = block.frames + block.skeleton * args.frames();
    Frame<S> sum{};
    for (int other = 0; other < args.frames(); ++other) {
      for (int turn = 0; other != block.bone && turn <= args.ordered; ++turn) {
        const bool leads = (block.bone < other) != turn;
        const int m = leads ? block.bone : other, n = leads ? other : block.bone;
        S fields[Record::kSize];
        const int64_t pair = (block.first + block.skeleton) * args.pairs() + args.pair(m, n);
        block.template read<Record::kSize>(args.grad, pair * args.pitch, fields);
        const auto by = Record::grad(frames[m], frames[n], fields);
        const Frame<S> own = leads ? by.first : by.second;
        sum = {sum.r + own.r, sum.t + own.t};
      }
    }
    by_ends[threadIdx.x] = block.bone_frame().grad(sum);
  }
  __syncthreads();
  for (int index = threadIdx.x; index < block.count * args.joints; index += kThreads) {
    const int joint = index % args.joints;
    const auto* of_bones = by_ends + index / args.joints * args.frames();
    Vec3<S> sum{};
    for (int bone = 0; bone < args.bones; ++bone) {
      if (args.starts[bone] == joint) sum = sum + of_bones[bone].first;
      if (args.ends[bone] == joint) sum = sum + of_bones[bone].second;
    }
    S fields[3];
    sum.write(fields);
    HK_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      store_as(args.dtype, args.output, (block.first * args.joints + index) * 3 + axis,
               fields[axis]);
    }
  }
}

template <class S>
__global__ void plan_samples(PlanSamples args) {
  if (global_thread() < args.curves * args.frames) plan_sample<S>(args, global_thread());
}

template <class T>
__global__ void gather_sample_grads(const __grid_constant__ GatherSampleGrads args) {
  const int64_t row = quotient(global_thread(), args.width);
  if (row >= args.curves * args.time) return;
  SamplesOfFrame<T>(args, row).template sum<Compute<T>>(global_thread() - row * args.width);
}

}  // namespace

void run(const Device& device, const BonePairs& args) {
  with_pair_record(args, [&](auto record, auto scalar) {
    using Record = decltype(record);
    using S = decltype(scalar);
    const Grid grid{ceil_div(args.count, kThreads / args.frames()), kThreads,
                    kThreads * (sizeof(Frame<S>) + kStagedRow<Record> * sizeof(S))};
    launch(device, args.grad ? write_joint_grads<Record, S> : write_pairs<Record, S>, grid, args);
  });
}

void run(const Device& device, const PlanSamples& args) {
  with_compute_type(args.dtype, [&](auto scalar) {
    launch(device, plan_samples<decltype(scalar)>, grid_covering(args.curves * args.frames), args);
  });
}

void run(const Device& device, const GatherSampleGrads& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    launch(device, gather_sample_grads<decltype(stored)>,
           grid_covering(args.curves * args.time * args.width), args);
  });
}

}  // namespace hk::cuda
