// One pose per lane, and a contiguous range of poses per thread. Small inputs are bound by the
// arithmetic and the shuffles, large ones by memory and by faulting in the output.
#include "lie/math.h"
#include "simd/records.h"

namespace hk::HK_TARGET {
namespace {

constexpr int64_t kPosesPerThread = 2048;

// The formulas are long chains of dependent steps, so two packs go through them side by side.
template <class Map, class S>
__attribute__((flatten)) void map_batch(const S* input, const S* grad, S* output, int count) {
  using V = Pack<S>;
  constexpr int kPacks = kIsFloat<S> ? 2 : 1;
  for (int first = 0; first < count; first += kPacks * kLanes<V>) {
    V in[Map::kInput], g[Map::kGrad + 1], out[kPacks][Map::kOutput];
    HK_UNROLL
    for (int pack = 0; pack < kPacks; ++pack) {
      const int pose = first + pack * kLanes<V>;
      load_records<Map::kInput>(input + pose * Map::kInput, in);
      if constexpr (Map::kGrad > 0) load_records<Map::kGrad>(grad + pose * Map::kGrad, g);
      Map::apply(in, g, out[pack]);
    }
    HK_UNROLL
    for (int pack = 0; pack < kPacks; ++pack) {
      store_records<Map::kOutput>(output + (first + pack * kLanes<V>)*Map::kOutput, out[pack]);
    }
  }
}

template <class Map, class S>
void map_range(const LieMap& args, int64_t begin, int64_t end) {
  RecordBatches<S, Map::kInput> input(args.input, args.dtype, end);
  RecordBatches<S, Map::kGrad> grad(args.grad, args.dtype, end);
  RecordBatches<S, Map::kOutput> output(args.output, args.dtype, end);
  for (int64_t first = begin; first < end; first += input.kBatch) {
    map_batch<Map, S>(input.read(first), Map::kGrad ? grad.read(first) : nullptr,
                      output.start_writing(first), lesser<int64_t>(input.kBatch, end - first));
    output.finish_writing(first);
  }
}

}  // namespace

void run(const Device&, const LieMap& args) {
  with_map(args, [&](auto map) {
    with_compute_type(args.dtype, [&](auto scalar) {
      parallel_for(args.count, kPosesPerThread, [&](int64_t begin, int64_t end) {
        map_range<decltype(map), decltype(scalar)>(args, begin, end);
      });
    });
  });
}

}  // namespace hk::HK_TARGET
