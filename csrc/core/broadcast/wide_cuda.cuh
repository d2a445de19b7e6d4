// Runs a record map with one record per thread. Its formula is compiled once, in float64, to keep
// the build short and the library small, and its records pass through a row of shared memory each,
// by calls that all formulas share. Bound by arithmetic where float64 is slow, and else by the
// reads.
#pragma once

#include "core/broadcast/cuda.cuh"

namespace hk::cuda {

static __device__ __noinline__ void read_wide(const RecordMap& map, const MapInput& input,
                                              int64_t record, int size, double* row) {
  const auto read = [&](const auto* data) {
    data += map.offset(input, record);
    read_record(input, data, size, row);
    if (!input.has_last_row || !is_transposed(input, data)) return;
    HK_ROLLED
    for (int field = 0; field < size; ++field) row[field] = NAN;
  };
  map.dtype == DType::float64 ? with_stored_as<double>(input.dtype, input.data, read)
                              : with_stored_as<float>(input.dtype, input.data, read);
}

// The whole block must call this.
static __device__ __noinline__ void flush_wide(const RecordMap& map, const MapOutput& output,
                                               const Tile& tile, SharedRows<double> rows) {
  if (!output.data) return;
  const bool narrows = map.dtype != DType::float64;
  double* const row = rows.values + threadIdx.x * rows.spacing;
  HK_ROLLED
  for (unsigned field = 0; narrows && field < rows.size; ++field) {
    const float value = row[field];
    memcpy(reinterpret_cast<float*>(row) + field, &value, sizeof(value));
  }
  __syncthreads();
  if (!narrows) return flush_values(rows, output, tile);
  flush_values<float>({reinterpret_cast<float*>(rows.values), rows.size, 2 * rows.spacing}, output,
                      tile);
}

// Odd, so that a warp's rows start in different banks.
template <class Formula>
constexpr int kWideRow = greater(Formula::In::kLargest, Formula::Out::kTotal) | 1;

template <class Formula>
__global__ void __launch_bounds__(kTileRecords) map_wide(const __grid_constant__ RecordMap map) {
  using In = typename Formula::In;
  using Out = typename Formula::Out;
  constexpr unsigned kRow = kWideRow<Formula>;
  double* const rows = reinterpret_cast<double*>(shared_memory);
  double* const row = rows + threadIdx.x * kRow;
  const Tile tile = map.tile(blockIdx.x);
  if (static_cast<int>(threadIdx.x) < tile.count) {
    double in[In::kTotal], out[Out::kTotal];
    In::each([&](int k, auto size, auto first) {
      read_wide(map, map.inputs[k], tile.first + threadIdx.x, size, row);
      HK_UNROLL
      for (int field = 0; field < size; ++field) in[first + field] = row[field];
    });
    Formula::apply(in, out, map.options);
    HK_UNROLL
    for (int field = 0; field < Out::kTotal; ++field) row[field] = out[field];
  }
  Out::each([&](int k, unsigned size, int first) {
    flush_wide(map, map.outputs[k], tile, {rows + first, size, kRow});
  });
}

template <class Formula>
void run_wide_map(const Device& device, const RecordMap& map) {
  constexpr int kBytes = kWideRow<Formula> * kTileRecords * sizeof(double);
  launch(device, map_wide<Formula>, {map.tiles(), kTileRecords, kBytes}, map);
}

}  // namespace hk::cuda
