// A segment of a chain per lane, and a range of packs per thread. Bound by memory for many chains,
// and else by the shuffles between records and lanes.
#include "core/common/for_size.h"

#include <memory>

#include "core/simd/packed_records.h"
#include "ops/lie/chain.h"

namespace hk::HK_TARGET {
namespace {

template <int K, class V>
__attribute__((noinline)) void load_lanes(const Scalar<V>* data, int64_t pitch, V* fields) {
  if constexpr (kMixesPacks && K == kLanes<V>) return load_packs<K>(data, pitch, fields);
  load_records<K>(data, pitch, fields);
}

template <int K, class V>
__attribute__((noinline)) void store_lanes(Scalar<V>* data, int64_t pitch, V* fields) {
  if constexpr (kMixesPacks && K == kLanes<V>) return store_packs<K>(data, pitch, fields);
  store_records<K>(data, pitch, fields);
}

template <class S>
class PackOfSegments {
  using V = Pack<S>;
  static constexpr int kRow = 16;  // of the staged records

 public:
  PackOfSegments(const ChainPass& args, int64_t first, V* scratch)
      : args_(args), first_(first), scratch_(scratch) {
    for (int lane = 0; lane < kLanes<V>; ++lane) {
      segments_[lane] = Segment::of(args, first + lane);
      steps_[lane] = segments_[lane].steps;
      even_ = even_ && segments_[lane].steps == args.steps;
    }
  }

  auto has(int joint) const { return steps_ > S(joint); }
  V& scratch(int64_t index) const { return scratch_[index]; }

  template <int K>
  void read(const void* tensor, int joint, V* fields) {
    const S* records = static_cast<const S*>(tensor) + int64_t{joint} * K;
    if (even_)
      return prefetch<K>(tensor, joint),
             load_lanes<K>(records + start_of(0), args_.steps * K, fields);
    gather<K>(fields, [&](int64_t lane, const Segment& segment, S* record) {
      if (joint >= segment.steps) return void(memset(record, 0, K * sizeof(S)));
      memcpy(record, records + start_of(lane - first_), K * sizeof(S));
    });
  }

  template <int K>
  void write(int joint, V* fields) {
    S* records = static_cast<S*>(args_.output) + int64_t{joint} * K;
    if (even_)
      return prefetch<K>(args_.output, joint),
             store_lanes<K>(records + start_of(0), args_.steps * K, fields);
    scatter<K>(fields, [&](int64_t lane, const Segment& segment, const S* record) {
      if (joint < segment.steps) memcpy(records + start_of(lane - first_), record, K * sizeof(S));
    });
  }

  template <int K, class Fill>
  __attribute__((noinline)) void gather(V* fields, const Fill& fill) {
    for (int lane = 0; lane < kLanes<V>; ++lane)
      fill(first_ + lane, segments_[lane], staged_ + lane * kRow);
    load_lanes<K>(staged_, kRow, fields);
  }

  template <int K, class Take>
  __attribute__((noinline)) void scatter(V* fields, const Take& take) {
    store_lanes<K>(staged_, kRow, fields);
    for (int lane = 0; lane < kLanes<V>; ++lane)
      take(first_ + lane, segments_[lane], staged_ + lane * kRow);
  }

 private:
  // A joint's share of the next pack. Lanes jump about too much for the processor to see it coming.
  template <int K>
  void prefetch(const void* tensor, int joint) const {
    constexpr int kBytes = K * sizeof(V);
    const char* next =
        static_cast<const char*>(tensor) + start_of(0) * sizeof(S) + (args_.steps + joint) * kBytes;
    for (int line = 0; line < kBytes; line += 64) __builtin_prefetch(next + line, 0, 2);
  }

  int64_t start_of(int lane) const { return segments_[lane].first * args_.pitch; }

  const ChainPass& args_;
  const int64_t first_;
  V* const scratch_;
  Segment segments_[kLanes<V>];
  V steps_;
  bool even_ = true;  // every lane has a whole segment, so they lie evenly spaced
  alignas(64) S staged_[kLanes<V> * kRow];
};

template <class G, class Value>
void walk_packs(const ChainPass& args, int64_t begin, int64_t end) {
  using S = Scalar<Value>;
  using V = Pack<S>;
  const std::unique_ptr<V[]> scratch(new V[args.scratch() * G::kSize]);
  for (int64_t pack = begin; pack < end; ++pack) {
    PackOfSegments<S> lanes(args, pack * kLanes<V>, scratch.get());
    ChainWalk<G, Value, PackOfSegments<S>>(args, lanes).run();
  }
}

}  // namespace

void run(const Device&, const ChainPass& args) {
  with_group(args, [&](auto group) {
    const auto walk = [&](auto value) {
      using Value = decltype(value);
      parallel_for(ceil_div(args.lanes(), kLanes<Pack<Scalar<Value>>>), ceil_div(256, args.steps),
                   [&](int64_t begin, int64_t end) {
                     walk_packs<decltype(group), Value>(args, begin, end);
                   });
    };
    if (args.tangent) return walk(Dual<Pack<double>>{});
    with_compute_type(args.dtype, [&](auto scalar) { walk(Pack<decltype(scalar)>{}); });
  });
}

}  // namespace hk::HK_TARGET
