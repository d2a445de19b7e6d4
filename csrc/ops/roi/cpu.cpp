// Lanes run across channels. Forward, threads take edges; backward, rows of pixels, each of which
// adds up its edges in order. Both are bound by loads from cache.
#include "core/simd/pack.h"

#include "ops/roi/math.h"

namespace hk::HK_TARGET {
namespace {

template <int Count, class Lanes>
struct Block {
  static constexpr int N = Count;
  using V = Lanes;
};

// Calls body(c, Block) until the channels are covered, with the largest blocks that fit.
template <class S, class Body>
HK_FN void for_blocks(const UnionRoi& args, const Body& body) {
  constexpr int kPack = kLanes<Pack<S>>;
  const int64_t channels = args.channels, packed = args.channels_last ? channels : 0;
  int64_t c = 0;
  for (; c + 4 * kPack <= packed; c += 4 * kPack) body(c, Block<4, Pack<S>>{});
  for (; c + kPack <= packed; c += kPack) body(c, Block<1, Pack<S>>{});
  for (; c + 4 <= channels; c += 4) body(c, Block<4, S>{});
  for (; c < channels; ++c) body(c, Block<1, S>{});
}

template <class T, class S>
void pool_edge(const UnionRoi& args, const TapTable<S>& table, int64_t edge) {
  const int64_t image = image_of(args, args.edges[edge].own), bins = args.bin_count();
  T* out = static_cast<T*>(args.pooled) + edge * args.channels * bins;
  for_blocks<S>(args, [&](int64_t c, auto block) {
    using V = typename decltype(block)::V;
    for (int bin = 0; bin < bins; ++bin) {
      V sums[block.N] = {};
      pool_bin(args, table, image, edge, bin, c, sums);
      T values[block.N * kLanes<V>];
      HK_UNROLL
      for (int n = 0; n < block.N; ++n) store(values + n * kLanes<V>, sums[n]);
      HK_UNROLL
      for (int k = 0; k < block.N * kLanes<V>; ++k) out[(c + k) * bins + bin] = values[k];
    }
  });
  if (const int64_t twin = table.twins[edge]; twin != edge)
    memcpy(static_cast<void*>(out + (twin - edge) * args.channels * bins), out,
           args.channels * bins * sizeof(T));
}

// Rows y to y + rows of one image: few enough to stay in cache, and to share each edge's gradient.
template <class T, class S>
void spread_to_rows(const UnionRoi& args, const TapTable<S>& table, int64_t image, int y,
                    int rows) {
  const int64_t stride = args.pixel_stride(), width = args.size[0];
  S* pixels = static_cast<S*>(args.pixels) + image * args.image_stride() + y * width * stride;
  for (int64_t plane = 0; plane < args.image_stride(); plane += args.area() * stride)
    memset(pixels + plane, 0, rows * width * stride * sizeof(S));
  const ImageEdges edges = ImageEdges::of(args, image);
  for (int64_t position = edges.begin; position < edges.end; ++position) {
    const int64_t edge = edges[position], twin = table.twins[edge];
    for (int row = 0; row < rows && twin != table.kDoneByTwin; ++row) {
      const TapList<S> row_taps = table.at(edge, 1, y + row);
      for (int x = 0; x < width && !row_taps.empty(); ++x) {
        const TapList<S> column_taps = table.at(edge, 0, x);
        if (column_taps.empty()) continue;
        S* pixel = pixels + (row * width + x) * stride;
        for_blocks<S>(args, [&](int64_t c, auto block) {
          using V = typename decltype(block)::V;
          spread_to_pixel<block.N, V, T>(
              args, edge, twin, row_taps, column_taps, c,
              [&](int64_t at, V value) { store(pixel + at, load<V>(pixel + at) + value); });
        });
      }
    }
  }
}

}  // namespace

void run(const Device& device, const UnionRoi& shared_args) {
  with_storage_type(shared_args.dtype, [&](auto stored) {
    using T = decltype(stored);
    const TapStorage<Compute<T>> storage(device, shared_args);
    // Takes every `count`-th task, as the work is uneven.
    const auto in_turns = [&](int64_t tasks, const auto& body) {
      const int64_t count = lesser<int64_t>(thread_count(), tasks);
      parallel_for(count, 1, [&](int64_t turn, int64_t last) {
        const UnionRoi args = shared_args;  // a local copy cannot alias the stores
        const auto table = storage.table;
        for (; turn < last; ++turn)
          for (int64_t task = turn; task < tasks; task += count) body(args, table, task);
      });
    };
    in_turns(shared_args.edges.count, [](const UnionRoi& args, const auto& table, int64_t edge) {
      for (int axis = 0; axis < 2; ++axis) find_taps(args, table, edge, axis);
      if (!args.backward && table.twins[edge] != table.kDoneByTwin) pool_edge<T>(args, table, edge);
    });
    if (!shared_args.backward) return;
    constexpr int kRows = 8;
    const int64_t bands = ceil_div(shared_args.size[1], kRows);
    in_turns(shared_args.images * bands,
             [&](const UnionRoi& args, const auto& table, int64_t task) {
               const int y = task % bands * kRows;
               spread_to_rows<T>(args, table, task / bands, y, lesser(kRows, args.size[1] - y));
             });
  });
}

}  // namespace hk::HK_TARGET
