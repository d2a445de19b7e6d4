// A record map applies one formula to each position of a broadcast batch. A record is a few values
// (a pose, a twist, a feature row). cpu.h and cuda.cuh run a map; call.h describes one from
// tensors.
//
// A formula has `In` and `Out`, the Sizes of its records, and apply(in, out, options), where `in`
// and `out` hold the records' fields one after another.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/common/device.h"

namespace hk {

constexpr int kMaxRank = 8;
constexpr int kTileRecords = 128;

template <int... Values>
struct Sizes {
  static constexpr int kCount = sizeof...(Values), kTotal = (Values + ...);
  static constexpr int kLargest = std::max({Values...});
  template <int Size>
  static constexpr bool kHas = ((Values == Size) || ...);
  template <int More>
  using With = Sizes<Values..., More>;
  template <int... First>
  using After = Sizes<First..., Values...>;
  template <class More>
  using Joined = typename More::template After<Values...>;

  // Calls body(which record, its size, its first field), the last two as compile-time constants.
  template <class Body>
  static HK_FN void each(const Body& body) {
    visit<0, 0, Values...>(body);
  }

 private:
  template <int Index, int First, int Size, int... Rest, class Body>
  static HK_FN void visit(const Body& body) {
    body(Index, std::integral_constant<int, Size>{}, std::integral_constant<int, First>{});
    if constexpr (sizeof...(Rest) > 0) visit<Index + 1, First + Size, Rest...>(body);
  }
};

// What a formula is told beside its records. Each says which of these it reads.
struct MapOptions {
  double number;
  bool flag;
  bool real_first, result_real_first;  // quaternions are wxyz: the arguments, and the result
  float table[12];
};

// Strides count values, and may be 0.
struct MapInput {
  const void* data;
  DType dtype;
  int columns;  // field k is at row k / columns, column k % columns
  int64_t row_stride, column_stride;
  bool adjacent;      // the fields lie one after another
  int pitch;          // if not 0, they are adjacent, and record i is at i * pitch
  bool has_last_row;  // a 4x4 pose, which reads as NaN if is_transposed
  int64_t strides[kMaxRank];
  // If not null, record i is moved on by lookup[i / lookup_every] * lookup_stride.
  const int32_t* lookup;
  int64_t lookup_every, lookup_stride;
  int piece_bytes;  // CUDA: the widest aligned pieces that a record can be copied in
};

// Contiguous. A pitch above the record's size is a 4x4 pose, whose last row is (0, 0, 0, corner).
struct MapOutput {
  void* data;  // null if not wanted
  DType dtype;
  int pitch;
  float corner;
  bool summed;  // holds a sum per segment of a tile, not each record
};

// Records [first, first + count), in segments that never cross from one run into the next.
struct Tile {
  int64_t first;
  int count, segment;
  int64_t first_segment;
};

struct RecordMap {
  DType dtype;  // the compute type
  int64_t count;
  int64_t run;  // consecutive records that summed outputs add up
  int rank;
  int64_t sizes[kMaxRank];
  MapInput inputs[8];
  MapOutput outputs[3];
  MapOptions options;

  HK_FN int64_t segments_per_run() const { return ceil_div(run, kTileRecords); }
  HK_FN int64_t tiles() const {
    return run > kTileRecords ? count / run * segments_per_run()
                              : ceil_div(count / run, kTileRecords / run);
  }

  HK_FN Tile tile(int64_t index) const {
    const auto make = [](int64_t first, int64_t count, int64_t segment, int64_t first_segment) {
      return Tile{first, static_cast<int>(count), static_cast<int>(segment), first_segment};
    };
    if (run > kTileRecords) {
      const int64_t runs = quotient(index, segments_per_run());
      const int64_t within = (index - runs * segments_per_run()) * kTileRecords;
      const int64_t size = lesser<int64_t>(kTileRecords, run - within);
      return make(runs * run + within, size, size, index);
    }
    const int64_t runs = run == 1 ? kTileRecords : quotient(kTileRecords, run),
                  first = index * runs * run;
    return make(first, lesser(runs * run, count - first), run, index * runs);
  }

  // Where a record lies in each of N inputs, which share the divisions.
  template <int N>
  HK_FN void offsets(const MapInput* first, int64_t record, int64_t (&at)[N]) const {
    int32_t looked_up[N];
    HK_UNROLL
    for (int k = 0; k < N; ++k) {
      const MapInput& input = first[k];
      looked_up[k] = input.lookup ? input.lookup[quotient(record, input.lookup_every)] : 0;
      at[k] = 0;
    }
    HK_ROLLED
    for (int axis = rank - 1; axis > 0; --axis) {
      const int64_t outer = quotient(record, sizes[axis]);
      HK_UNROLL
      for (int k = 0; k < N; ++k) at[k] += (record - outer * sizes[axis]) * first[k].strides[axis];
      record = outer;
    }
    HK_UNROLL
    for (int k = 0; k < N; ++k)
      at[k] += record * first[k].strides[0] + looked_up[k] * first[k].lookup_stride;
  }

  HK_FN int64_t offset(const MapInput& input, int64_t record) const {
    int64_t at[1];
    offsets(&input, record, at);
    return at[0];
  }
};

// Calls `body` with the pointer, typed, for the storage types that are computed as S.
template <class S, class Pointer, class Body>
HK_FN void with_stored_as(DType dtype, Pointer* data, const Body& body) {
  const auto as = [&](auto* type) {
    using T = std::remove_pointer_t<decltype(type)>;
    body(static_cast<std::conditional_t<std::is_const_v<Pointer>, const T, T>*>(data));
  };
  if constexpr (std::is_same_v<S, float>) {
    if (dtype == DType::float16) return as(static_cast<Half*>(nullptr));
    if (dtype == DType::bfloat16) return as(static_cast<BFloat16*>(nullptr));
  }
  as(static_cast<S*>(nullptr));
}

// A 4x4 pose's last row starts with three zeros. A transposed pose has its translation there.
constexpr float kLastRowTolerance = 1e-4f;

template <class T>
HK_FN bool is_transposed(const MapInput& input, const T* pose) {
  bool found = false;
  HK_UNROLL
  for (int column = 0; column < 3; ++column) {
    const Compute<T> value = pose[3 * input.row_stride + column * input.column_stride];
    found |= std::abs(value) > kLastRowTolerance;
  }
  return found;
}

template <class S, class T>
HK_FN void read_record(const MapInput& input, const T* record, int size, S* fields) {
  HK_ROLLED
  for (int field = 0, column = 0; field < size; ++field) {
    fields[field] = record[column * input.column_stride];
    if (++column == input.columns) column = 0, record += input.row_stride;
  }
}

}  // namespace hk
