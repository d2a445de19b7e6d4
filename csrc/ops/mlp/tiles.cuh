// float32 products on float16 tensor cores. Values are scaled by a power of two into float16's
// range and split into high + low; leaving out low * low keeps float32's accuracy.
//
// A warp makes 32 rows by 32 columns of a product. Rows and depths are dealt out so that lane
// 4 g + t holds rows 4 g to 4 g + 3, and depths 4 t to 4 t + 3 of each step of 16: it can move
// either in one access.
#pragma once

#include "core/common/launch.cuh"
#include "core/common/vec.cuh"
#include "core/common/warp.cuh"

namespace hk::cuda {

constexpr int kGroup = 32;  // rows or columns of a warp's product, and the depths of two steps
constexpr int kColumnTiles = kGroup / 8;
// A step of the left operand is [2 tiles of 16 rows, high and low, lanes] of four words.
constexpr int kStepFragments = 4 * kWarp;

template <class T>
constexpr bool kIsSingle = std::is_same_v<T, float>;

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

// Two words of high halves, then two of low ones: a lane's share of a step of the right operand.
__device__ __forceinline__ uint4 split_quad(Quad values) {
  uint4 words;
  split_pair(values[0], values[1], words.x, words.z);
  split_pair(values[2], values[3], words.y, words.w);
  return words;
}

// Bits `first` and `first` + 16, as two float16 values of 0 or 1. Precondition: first <= 10.
__device__ __forceinline__ uint32_t bits_as_halves(uint32_t bits, int first) {
  return (bits & 0x10001 << first) * (0x3c00 >> first);
}

// A left operand, ready for the lanes to load. Each row has its own scale.
struct SplitMatrix {
  uint4* fragments;
  float* scales;
  int row_groups, depth_groups;

  // Called by a whole warp. `value(depth)` gives zero past the matrix's edge.
  template <class Value>
  __device__ __forceinline__ void fill_row(int row, const Value& value) const {
    const auto quad = [&](int q) { return Quad::each([&](int k) { return value(4 * q + k); }); };
    const int quads = depth_groups * kGroup / 4;
    float largest = 0;
    for (int q = lane_index(); q < quads; q += kWarp) largest = largest_of(largest, quad(q));
    const Scale scale = Scale::fitting(group_max(largest));
    if (lane_index() == 0) scales[row] = scale.value;
    const int g = row % kGroup / 4, tile = row / 2 % 2;
    for (int q = lane_index(); q < quads; q += kWarp) {
      const uint4 words = split_quad(quad(q) * scale.inverse);
      uint4* step = at(row / kGroup, 0) + q / 4 * kStepFragments;
      uint32_t* high =
          reinterpret_cast<uint32_t*>(step + 2 * tile * kWarp + 4 * g + q % 4) + row % 2;
      uint32_t* low = high + 4 * kWarp;
      high[0] = words.x, high[2] = words.y, low[0] = words.z, low[2] = words.w;
    }
  }

  __device__ __forceinline__ uint4* at(int row_group, int depth_group) const {
    return fragments + (row_group * depth_groups + depth_group) * 2 * kStepFragments;
  }
};

// A warp's product. Tensor cores truncate when they add, which biases a long sum. So they sum at
// most two steps, from zero and with the small terms first, and the rest is added outside them.
template <bool LowLeft, bool LowRight>
class TileSums {
 public:
  // `left` points to this lane's first fragment. right(tile, step) gives its share of a column
  // tile, as split_quad does. factor(tile, j) scales the sums of quad(tile, j).
  template <int Steps, class Right, class Factor>
  __device__ __forceinline__ void add(const uint4* left, const Right& right, const Factor& factor) {
    uint4 high[Steps][2], low[Steps][2];
    HK_UNROLL
    for (int k = 0; k < 2 * Steps; ++k) {
      high[k / 2][k % 2] = left[2 * k * kWarp];
      if (LowLeft) low[k / 2][k % 2] = left[(2 * k + 1) * kWarp];
    }
    HK_UNROLL
    for (int tile = 0; tile < kColumnTiles; ++tile) {
      uint4 b[Steps];
      float sums[2][4] = {};
      const auto multiply = [&](const uint4(&a)[2], uint32_t first, uint32_t second) {
        HK_UNROLL
        for (int m = 0; m < 2; ++m)
          multiply_tiles(sums[m], {a[m].x, a[m].y, a[m].z, a[m].w}, {first, second});
      };
      HK_UNROLL
      for (int step = 0; step < Steps; ++step) {
        b[step] = right(tile, step);
        if (LowLeft) multiply(low[step], b[step].x, b[step].y);
        if (LowRight) multiply(high[step], b[step].z, b[step].w);
      }
      HK_UNROLL
      for (int step = 0; step < Steps; ++step) multiply(high[step], b[step].x, b[step].y);
      HK_UNROLL
      for (int k = 0; k < 8; ++k)
        totals_[tile][k % 2].values[k / 2] += sums[k / 4][k % 4] * factor(tile, k % 2);
    }
  }

  // This lane's four rows, at column 2 t + j of a column tile.
  __device__ __forceinline__ Quad quad(int tile, int j) const { return totals_[tile][j]; }

 private:
  Quad totals_[kColumnTiles][2] = {};
};

}  // namespace hk::cuda
