// Bone pairs take one skeleton per lane, so its bones' frames stay in L1 as packs and no lane ever
// gathers. Bound by the arithmetic of a pair.
#include "core/common/for_size.h"

#include "core/simd/records.h"
#include "ops/lie/curve_math.h"

namespace hk::HK_TARGET {
namespace {

// The pairs of a pack of skeletons pass through a buffer, one first bone at a time.
template <class Record, class S>
class SkeletonPack {
  using V = Pack<S>;
  static constexpr int kRow = (BonePairs::kMaxBones + 1) * 16;  // off a power of two

 public:
  SkeletonPack(const BonePairs& args, int64_t first)
      : args_(args), first_(first), lanes_(lesser<int64_t>(kLanes<V>, args.count - first)) {
    with_stored_as<S>(args.dtype, args.positions, [&](const auto* data) {
      for (int value = 0; value < 3 * args.joints; ++value) {
        for (int lane = 0; lane < kLanes<V>; ++lane) {
          joints_[value][lane] = data[(first + lesser(lane, lanes_ - 1)) * 3 * args.joints + value];
        }
      }
    });
    for (int bone = 0; bone < args.bones; ++bone) frames_[bone] = bone_frame(bone).frame();
    frames_[args.bones] = world_frame<V>();
  }

  __attribute__((flatten)) void forward() {
    for_each_row([&](int m, int first_pair, int values) {
      for (int n = 0; n < args_.frames(); ++n) {
        if (!args_.has_pair(m, n)) continue;
        V fields[16] = {};
        fields[15] = splat<V>(1);
        Record::write(frames_[m], frames_[n], fields);
        S* records = rows_ + (args_.pair(m, n) - first_pair) * args_.pitch;
        store_records<Record::kSize>(records, kRow, fields);
        if (args_.pitch > Record::kSize) store_records<4>(records + 12, kRow, fields + 12);
      }
      with_stored_as<S>(args_.dtype, args_.output, [&](auto* data) {
        for (int lane = 0; lane < lanes_; ++lane)
          convert(rows_ + lane * kRow, data + place(lane, first_pair), values);
      });
    });
  }

  __attribute__((flatten)) void backward() {
    Frame<V> sums[BonePairs::kMaxBones + 1];
    for (int m = 0; m < args_.frames(); ++m) sums[m] = Frame<V>{};
    for_each_row([&](int m, int first_pair, int values) {
      with_stored_as<S>(args_.dtype, args_.grad, [&](const auto* data) {
        for (int lane = 0; lane < kLanes<V>; ++lane) {
          convert(data + place(lesser(lane, lanes_ - 1), first_pair), rows_ + lane * kRow, values);
        }
      });
      for (int n = 0; n < args_.frames(); ++n) {
        if (!args_.has_pair(m, n)) continue;
        V fields[Record::kSize];
        load_records<Record::kSize>(rows_ + (args_.pair(m, n) - first_pair) * args_.pitch, kRow,
                                    fields);
        const auto by = Record::grad(frames_[m], frames_[n], fields);
        sums[m] = {sums[m].r + by.first.r, sums[m].t + by.first.t};
        sums[n] = {sums[n].r + by.second.r, sums[n].t + by.second.t};
      }
    });

    Vec3<V> by_joint[BonePairs::kMaxJoints];
    for (int joint = 0; joint < args_.joints; ++joint) by_joint[joint] = Vec3<V>{};
    for (int bone = 0; bone < args_.bones; ++bone) {
      const auto by = bone_frame(bone).grad(sums[bone]);
      by_joint[args_.starts[bone]] = by_joint[args_.starts[bone]] + by.first;
      by_joint[args_.ends[bone]] = by_joint[args_.ends[bone]] + by.second;
    }
    for (int joint = 0; joint < args_.joints; ++joint) by_joint[joint].write(joints_ + 3 * joint);
    for (int lane = 0; lane < lanes_; ++lane) {
      for (int value = 0; value < 3 * args_.joints; ++value) {
        store_as<S>(args_.dtype, args_.output, (first_ + lane) * 3 * args_.joints + value,
                    joints_[value][lane]);
      }
    }
  }

 private:
  BoneFrame<V> bone_frame(int bone) const {
    return {args_, bone, Vec3<V>::read(joints_ + 3 * args_.starts[bone]),
            Vec3<V>::read(joints_ + 3 * args_.ends[bone])};
  }
  int64_t place(int lane, int pair) const {
    return ((first_ + lane) * args_.pairs() + pair) * args_.pitch;
  }

  // Calls body(m, its first pair, the values of its pairs).
  template <class Body>
  void for_each_row(const Body& body) const {
    for (int m = 0, first_pair = 0; m < args_.frames(); ++m) {
      const int pairs = args_.frames() - 1 - (args_.ordered ? 0 : m);
      body(m, first_pair, pairs * args_.pitch);
      first_pair += pairs;
    }
  }

  const BonePairs& args_;
  const int64_t first_;
  const int lanes_;
  V joints_[3 * BonePairs::kMaxJoints];
  Frame<V> frames_[BonePairs::kMaxBones + 1];
  S rows_[kLanes<V> * kRow];
};

}  // namespace

void run(const Device&, const BonePairs& args) {
  with_pair_record(args, [&](auto record, auto scalar) {
    using S = decltype(scalar);
    constexpr int kStep = kLanes<Pack<S>>;
    parallel_for(ceil_div(args.count, kStep), ceil_div(256, args.pairs() + 1),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t pack = begin; pack < end; ++pack) {
                     SkeletonPack<decltype(record), S> skeletons(args, pack * kStep);
                     args.grad ? skeletons.backward() : skeletons.forward();
                   }
                 });
  });
}

void run(const Device&, const PlanSamples& args) {
  with_compute_type(args.dtype, [&](auto scalar) {
    parallel_for(args.curves * args.frames, 1 << 13, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) plan_sample<decltype(scalar)>(args, index);
    });
  });
}

void run(const Device&, const GatherSampleGrads& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    using V = Pack<Compute<T>>;
    parallel_for(args.curves * args.time, ceil_div(1 << 15, args.width),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t row = begin; row < end; ++row) {
                     const SamplesOfFrame<T> samples(args, row);
                     int64_t value = 0;
                     for (; value + kLanes<V> <= args.width; value += kLanes<V>)
                       samples.template sum<V>(value);
                     for (; value < args.width; ++value) samples.template sum<Compute<T>>(value);
                   }
                 });
  });
}

}  // namespace hk::HK_TARGET
