// Concatenation and sums run on graph/loops.h, and are bound by memory. Box pairs take one edge per
// lane, and are bound by their 18 logarithms.
#include "graph/loops.h"

#include "edge/box_math.h"
#include "edge/math.h"
#include "simd/records.h"

namespace hk::HK_TARGET {
namespace {

constexpr int kBatch = RecordBatches<float, 1>::kBatch;

template <class S>
__attribute__((flatten)) void box_batch(const S (&inputs)[kBoxInputs][kBatch], int count, S limit,
                                        const S* grad, S* output) {
  using V = Pack<S>;
  for (int edge = 0; edge < count; edge += kLanes<V>) {
    V in[kBoxInputs], features[BoxPairs::kFeatures], gradients[BoxPairs::kGradients];
    for (int field = 0; field < kBoxInputs; ++field) in[field] = load<V>(&inputs[field][edge]);
    const BoxPair<V> pair(in, limit);
    if (grad) {
      load_records<BoxPairs::kFeatures>(grad + edge * BoxPairs::kFeatures, features);
      pair.gradients(features, gradients);
      store_records<BoxPairs::kGradients>(output + edge * BoxPairs::kGradients, gradients);
    } else {
      pair.features(features);
      store_records<BoxPairs::kFeatures>(output + edge * BoxPairs::kFeatures, features);
    }
  }
}

template <class T>
void box_range(const BoxPairs& args, int64_t begin, int64_t end) {
  using S = Compute<T>;
  RecordBatches<S, BoxPairs::kFeatures> features(args.grad ? args.grad : args.output, args.dtype,
                                                 end);
  RecordBatches<S, BoxPairs::kGradients> gradients(args.output, compute_dtype(args.dtype), end);
  S inputs[kBoxInputs][kBatch] = {};
  for (int64_t first = begin; first < end; first += kBatch) {
    const int count = lesser<int64_t>(kBatch, end - first);
    walk_edges(args.edges, first, first + count, [&](const Edge& edge) {
      gather_pair<T>(args, edge,
                     [&](int field, S value) { inputs[field][edge.id - first] = value; });
    });
    if (args.grad) {
      box_batch<S>(inputs, count, args.limit, features.read(first), gradients.start_writing(first));
      gradients.finish_writing(first);
    } else {
      box_batch<S>(inputs, count, args.limit, nullptr, features.start_writing(first));
      features.finish_writing(first);
    }
  }
}

}  // namespace

void run(const Device&, const BoxPairs& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    parallel_for(args.edges.count, 512, [&](int64_t begin, int64_t end) {
      box_range<decltype(stored)>(args, begin, end);
    });
  });
}

}  // namespace hk::HK_TARGET
