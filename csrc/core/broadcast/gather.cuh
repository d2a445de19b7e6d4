// Copies one thread's record to shared memory as it is stored, wherever its fields lie. The copies
// are as wide as the input's address and strides allow, and none waits for another.
#pragma once

#include <numeric>

#include "core/broadcast/args.h"
#include "core/common/async_copy.cuh"
#include "core/common/vec.cuh"

namespace hk::cuda {

HK_FN constexpr int bytes_of(DType dtype) {
  return dtype == DType::float64 ? 8 : dtype == DType::float32 ? 4 : 2;
}

// The MapInput::piece_bytes of an input with records of `size` values.
inline int widest_piece(const RecordMap& map, const MapInput& input, int size) {
  int64_t values = input.lookup_stride;
  for (int axis = 0; axis < map.rank; ++axis) values |= input.strides[axis];
  values |= input.adjacent ? size : input.column_stride == 1 ? input.columns | input.row_stride : 1;
  const uintptr_t bits =
      reinterpret_cast<uintptr_t>(input.data) | values * bytes_of(input.dtype) | 16;
  return bits & -bits;
}

// One small call for all record sizes, as every kernel carries a copy.
static __device__ __noinline__ void gather_pieces(unsigned char* target, const unsigned char* row,
                                                  const MapInput& input, int size) {
  const int value_bytes = bytes_of(input.dtype), piece = input.piece_bytes;
  const int row_bytes = (input.adjacent ? size : input.columns) * value_bytes;
  const unsigned char* const end = target + size * value_bytes;
  const int64_t column_stride = input.column_stride, row_stride = input.row_stride * value_bytes;
  int within = 0;
  const auto next_piece = [&] {
    const unsigned char* source = row + within * column_stride;
    if ((within += piece) == row_bytes) within = 0, row += row_stride;
    return source;
  };
  if (piece == 2) {  // too narrow to be copied asynchronously
    constexpr int kInFlight = 4;
    HK_ROLLED
    for (; target < end; target += 2 * kInFlight) {
      uint16_t held[kInFlight];
      HK_UNROLL
      for (int k = 0; k < kInFlight; ++k)
        held[k] = target + 2 * k < end ? *reinterpret_cast<const uint16_t*>(next_piece()) : 0;
      HK_UNROLL
      for (int k = 0; k < kInFlight; ++k)
        if (target + 2 * k < end) reinterpret_cast<uint16_t*>(target)[k] = held[k];
    }
    return;
  }
  HK_ROLLED
  for (; target < end; target += piece) {
    const unsigned char* source = next_piece();
    if (piece == 4) copy_async_cached<4>(target, source);
    if (piece == 8) copy_async_cached<8>(target, source);
    if (piece == 16) copy_async_cached<16>(target, source);
  }
}

// Whether the record's K values lie side by side, and as well aligned as they can be. If so, it
// copies them.
template <int K, class T>
__device__ __forceinline__ bool copied_whole(T* target, const MapInput& input, int64_t offset) {
  constexpr int kStep = std::gcd(K, kChunkValues<T>), kPiece = kStep * sizeof(T);
  if (kPiece < 4 || !input.adjacent || input.piece_bytes != kPiece) return false;
  if constexpr (kPiece >= 4) {
    const T* source = static_cast<const T*>(input.data) + offset;
    HK_UNROLL
    for (int field = 0; field < K; field += kStep)
      copy_async_cached<kPiece>(target + field, source + field);
  }
  return true;
}

// is_transposed, in one load if the rows allow it. One small call for all formulas.
template <class S>
__device__ __noinline__ bool holds_transposed(const MapInput& input, int64_t offset) {
  bool found = false;
  with_stored_as<S>(input.dtype, input.data, [&](const auto* data) {
    if (input.piece_bytes < lesser(16, int{4 * sizeof(*data)}) || input.column_stride != 1)
      return void(found = is_transposed(input, data + offset));
    constexpr int kStep = lesser(4, int{16 / sizeof(*data)});
    HK_UNROLL
    for (int first = 0; first < 4; first += kStep) {
      const auto part = load_chunk<kStep>(data + offset + 3 * input.row_stride + first);
      HK_UNROLL
      for (int n = 0; n < lesser(kStep, 3 - first); ++n)
        found |= std::abs(static_cast<S>(part.values[n])) > kLastRowTolerance;
    }
  });
  return found;
}

}  // namespace hk::cuda
