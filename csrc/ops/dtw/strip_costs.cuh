// The costs of a strip's tiles, made by the warp that sweeps it (see pair.h). That is slower than
// tile_costs.cuh, but stores nothing, so all the strips of a very long pair can run at once. A lane
// takes its row on eight diagonals at a time. Bound by loads from shared memory.
#pragma once

#include "ops/dtw/tile_costs.cuh"

namespace hk::cuda {

template <class S>
class StripCosts {
  static constexpr int kDiagonals = 8;

 public:
  struct Shared {
    S x[kCostDepth][kWarp], y[kCostDepth][2 * kWarp];
  };

  __device__ __forceinline__ StripCosts(const Pair<S>& pair, int strip)
      : pair_(pair),
        row_(strip * kWarp + lane_index()),
        window_(pair.chunk.panel ? Span{} : pair.diagonals_of_row(row_)) {}

  // The whole warp must call this. Each lane writes its own cells, with TileCosts' roundings.
  __device__ __forceinline__ void write(int block, Shared& shared, S* tile) const {
    const DtwPairs& args = pair_.args;
    tile += lane_index();
    S all = 0;  // NaN if any cost is
    for (int first = 0; first < args.channels; first += kCostDepth) {
      const int depth = lesser(kCostDepth, args.channels - first);
      stage(block, first, depth, shared);
      HK_ROLLED
      for (int n = 0; n < kWarp; n += kDiagonals) {
        S sums[kDiagonals] = {};
        args.metric == Metric::manhattan ? add_channels<true>(shared, depth, n, sums)
                                         : add_channels<false>(shared, depth, n, sums);
        HK_UNROLL
        for (int q = 0; q < kDiagonals; ++q) {
          tile[(n + q) * kWarp] = first ? tile[(n + q) * kWarp] + sums[q] : sums[q];
          all += sums[q];
        }
      }
      sync_warp();
    }
    const bool are_sums = args.metric == Metric::squared || args.metric == Metric::manhattan;
    const bool inside = window_.has(block * kWarp) && window_.has(block * kWarp + kWarp - 1);
    if (!are_sums || !inside || row_ >= pair_.rows || all != all) finish(block, tile);
  }

 private:
  __device__ __forceinline__ void stage(int block, int first, int depth, Shared& shared) const {
    const int lane = lane_index(), column = block * kWarp - (row_ - lane) + lane;
    const auto frame = [&](bool of_y, int index) {
      return pair_.frame(of_y, clamp(index, 0, pair_.length(of_y) - 1)) + first;
    };
    const S *x = frame(false, row_), *early = frame(true, column - kWarp);
    const S* late = frame(true, column);
    HK_ROLLED
    for (int d = 0; d < depth; ++d) {
      const S values[] = {__ldg(x + d), __ldg(early + d), __ldg(late + d)};
      shared.x[d][lane] = values[0];
      shared.y[d][lane] = values[1];
      shared.y[d][kWarp + lane] = values[2];
    }
    sync_warp();
  }

  template <bool Manhattan>
  static __device__ __forceinline__ void add_channels(const Shared& shared, int depth, int n,
                                                      S (&sums)[kDiagonals]) {
    const int lane = lane_index();
    HK_ROLLED
    for (int d = 0; d < depth; ++d) {
      HK_UNROLL
      for (int q = 0; q < kDiagonals; ++q)
        sums[q] += channel_cost<Manhattan>(shared.x[d][lane] - shared.y[d][kWarp + n + q - lane]);
    }
  }

  // Takes roots or the given costs, forbids the cells outside the window, and notes faults.
  __device__ __forceinline__ void finish(int block, S* tile) const {
    const DtwPairs& args = pair_.args;
    int faults = 0;
    HK_ROLLED
    for (int n = 0; n < kWarp; ++n) {
      const int k = block * kWarp + n;
      S cost = window_.has(k) ? 0 : infinity<S>();
      if (window_.has(k) && row_ < pair_.rows) {
        cost = args.metric == Metric::given ? __ldg(pair_.matrix_cell(args.x.values, row_, k))
                                            : tile[n * kWarp];
        if (args.metric == Metric::euclidean) cost = square_root(cost);
      }
      faults |= fault_of(tile[n * kWarp] = cost);
    }
    if (faults) atomicOr(&pair_.faults(), faults);
  }

  const Pair<S>& pair_;
  const int row_;
  const Span window_;
};

}  // namespace hk::cuda
