// Runs a record map with one record per thread and a tile per block. Records are staged through
// shared memory, so that global accesses are coalesced, and 16 bytes wide where tensors allow. All
// of a tile's inputs are on their way at once. Bound by memory bandwidth.
#pragma once

#include <numeric>

#include "core/broadcast/gather.cuh"
#include "core/common/launch.cuh"

namespace hk::cuda {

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

// For sums, and tiles that are not whole chunks. One small call for all record sizes, as every
// kernel carries a copy.
template <class S>
__device__ __noinline__ void flush_values(SharedRows<S> rows, MapOutput output, Tile tile) {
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

// Whether a tile of contiguous records is made of whole, aligned chunks.
__device__ __forceinline__ bool is_in_chunks(const void* data, DType dtype, unsigned pitch,
                                             const Tile& tile) {
  const unsigned bytes = pitch * bytes_of(dtype), address = reinterpret_cast<uintptr_t>(data);
  return pitch && ((address + unsigned(tile.first) * bytes) | tile.count * bytes) % 16 == 0;
}

// A tile's records of K values in shared memory. `Pitch` is their spacing in global memory. Input
// in half precision lies there as it is stored, and is widened when it is read.
template <class S, int K>
class Staged {
  static constexpr int kWide = kChunkValues<S>, kRowStep = std::gcd(K, kWide),
                       kPadded = K == 12 ? 16 : K;
  using RowVec = Vec<S, kRowStep>;

 public:
  // Rows of an even number of chunks would put a warp's accesses in the same banks. Doubles have
  // no room for the padding.
  static constexpr int kRow = kIsFloat<S> && K % (2 * kWide) == 0 ? K + kWide : K;

  __device__ explicit Staged(int first_value)
      : rows_(reinterpret_cast<S*>(shared_memory) + first_value) {}

  // Precondition: the tile is in chunks.
  __device__ void fetch_tile(const MapInput& input, const Tile& tile) const {
    if (is_half(input.dtype)) {
      const uint16_t* source = static_cast<const uint16_t*>(input.data) + tile.first * input.pitch;
      HK_ROLLED
      for (int value = 8 * threadIdx.x; value < tile.count * input.pitch; value += 8 * kTileRecords)
        copy_async(halves() + value, source + value);
      return;
    }
    const S* source = static_cast<const S*>(input.data) + tile.first * input.pitch;
    for_own_chunks(input.pitch, tile, [&](unsigned value, S* slot, unsigned field, auto) {
      if (field < K) copy_async(slot, source + value);
    });
  }

  __device__ void fetch_record(const MapInput& input, int64_t offset) const {
    uint16_t* const narrow = halves() + threadIdx.x * K;
    S* const wide = rows_ + threadIdx.x * kRow;
    const bool half = is_half(input.dtype);
    if (half ? copied_whole<K>(narrow, input, offset) : copied_whole<K>(wide, input, offset))
      return;
    gather_pieces(
        half ? reinterpret_cast<unsigned char*>(narrow) : reinterpret_cast<unsigned char*>(wide),
        static_cast<const unsigned char*>(input.data) + offset * bytes_of(input.dtype), input, K);
  }

  __device__ void flush(const MapOutput& output, const Tile& tile) const {
    if (!output.data) return;
    if (output.summed || !is_in_chunks(output.data, output.dtype, output.pitch, tile))
      return flush_values<S>({rows_, K, kRow}, output, tile);
    with_stored_as<S>(output.dtype, output.data, [&](auto* target) {
      target += tile.first * output.pitch;
      for_own_chunks(output.pitch, tile, [&](unsigned value, S* slot, unsigned field, auto pitch) {
        Vec<S, kWide> last_row{};
        if (field + kWide == pitch) last_row.values[kWide - 1] = output.corner;
        store(target + value, field < K ? load<Vec<S, kWide>>(slot) : last_row);
      });
    });
  }

  __device__ void read(const MapInput& input, bool in_chunks, S* fields) const {
    if (is_half(input.dtype)) {
      const uint16_t* record = halves() + threadIdx.x * (K == 12 && in_chunks ? input.pitch : K);
      return input.dtype == DType::float16 ? widen<Half>(record, fields)
                                           : widen<BFloat16>(record, fields);
    }
    widen<S>(rows_ + threadIdx.x * kRow, fields);
  }

  __device__ void write(const S* fields) const {
    HK_UNROLL
    for (int start = 0; start < K; start += kRowStep) {
      store(rows_ + threadIdx.x * kRow + start,
            RowVec::each([&](int lane) { return fields[start + lane]; }));
    }
  }

 private:
  __device__ static bool is_half(DType dtype) { return kIsFloat<S> && dtype != DType::float32; }
  __device__ uint16_t* halves() const { return reinterpret_cast<uint16_t*>(rows_); }

  template <class T>
  __device__ static void widen(const void* record, S* fields) {
    constexpr int kStep = std::gcd(K, kChunkValues<T>);
    HK_UNROLL
    for (int start = 0; start < K; start += kStep) {
      const auto part = load_chunk<kStep>(static_cast<const T*>(record) + start);
      HK_UNROLL
      for (int lane = 0; lane < kStep; ++lane) fields[start + lane] = part.values[lane];
    }
  }

  // Calls body(a chunk's place in global memory, in shared memory, its first field, the pitch) for
  // this thread's share of the tile.
  template <class Body>
  __device__ void for_own_chunks(int pitch, const Tile& tile, const Body& body) const {
    K == 12 && pitch != K ? for_own_chunks<kPadded>(tile, body) : for_own_chunks<K>(tile, body);
  }
  template <int Pitch, class Body>
  __device__ void for_own_chunks(const Tile& tile, const Body& body) const {
    HK_UNROLL
    for (int turn = 0; turn * kWide < Pitch; ++turn) {
      const unsigned value = (turn * kTileRecords + threadIdx.x) * kWide;
      if (value < unsigned(tile.count) * Pitch) {
        body(value, rows_ + value + static_cast<int>(value / Pitch) * (kRow - Pitch), value % Pitch,
             std::integral_constant<unsigned, Pitch>{});
      }
    }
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
  const bool has_record = static_cast<int>(threadIdx.x) < tile.count;
  bool in_chunks[In::kCount], gathers = false;
  each_staged<S, In>([&](int k, auto size, int at, int) {
    const MapInput& input = map.inputs[k];
    in_chunks[k] = is_in_chunks(input.data, input.dtype, input.pitch, tile);
    if (in_chunks[k]) Staged<S, size>(at).fetch_tile(input, tile);
    gathers |= !in_chunks[k];
  });
  int64_t offsets[In::kCount];
  if (gathers && has_record) {
    map.offsets(map.inputs, tile.first + threadIdx.x, offsets);
    each_staged<S, In>([&](int k, auto size, int at, int) {
      if (!in_chunks[k]) Staged<S, size>(at).fetch_record(map.inputs[k], offsets[k]);
    });
  }
  commit_copies();
  bool transposed[In::kCount] = {};
  In::each([&](int k, auto size, auto) {
    const MapInput& input = map.inputs[k];
    if constexpr (size == 12) {
      if (!input.has_last_row || !has_record) return;
      transposed[k] = holds_transposed<S>(
          input, in_chunks[k] ? (tile.first + threadIdx.x) * input.pitch : offsets[k]);
    }
  });
  wait_for_copies<0>();
  __syncthreads();
  S in[In::kTotal], out[Out::kTotal];
  each_staged<S, In>([&](int k, auto size, int at, auto field) {
    Staged<S, size>(at).read(map.inputs[k], in_chunks[k], in + field);
    HK_UNROLL
    for (int n = 0; size == 12 && n < size; ++n)
      in[field + n] = transposed[k] ? NAN : in[field + n];
  });
  __syncthreads();  // the outputs reuse the inputs' memory
  if (has_record) {
    Formula::apply(in, out, map.options);
    each_staged<S, Out>(
        [&](int, auto size, int at, auto field) { Staged<S, size>(at).write(out + field); });
  }
  __syncthreads();
  each_staged<S, Out>(
      [&](int k, auto size, int at, int) { Staged<S, size>(at).flush(map.outputs[k], tile); });
}

template <class Formula>
void run_map(const Device& device, RecordMap map) {
  Formula::In::each([&](int k, int size, int) {
    map.inputs[k].piece_bytes = widest_piece(map, map.inputs[k], size);
  });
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
