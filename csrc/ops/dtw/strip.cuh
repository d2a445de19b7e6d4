// One warp's way along a strip (see pair.h), a tile at a time. A lane hands its link to its
// neighbour by shuffle; the lane at the edge takes it from the seam, through shared memory.
#pragma once

#include "core/common/warp.cuh"
#include "ops/dtw/cells.h"

namespace hk::cuda {

template <class S, class Cells, bool Upwards>
class Strip {
  using Handed = Link<S, Cells::kParts>;
  static constexpr int kEntry = Upwards ? kWarp - 1 : 0, kExit = kWarp - 1 - kEntry;

 public:
  using Output = typename Cells::Output;
  static constexpr int kDirection = Upwards ? -1 : 1;
  struct alignas(16) Shared {
    Handed entering[kWarp], leaving[kWarp];
  };

  __device__ __forceinline__ Strip(const Pair<S>& pair, int strip, Shared& shared)
      : cells(pair, strip * kWarp + lane_index()),
        seam_(pair.template seam_above<Handed>(Upwards ? 0 : strip)),
        target_(Upwards ? seam_ : pair.template seam_above<Handed>(strip + 1)),
        written_(pair.seam_of(strip - kDirection)),
        outside_(Cells::outside(pair, strip)),
        shared_(shared) {}

  // Reads what the neighbouring strip left for a block. Each step takes the link from the diagonal
  // before. Across blocks the entry lane carries it, as this strip overwrites the seam.
  __device__ __forceinline__ void enter(int block, bool is_first) {
    const int first = block * kWarp;
    if (is_first && lane_index() == kEntry) carried_ = seam_at(first + kEntry - kDirection);
    const Handed read = seam_at(first + (lane_index() - kDirection + kWarp) % kWarp);
    entering = lane_index() == kEntry ? carried_ : read;
    carried_ = read;
    shared_.entering[lane_index()] = entering;
    sync_warp();
  }

  // `inputs` are the tiles in shared memory, and `outputs` are `stride` values apart.
  __device__ __forceinline__ void sweep(int steps, const S* inputs, Output* outputs,
                                        int64_t stride) {
    constexpr int kUnrolled = 8;
    inputs += lane_index(), outputs += lane_index();
    const int whole = steps / kUnrolled * kUnrolled;
    if constexpr (Upwards) {
      HK_ROLLED
      for (int n = steps - 1; n >= whole; --n) take_steps<1>(n, inputs, outputs, stride);
      HK_ROLLED
      for (int n = whole - kUnrolled; n >= 0; n -= kUnrolled)
        take_steps<kUnrolled>(n, inputs, outputs, stride);
    } else {
      HK_ROLLED
      for (int n = 0; n < whole; n += kUnrolled) take_steps<kUnrolled>(n, inputs, outputs, stride);
      HK_ROLLED
      for (int n = whole; n < steps; ++n) take_steps<1>(n, inputs, outputs, stride);
    }
    sync_warp();
  }

  // Leaves a block's links for the next strip: zeros, if it was not swept.
  __device__ __forceinline__ void leave(int block, bool swept = true) const {
    target_[block * kWarp + lane_index()] = swept ? shared_.leaving[lane_index()] : Handed{};
    sync_warp();
  }

  Cells cells;
  Handed entering;  // at the step of this lane's number

 private:
  __device__ __forceinline__ Handed seam_at(int k) const {
    return written_.has(k) ? seam_[k] : outside_;
  }

  // The loads come first, so that the chain from step to step waits for none.
  template <int Count>
  __device__ __forceinline__ void take_steps(int first, const S* inputs, Output* outputs,
                                             int64_t stride) {
    S read[Count][Cells::kInputs];
    Handed from_seam[Count];
    HK_UNROLL
    for (int n = 0; n < Count; ++n) {
      from_seam[n] = shared_.entering[first + n];
      HK_UNROLL
      for (int table = 0; table < Cells::kInputs; ++table)
        read[n][table] = (inputs + first * kWarp)[table * kTileCells<S> + n * kWarp];
    }
    HK_UNROLL
    for (int turn = 0; turn < Count; ++turn) {
      const int n = Upwards ? Count - 1 - turn : turn;
      Handed incoming;
      HK_UNROLL
      for (int part = 0; part < Cells::kParts; ++part) {
        const S own = cells.link.parts[part];
        const S handed = Upwards ? from_next_lane(own) : from_previous_lane(own);
        incoming.parts[part] = lane_index() == kEntry ? from_seam[n].parts[part] : handed;
      }
      S results[Cells::kOutputs + 1];
      cells.step(Count == 1 ? first : n, incoming, read[n], results);
      HK_UNROLL
      for (int table = 0; table < Cells::kOutputs; ++table)
        (outputs + table * stride + first * kWarp)[n * kWarp] = results[table];
      if (lane_index() == kExit) shared_.leaving[first + n] = cells.link;
    }
  }

  Handed *const seam_, *const target_;
  const Span written_;
  const Handed outside_;
  Shared& shared_;
  Handed carried_;
};

}  // namespace hk::cuda
