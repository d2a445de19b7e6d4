// Products of a matrix of bits with a matrix of numbers, by the method of the Four Russians: all
// 16 sums of each four rows are tabled, so that one load and add stands for four multiply-adds.
#pragma once

#include "core/simd/pack.h"

namespace hk::HK_TARGET {

// out[r, :] += the sum of those of source's 32 rows whose bit is set in words[r], over Packs packs
// of columns. The table fits in L1.
template <int Packs, class V>
void add_selected_rows(const uint32_t* words, int64_t word_stride, int64_t rows,
                       const Scalar<V>* source, Scalar<V>* out, int64_t stride) {
  V table[8][16][Packs];
  for (int group = 0; group < 8; ++group) {
    for (int p = 0; p < Packs; ++p) {
      V sums[16] = {};
      HK_UNROLL
      for (int bit = 0; bit < 4; ++bit) {
        const V row = load<V>(source + (4 * group + bit) * stride + p * kLanes<V>);
        HK_UNROLL
        for (int lower = 0; lower < 1 << bit; ++lower)
          sums[(1 << bit) + lower] = lower ? sums[lower] + row : row;
      }
      HK_UNROLL
      for (int bits = 0; bits < 16; ++bits) table[group][bits][p] = sums[bits];
    }
  }
  for (int64_t r = 0; r < rows; ++r, out += stride) {
    const uint32_t word = words[r * word_stride];
    V sums[2][Packs];
    HK_UNROLL
    for (int group = 0; group < 8; ++group) {
      const V* entry = table[group][word >> 4 * group & 15];
      HK_UNROLL
      for (int p = 0; p < Packs; ++p)
        sums[group % 2][p] = group < 2 ? entry[p] : sums[group % 2][p] + entry[p];
    }
    HK_UNROLL
    for (int p = 0; p < Packs; ++p)
      store(out + p * kLanes<V>, load<V>(out + p * kLanes<V>) + (sums[0][p] + sums[1][p]));
  }
}

// Bit j of word i changes places with bit i of word j.
HK_FN void transpose_bits(uint32_t (&words)[32]) {
  uint32_t low = 0xffff;
  HK_UNROLL
  for (int step = 16; step > 0; step /= 2, low ^= low << step) {
    HK_UNROLL
    for (int pair = 0; pair < 16; ++pair) {
      const int i = pair / step * 2 * step + pair % step;
      const uint32_t differing = (words[i] >> step ^ words[i + step]) & low;
      words[i + step] ^= differing;
      words[i] ^= differing << step;
    }
  }
}

}  // namespace hk::HK_TARGET
