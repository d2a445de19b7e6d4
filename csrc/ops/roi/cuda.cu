// Lanes run across channels, so every load is coalesced. The backward pass gathers at each pixel
// in the order of the edges, and needs no atomics. Both are bound by loads from cache.
#include "core/common/launch.cuh"
#include "core/common/vec.cuh"
#include "core/common/warp.cuh"
#include "ops/roi/math.h"

namespace hk::cuda {
namespace {

constexpr int kThreads = 256, kTileBins = 63;

template <class S>
__global__ void find_all_taps(UnionRoi args, TapTable<S> table) {
  const int64_t task = global_thread();
  if (task < 2 * args.edges.count) find_taps(args, table, task / 2, task % 2);
}

// A block owns a warp's width of channels at one edge. Its warps take turns at the bins, and pass
// them through shared memory to be written with the bins last.
template <class T, class V, class S>
__global__ void __launch_bounds__(kThreads) pool(UnionRoi args, TapTable<S> table) {
  constexpr int kChannels = kWarp * kLanes<V>;
  const int slabs = ceil_div(args.channels, kChannels), bins = args.bin_count();
  const int64_t edge = blockIdx.x / slabs, twin = table.twins[edge];
  if (twin == table.kDoneByTwin) return;
  const int64_t first = blockIdx.x % slabs * kChannels,
                image = image_of(args, args.edges[edge].own);
  const int channels = lesser<int64_t>(kChannels, args.channels - first);
  const int c = lane_index() * kLanes<V>, warp = threadIdx.x / kWarp;
  // A lane's channels go kWarp rows apart, and rows have odd length, so that no bank is shared.
  S* tile = reinterpret_cast<S*>(shared_memory);
  const int stride = lesser(bins, kTileBins) | 1;

  for (int first_bin = 0; first_bin < bins; first_bin += kTileBins) {
    const int count = lesser(kTileBins, bins - first_bin);
    for (int bin = warp; bin < count && c < channels; bin += kThreads / kWarp) {
      V sums[1] = {};
      pool_bin(args, table, image, edge, first_bin + bin, first + c, sums);
      HK_UNROLL
      for (int k = 0; k < kLanes<V>; ++k)
        tile[(k * kWarp + lane_index()) * stride + bin] = sums[0][k];
    }
    __syncthreads();
    for (int index = threadIdx.x; index < channels * count; index += kThreads) {
      const int channel = index / count, bin = index - channel * count;
      const S value = tile[(channel % kLanes<V> * kWarp + channel / kLanes<V>)*stride + bin];
      T* out = static_cast<T*>(args.pooled) + (first + channel) * bins + first_bin + bin;
      store(out + edge * args.channels * bins, value);
      if (twin != edge) store(out + twin * args.channels * bins, value);
    }
    __syncthreads();
  }
}

// A warp owns a warp's width of channels at one pixel. Its lanes look at 32 edges at a time, and
// then it visits those that reach the pixel.
template <class T, class V, class S>
__global__ void __launch_bounds__(kThreads) spread(UnionRoi args, TapTable<S> table) {
  const int slabs = ceil_div(args.channels, kWarp * kLanes<V>);
  const int64_t task = global_thread() / kWarp, place = task / slabs, row = place / args.size[0];
  const int64_t image = row / args.size[1], c = (task % slabs * kWarp + lane_index()) * kLanes<V>;
  if (image >= args.images) return;
  const int x = place % args.size[0], y = row % args.size[1];
  const bool active = c < args.channels;
  S* pixel = static_cast<S*>(args.pixels) + place * args.pixel_stride();
  for (int64_t at = c; active && at < args.pixel_stride(); at += args.channels)
    store(pixel + at, V{});

  const ImageEdges edges = ImageEdges::of(args, image);
  V sum{};
  for (int64_t first = edges.begin; first < edges.end; first += kWarp) {
    bool reaches = first + lane_index() < edges.end;
    if (reaches) {
      const int64_t edge = edges[first + lane_index()];
      reaches = table.twins[edge] != table.kDoneByTwin && !table.at(edge, 1, y).empty() &&
                !table.at(edge, 0, x).empty();
    }
    unsigned reaching = group_sum(static_cast<unsigned>(reaches) << lane_index());
    for (; active && reaching; reaching &= reaching - 1) {
      const int64_t edge = edges[first + __ffs(reaching) - 1];
      spread_to_pixel<1, V, T>(args, edge, table.twins[edge], table.at(edge, 1, y),
                               table.at(edge, 0, x), c, [&](int64_t at, V value) {
                                 if (args.position_sensitive) {
                                   store(pixel + at, load<V>(pixel + at) + value);
                                 } else {
                                   sum = sum + value;
                                 }
                               });
    }
  }
  if (active && !args.position_sensitive) store(pixel + c, sum);
}

}  // namespace

void run(const Device& device, const UnionRoi& args) {
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    using S = Compute<T>;
    const TapStorage<S> storage(device, args);
    launch(device, find_all_taps<S>, grid_covering(2 * args.edges.count, 64), args, storage.table);
    const auto launch_with = [&](auto lanes) {
      using V = decltype(lanes);
      const int64_t slabs = ceil_div(args.channels, kWarp * kLanes<V>);
      if (args.backward) {
        const int64_t pixels = args.images * args.size[0] * args.size[1];
        launch(device, spread<T, V, S>, grid_covering(pixels * slabs * kWarp, kThreads), args,
               storage.table);
      } else {
        const int bytes = kWarp * sizeof(V) * (lesser(args.bin_count(), kTileBins) | 1);
        launch(device, pool<T, V, S>, Grid{args.edges.count * slabs, kThreads, bytes}, args,
               storage.table);
      }
    };
    const bool aligned = args.channels % kChunkValues<S> == 0 && is_chunk_aligned(args.pixels) &&
                         is_chunk_aligned(args.pooled);
    aligned ? launch_with(Vec<S, kChunkValues<S>>{}) : launch_with(Vec<S, 1>{});
  });
}

}  // namespace hk::cuda
