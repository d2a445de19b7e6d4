// One pose per lane, and a contiguous range of poses per thread. Small inputs are bound by the
// arithmetic and the shuffles, large ones by memory and by faulting in the output.
#include "lie/math.h"
#include "simd/records.h"

namespace hk::HK_TARGET {
namespace {

constexpr int64_t kPosesPerThread = 2048;

template <class Map, class S>
__attribute__((flatten)) void map_batch(const S* input, const S* grad, S* output, int count) {
  using V = Pack<S>;
  for (int pose = 0; pose < count; pose += kLanes<V>) {
    V in[Map::kInput], g[Map::kGrad + 1], out[Map::kOutput];
    load_records<Map::kInput>(input + pose * Map::kInput, in);
    if constexpr (Map::kGrad > 0) load_records<Map::kGrad>(grad + pose * Map::kGrad, g);
    Map::apply(in, g, out);
    store_records<Map::kOutput>(output + pose * Map::kOutput, out);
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
