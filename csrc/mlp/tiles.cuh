// Operands of float32 products on float16 tensor cores. Values are scaled by a power of two into
// float16's range and split into high + low; leaving out low * low keeps float32's accuracy.
//
// Depths and columns are dealt out so that lane 4 g + t always holds channels 4 t to 4 t + 3 of
// each 16, which it can move in one access.
#pragma once

#include "common/launch.cuh"
#include "common/vec.cuh"
#include "common/warp.cuh"

namespace hk::cuda {

constexpr int kTileRows = 16, kStepDepth = 16;
constexpr int kGroupTiles = 4, kGroupColumns = 8 * kGroupTiles;

using Quad = Vec<float, 4>;

struct Scale {
  float value, inverse;

  // Brings magnitudes up to `largest` below 2^15.
  static __device__ __forceinline__ Scale fitting(float largest) {
    const int exponent = clamp(same_bits<int>(largest) >> 23, 27, 254) - 14;
    return {same_bits<float>(exponent << 23), same_bits<float>((254 - exponent) << 23)};
  }
};

__device__ __forceinline__ float largest_of(float so_far, Quad values) {
  HK_UNROLL
  for (int k = 0; k < 4; ++k) so_far = fmaxf(so_far, fabsf(values[k]));
  return so_far;
}

__device__ __forceinline__ void split_pair(float a, float b, uint32_t& high, uint32_t& low) {
  const auto word = [](Half x, Half y) { return x.x | static_cast<uint32_t>(y.x) << 16; };
  const Half first = a, second = b;
  high = word(first, second);
  low = word(a - static_cast<float>(first), b - static_cast<float>(second));
}

// Bits 0 and 16, as two float16 values of 0 or 1.
__device__ __forceinline__ uint32_t bits_as_halves(uint32_t bits) {
  return (bits & 0x10001) * 0x3c00;
}

// The right operand, ready for the lanes to load: [groups, steps, kGroupTiles, lanes] of two high
// and two low words. Each column has its own scale.
struct SplitMatrix {
  uint4* fragments;
  float* scales;
  int steps, groups;

  // Called by a whole warp. `value(depth)` gives zero past the matrix's edge.
  template <class Value>
  __device__ __forceinline__ void fill_column(int column, const Value& value) const {
    const auto quad = [&](int q) { return Quad::each([&](int k) { return value(4 * q + k); }); };
    float largest = 0;
    for (int q = lane_index(); q < 4 * steps; q += kWarp) largest = largest_of(largest, quad(q));
    const Scale scale = Scale::fitting(group_max(largest));
    if (lane_index() == 0) scales[column] = scale.value;
    const int tile = column / 16 % 2 * 2 + column / 2 % 2, g = column / 4 % 4 * 2 + column % 2;
    for (int q = lane_index(); q < 4 * steps; q += kWarp) {
      const Quad values = quad(q) * scale.inverse;
      uint4& words = at(column / kGroupColumns, q / 4)[tile * kWarp + 4 * g + q % 4];
      split_pair(values[0], values[1], words.x, words.z);
      split_pair(values[2], values[3], words.y, words.w);
    }
  }

  __device__ __forceinline__ uint4* at(int64_t group, int step) const {
    return fragments + (group * steps + step) * kGroupTiles * kWarp;
  }
};

// 16 rows by kGroupColumns columns. The tensor cores truncate, so the small terms are kept apart.
template <bool LowLeft, bool LowRight>
struct TileSums {
  float large[kGroupTiles][4] = {}, small[kGroupTiles][4] = {};

  __device__ __forceinline__ void add(const uint32_t (&high)[4], const uint32_t (&low)[4],
                                      const uint4* fragments) {
    uint4 b[kGroupTiles];
    HK_UNROLL
    for (int tile = 0; tile < kGroupTiles; ++tile) b[tile] = fragments[tile * kWarp + lane_index()];
    HK_UNROLL
    for (int turn = 0; turn < 3 * kGroupTiles; ++turn) {
      const int tile = turn % kGroupTiles, product = turn / kGroupTiles;
      if (product == 0 && LowLeft) multiply_tiles(small[tile], low, {b[tile].x, b[tile].y});
      if (product == 1) multiply_tiles(large[tile], high, {b[tile].x, b[tile].y});
      if (product == 2 && LowRight) multiply_tiles(small[tile], high, {b[tile].z, b[tile].w});
    }
  }

  // This lane's row g + 8 row, at columns 16 half + 4 t on.
  __device__ __forceinline__ Quad quad(int row, int half) const {
    return Quad::each([&](int k) {
      const int tile = 2 * half + k / 2, place = 2 * row + k % 2;
      return large[tile][place] + small[tile][place];
    });
  }
};

}  // namespace hk::cuda
