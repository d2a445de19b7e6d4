// Runs a record map with one record per thread and a tile per block. Records are staged through
// shared memory, so that global accesses are coalesced, and 16 bytes wide where tensors allow.
// Bound by memory bandwidth.
#pragma once

#include <numeric>

#include "common/launch.cuh"
#include "common/vec.cuh"
#include "map/args.h"

namespace hk::cuda {

// The general paths, for half precision, partial tiles, sums and any strides, are small calls that
// do not depend on the record's size, as every kernel carries a copy.
template <class S>
struct SharedRows {
  S* values;
  unsigned size, spacing;
};

// value / size, exact for the values of a tile, without a division.
__device__ __forceinline__ unsigned record_of(unsigned value, unsigned reciprocal) {
  return value * reciprocal >> 19;
}
__device__ __forceinline__ unsigned reciprocal_of(unsigned size) { return (1 << 19) / size + 1; }

template <class S>
__device__ __noinline__ void fetch_values(SharedRows<S> rows, const RecordMap& map,
                                          const MapInput& input, int64_t first, unsigned count) {
  if (!input.pitch) {  // each thread follows its own record
    if (threadIdx.x >= count) return;
    const int64_t offset = map.offset(input, first + threadIdx.x);
    return with_stored_as<S>(input.dtype, input.data, [&](const auto* data) {
      read_record(input, data + offset, rows.size, rows.values + threadIdx.x * rows.spacing);
    });
  }
  const unsigned pitch = input.pitch, reciprocal = reciprocal_of(pitch),
                 values = (count - 1) * pitch + rows.size;
  with_stored_as<S>(input.dtype, input.data, [&](const auto* data) {
    constexpr int kInFlight = 4;
    data += first * pitch;
    HK_ROLLED
    for (unsigned start = threadIdx.x; start < values; start += kInFlight * kTileRecords) {
      S held[kInFlight];
      HK_UNROLL
      for (int turn = 0; turn < kInFlight; ++turn)
        held[turn] = data[lesser(start + turn * kTileRecords, values - 1)];
      HK_UNROLL
      for (int turn = 0; turn < kInFlight; ++turn) {
        const unsigned value = start + turn * kTileRecords, record = record_of(value, reciprocal),
                       field = value - record * pitch;
        if (value < values && field < rows.size)
          rows.values[record * rows.spacing + field] = held[turn];
      }
    }
  });
}

template <class S>
__device__ __noinline__ void flush_values(SharedRows<S> rows, const MapOutput& output, Tile tile) {
  const unsigned terms = output.summed ? tile.segment : 1, pitch = output.pitch,
                 reciprocal = reciprocal_of(pitch);
  const int64_t first = (output.summed ? tile.first_segment : tile.first) * pitch;
  HK_ROLLED
  for (unsigned value = threadIdx.x; value < tile.count / terms * pitch; value += kTileRecords) {
    const unsigned record = record_of(value, reciprocal), field = value - record * pitch;
    S total = field == 15 ? output.corner : 0;
    if (field < rows.size) {
      const S* column = rows.values + record * terms * rows.spacing + field;
      total = column[0];
      for (unsigned term = 1; term < terms; ++term) total += column[term * rows.spacing];
    }
    store_as(output.dtype, output.data, first + value, total);
  }
}

// A tile's records of K values in shared memory. `Pitch` is their spacing in global memory.
template <class S, int K>
class Staged {
  static constexpr int kWide = kChunkValues<S>, kRowStep = std::gcd(K, kWide),
                       kPadded = K == 12 ? 16 : K;
  using Wide = Chunk<S, kWide>;
  using RowVec = Vec<S, kRowStep>;

 public:
  // Rows of an even number of chunks would put a warp's accesses in the same banks. Doubles have
  // no room for the padding.
  static constexpr int kRow = kIsFloat<S> && K % (2 * kWide) == 0 ? K + kWide : K;

  __device__ explicit Staged(int first_value)
      : rows_(reinterpret_cast<S*>(shared_memory) + first_value) {}

  __device__ void fetch(const RecordMap& map, const MapInput& input, const Tile& tile) const {
    const S* source = static_cast<const S*>(input.data) + tile.first * input.pitch;
    if (!input.pitch || !moves_chunks(map, input.dtype, source, tile)) {
      return fetch_values<S>({rows_, K, kRow}, map, input, tile.first, tile.count);
    }
    K == 12 && input.pitch != K ? fetch_chunks<kPadded>(source) : fetch_chunks<K>(source);
  }

  __device__ void flush(const RecordMap& map, const MapOutput& output, const Tile& tile) const {
    if (!output.data) return;
    S* target = static_cast<S*>(output.data) + tile.first * output.pitch;
    if (output.summed || !moves_chunks(map, output.dtype, target, tile)) {
      return flush_values<S>({rows_, K, kRow}, output, tile);
    }
    K == 12 && output.pitch != K ? flush_chunks<kPadded>(target, output.corner)
                                 : flush_chunks<K>(target, 0);
  }

