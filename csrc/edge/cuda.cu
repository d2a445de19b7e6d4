// Concatenation and sums run on graph/loops.cuh. Box pairs take one edge per thread, with the
// 36 features staged through shared memory. All are bound by memory bandwidth.
#include "graph/loops.cuh"

#include "common/records.cuh"
#include "edge/box_math.h"
#include "edge/math.h"

namespace hk::cuda {
namespace {

template <class T, bool Backward>
__global__ void __launch_bounds__(kRecordThreads) box_pairs(BoxPairs args) {
  using S = Compute<T>;
  const RecordTile<T, BoxPairs::kFeatures> tile(0, args.edges.count);
  if constexpr (Backward) {
    tile.fetch(static_cast<const T*>(args.grad));
    __syncthreads();
  }
  if (tile.has_record()) {
    const Edge edge = args.edges[global_thread()];
    S in[kBoxInputs], features[BoxPairs::kFeatures];
    gather_pair<T>(args, edge, [&](int field, S value) { in[field] = value; });
    const BoxPair<S> pair(in, args.limit);
    if constexpr (Backward) {
      Chunk<S, BoxPairs::kGradients> gradients;
      tile.read(features);
      pair.gradients(features, gradients.values);
      static_cast<decltype(gradients)*>(args.output)[edge.id] = gradients;
    } else {
      pair.features(features);
      tile.write(features);
    }
  }
  if constexpr (!Backward) {
    __syncthreads();
    tile.flush(static_cast<T*>(args.output));
  }
}

}  // namespace

void run(const Device& device, const BoxPairs& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    const Grid grid{ceil_div(args.edges.count, kRecordThreads), kRecordThreads,
                    RecordTile<T, BoxPairs::kFeatures>::kBytes};
    launch(device, args.grad ? box_pairs<T, true> : box_pairs<T, false>, grid, args);
  });
}

}  // namespace hk::cuda
