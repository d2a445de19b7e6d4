// One pose per thread, staged through shared memory. Bound by memory bandwidth.
#include "common/records.cuh"
#include "lie/math.h"

namespace hk::cuda {
namespace {

template <class Map, class T>
struct Tiles {
  using Input = RecordTile<T, Map::kInput>;
  using Grad = RecordTile<T, greater(Map::kGrad, 1)>;
  using Output = RecordTile<T, Map::kOutput>;
  static constexpr int kOutputAt = Input::kBytes;
  static constexpr int kGradAt = kOutputAt + Output::kBytes;
  static constexpr int kBytes = kGradAt + (Map::kGrad ? Grad::kBytes : 0);
};

template <class Map, class T>
__global__ void __launch_bounds__(kRecordThreads) map_poses(LieMap args) {
  using Shared = Tiles<Map, T>;
  const typename Shared::Input input(0, args.count);
  const typename Shared::Grad grad(Shared::kGradAt, args.count);
  const typename Shared::Output output(Shared::kOutputAt, args.count);
  input.fetch(static_cast<const T*>(args.input));
  if constexpr (Map::kGrad > 0) grad.fetch(static_cast<const T*>(args.grad));
  __syncthreads();
  if (input.has_record()) {
    Compute<T> in[Map::kInput], g[Map::kGrad + 1], out[Map::kOutput];
    input.read(in);
    if constexpr (Map::kGrad > 0) grad.read(g);
    Map::apply(in, g, out);
    output.write(out);
  }
  __syncthreads();
  output.flush(static_cast<T*>(args.output));
}

}  // namespace

void run(const Device& device, const LieMap& args) {
  with_map(args, [&](auto map) {
    with_storage_type(args.dtype, [&](auto stored) {
      using Map = decltype(map);
      using T = decltype(stored);
      const Grid grid{ceil_div(args.count, kRecordThreads), kRecordThreads, Tiles<Map, T>::kBytes};
      launch(device, map_poses<Map, T>, grid, args);
    });
  });
}

}  // namespace hk::cuda