  __device__ void read(S* fields) const {
    HK_UNROLL
    for (int start = 0; start < K; start += kRowStep) {
      const auto part = load<RowVec>(rows_ + threadIdx.x * kRow + start);
      HK_UNROLL
      for (int lane = 0; lane < kRowStep; ++lane) fields[start + lane] = part[lane];
    }
  }

  __device__ void write(const S* fields) const {
    HK_UNROLL
    for (int start = 0; start < K; start += kRowStep) {
      store(rows_ + threadIdx.x * kRow + start,
            RowVec::each([&](int lane) { return fields[start + lane]; }));
    }
  }

 private:
  __device__ static bool moves_chunks(const RecordMap& map, DType dtype, const S* global,
                                      const Tile& tile) {
    return dtype == map.dtype && tile.count == kTileRecords && is_chunk_aligned(global);
  }

  // Calls body(turn, value's place in global memory, in shared memory, its field) for this thread's
  // share of the tile, Step values at a time.
  template <int Pitch, int Step, class Body>
  __device__ void for_own(const Body& body) const {
    HK_UNROLL
    for (int turn = 0; turn * Step < Pitch; ++turn) {
      const unsigned value = (turn * kTileRecords + threadIdx.x) * Step;
      if ((turn + 1) * Step > Pitch && value >= kTileRecords * Pitch) break;
      body(turn, value, rows_ + value + static_cast<int>(value / Pitch) * (kRow - Pitch),
           value % Pitch);
    }
  }

  // All loads go out before the first is awaited.
  template <int Pitch>
  __device__ void fetch_chunks(const S* __restrict__ source) const {
    Wide held[ceil_div(Pitch, kWide)];
    for_own<Pitch, kWide>([&](int turn, unsigned value, S*, unsigned field) {
      if (field < K) held[turn] = *reinterpret_cast<const Wide*>(source + value);
    });
    for_own<Pitch, kWide>([&](int turn, unsigned, S* slot, unsigned field) {
      if (field < K) *reinterpret_cast<Wide*>(slot) = held[turn];
    });
  }

  template <int Pitch>
  __device__ void flush_chunks(S* __restrict__ target, S corner) const {
    for_own<Pitch, kWide>([&](int, unsigned value, const S* slot, unsigned field) {
      Vec<S, kWide> chunk{};
      if (field + kWide == Pitch) chunk.values[kWide - 1] = corner;
      store(target + value, field < K ? load<Vec<S, kWide>>(slot) : chunk);
    });
  }

  S* rows_;
};

// Calls body(which record, its Staged, its first field), and returns the values of shared memory
// used.
template <class S, class Records, class Body>
HK_FN int each_staged(const Body& body) {
  int used = 0;
  Records::each([&](int index, auto size, auto field) {
    body(index, size, used, field);
    used += Staged<S, size>::kRow * kTileRecords;
  });
  return used;
}

template <class Formula, class S>
__global__ void __launch_bounds__(kTileRecords) map_records(const __grid_constant__ RecordMap map) {
  using In = typename Formula::In;
  using Out = typename Formula::Out;
  const Tile tile = map.tile(blockIdx.x);
  each_staged<S, In>(
      [&](int k, auto size, int at, int) { Staged<S, size>(at).fetch(map, map.inputs[k], tile); });
  __syncthreads();
  S in[In::kTotal], out[Out::kTotal];
  each_staged<S, In>(
      [&](int, auto size, int at, auto field) { Staged<S, size>(at).read(in + field); });
  __syncthreads();  // the outputs reuse the inputs' memory
  if (static_cast<int>(threadIdx.x) < tile.count) {
    Formula::apply(in, out, map.options);
    each_staged<S, Out>(
        [&](int, auto size, int at, auto field) { Staged<S, size>(at).write(out + field); });
  }
  __syncthreads();
  each_staged<S, Out>(
      [&](int k, auto size, int at, int) { Staged<S, size>(at).flush(map, map.outputs[k], tile); });
}

template <class Formula>
void run_map(const Device& device, const RecordMap& map) {
  with_compute_type(map.dtype, [&](auto scalar) {
    using S = decltype(scalar);
    const auto nothing = [](int, int, int, int) {};
    const int values = greater(each_staged<S, typename Formula::In>(nothing),
                               each_staged<S, typename Formula::Out>(nothing));
    launch(device, map_records<Formula, S>,
           {map.tiles(), kTileRecords, values * static_cast<int>(sizeof(S))}, map);
  });
}

}  // namespace hk::cuda
