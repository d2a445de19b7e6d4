// Runs a record map with one record per lane, and a range of tiles per thread. Small inputs are
// bound by the arithmetic and the shuffles, large ones by memory and by faulting in the output.
#pragma once

#include <algorithm>

#include "core/broadcast/args.h"
#include "core/simd/packed_records.h"
#include "core/simd/records.h"

#ifdef __OPTIMIZE_SIZE__
#define HK_WHOLE_FORMULA __attribute__((noinline))
#else
#define HK_WHOLE_FORMULA __attribute__((flatten, noinline))
#endif

namespace hk::HK_TARGET {

// Where a tile's records lie, in the compute type: in their tensor if they can be used in place.
template <class S>
struct Records {
  S* data;
  int64_t pitch;
  float corner = 0;  // see MapOutput
};

template <class S>
constexpr int kStepRecords = 2 * kLanes<Pack<S>>;
constexpr int buffer_values(int size) { return kTileRecords * (size == 12 ? 16 : size) + 16; }

template <class To, class From>
__attribute__((noinline)) void convert_tile(const From* from, To* to, int64_t count) {
  convert(from, to, count);
}

template <int K, class S, class T>
HK_FN void gather_records(const RecordMap& map, const MapInput& input, const T* data, int64_t first,
                          int count, S* buffer) {
  const int64_t inner = map.sizes[map.rank - 1], stride = input.strides[map.rank - 1];
  constexpr int kColumns = K == 9 || K == 12 ? K / 3 : K;  // as they usually are
  const int64_t row_stride = input.row_stride, column_stride = input.column_stride;
  const bool looks_up_each = input.lookup && input.lookup_every == 1;
  for (int64_t record = first, end = first + count; record < end;) {
    int64_t stop = lesser(end, (quotient(record, inner) + 1) * inner);
    if (input.lookup && !looks_up_each)
      stop = lesser(stop, round_up(record + 1, input.lookup_every));
    int64_t at = map.offset(input, record) -
                 (looks_up_each ? input.lookup[record] * input.lookup_stride : 0);
    if (input.adjacent && !looks_up_each && !input.has_last_row &&
        (stride == K || (K == 1 && stride == 0))) {
      const int64_t values = (stop - record) * K;
      stride ? convert_tile(data + at, buffer, values)
             : void(std::fill_n(buffer, values, data[at]));
      buffer += values;
      record = stop;
    }
    for (; record < stop; ++record, at += stride, buffer += K) {
      const T* source =
          data + at + (looks_up_each ? input.lookup[record] * input.lookup_stride : 0);
      if (std::is_same_v<T, S> && input.adjacent) {
        memcpy(buffer, source, K * sizeof(T));
      } else if (input.columns == kColumns) {
        HK_UNROLL
        for (int field = 0; field < K; ++field)
          buffer[field] = source[field / kColumns * row_stride + field % kColumns * column_stride];
      } else {
        read_record(input, source, K, buffer);
      }
      if (K == 12 && input.has_last_row && is_transposed(input, source))
        std::fill_n(buffer, K, NAN);
    }
  }
}

// Precondition: the fields are adjacent.
template <class T>
HK_FN bool any_transposed(const MapInput& input, const T* pose, int64_t stride, int count) {
  if constexpr (std::is_same_v<T, float>) {
    Mask<Part<T>> found{};
    for (int n = 0; n < count; ++n) {
      const auto row = load<Part<T>>(pose + n * stride + 12);
      found |= (row > kLastRowTolerance) | (row < -kLastRowTolerance);
    }
    return found[0] | found[1] | found[2];
  }
  bool found = false;
  for (int n = 0; n < count; ++n) found |= is_transposed(input, pose + n * stride);
  return found;
}

template <int K, class S>
__attribute__((noinline)) Records<const S> read_tile(const RecordMap& map, const MapInput& input,
                                                     const Tile& tile, S* buffer) {
  const int64_t inner = map.sizes[map.rank - 1];
  const int64_t stride = input.pitch ? input.pitch : input.strides[map.rank - 1];
  const int64_t ahead = input.pitch ? map.count - tile.first : inner - tile.first % inner;
  const bool evenly_spaced = !input.lookup && tile.count <= ahead;
  const int padded = round_up(tile.count, kStepRecords<S>);
  const bool overruns = K > 1 && K * sizeof(S) < 16;
  bool spoilt = false;  // then the records are gathered, which looks at each
  if (K == 12 && input.has_last_row && evenly_spaced && input.adjacent) {
    with_stored_as<S>(input.dtype, input.data, [&](const auto* data) {
      spoilt = any_transposed(input, data + map.offset(input, tile.first), stride,
                              stride ? tile.count : 1);
    });
  }
  if (!spoilt && evenly_spaced && input.adjacent && input.dtype == map.dtype &&
      padded + overruns <= ahead && (K == 1 ? stride == 1 : stride > 0)) {
    return {static_cast<const S*>(input.data) + map.offset(input, tile.first), stride};
  }

  const bool repeats = K > 1 && evenly_spaced && stride == 0;
  const int count = repeats ? 1 : tile.count, pitch = input.pitch && !spoilt ? input.pitch : K;
  with_stored_as<S>(input.dtype, input.data, [&](const auto* data) {
    if (input.pitch && !spoilt)
      return convert_tile(data + tile.first * pitch, buffer, (count - 1) * pitch + K);
    gather_records<K>(map, input, data, tile.first, count, buffer);
  });
  // Idle lanes compute on zeros, never on leftovers that might be slow.
  const int filled = (count - 1) * pitch + K;
  memset(buffer + filled, 0, ((repeats ? K : padded * pitch) + 4 - filled) * sizeof(S));
  return {buffer, repeats ? 0 : pitch};
}

// A short record overruns into the next tile, which must be this thread's and not yet written.
template <class S>
HK_FN Records<S> start_writing(const RecordMap& map, const MapOutput& output, int size,
                               const Tile& tile, int64_t records_owned, S* buffer) {
  if (!output.data) return {nullptr, 0};
  const bool in_place =
      output.dtype == map.dtype && !output.summed &&
      round_up(tile.count, kStepRecords<S>) + (size * sizeof(S) < 16) <= records_owned;
  return {in_place ? static_cast<S*>(output.data) + tile.first * output.pitch : buffer,
          output.pitch, output.corner};
}

template <int K, class S>
__attribute__((noinline)) void finish_writing(const MapOutput& output, const Tile& tile, S* records,
                                              bool buffered) {
  const int pitch = K == 12 ? output.pitch : K;
  const int count = output.summed ? tile.count / tile.segment : tile.count;
  for (int segment = 0; output.summed && segment < count; ++segment) {
    S sums[K] = {};
    for (int record = segment * tile.segment; record < (segment + 1) * tile.segment; ++record) {
      for (int field = 0; field < K; ++field) sums[field] += records[record * pitch + field];
    }
    memcpy(records + segment * pitch, sums, sizeof(sums));
  }
  const S last_row[4] = {0, 0, 0, output.corner};
  for (int record = 0; !kMixesPacks && pitch > K && record < count; ++record) {
    memcpy(records + record * pitch + K, last_row, sizeof(last_row));
  }
  if (!buffered) return;
  with_stored_as<S>(output.dtype, output.data, [&](auto* data) {
    convert_tile(records, data + (output.summed ? tile.first_segment : tile.first) * pitch,
                 count * pitch);
  });
}

// Inlining the shuffles into every formula pays only for many lanes, and is slow to compile.
template <class Formula, class V>
constexpr bool kInlineMoves = kLanes<V> > 4;

template <int K, class V>
__attribute__((noinline)) void call_load(const Scalar<V>* data, int64_t pitch, V* fields) {
  load_records<K>(data, pitch, fields);
}

// Whole packs are up to twice as fast as parts of records, and take a 4x4 pose's last row along.
template <int K, class V>
HK_FN void store_output(Scalar<V>* data, int64_t pitch, float corner, const V* fields) {
  if constexpr (kMixesPacks) {
    V record[K == 12 ? 16 : K] = {};
    HK_UNROLL
    for (int k = 0; k < K; ++k) record[k] = fields[k];
    if (pitch == K) return store_packs<K>(data, kLanes<V>, record);
    if constexpr (K == 12) record[15] = splat<V>(corner), store_packs<16>(data, kLanes<V>, record);
  } else {
    store_records<K>(data, pitch, fields);
  }
}

template <int K, class V>
__attribute__((noinline)) void call_store(Scalar<V>* data, int64_t pitch, float corner,
                                          const V* fields) {
  store_output<K>(data, pitch, corner, fields);
}

// Formulas that are long chains of dependent steps ask for two packs side by side.
template <class Formula, class = void>
constexpr bool kInterleaves = false;
// Short formulas whose first input is often broadcast ask for it to be loaded only once.
template <class Formula>
constexpr bool kOftenBroadcast = false;

template <class Formula, class S>
HK_WHOLE_FORMULA void map_tile(const Records<const S>* sources, const Records<S>* targets,
                               int count, MapOptions options) {
  using V = Pack<S>;
  constexpr int kPacks = kInterleaves<Formula> && kIsFloat<V> && kInlineMoves<Formula, V> ? 2 : 1;
  Records<const S> inputs[Formula::In::kCount];  // local copies cannot alias the stores
  Records<S> outputs[Formula::Out::kCount];
  Formula::In::each([&](int k, auto, auto) { inputs[k] = {sources[k].data, sources[k].pitch}; });
  Formula::Out::each([&](int k, auto, auto) {
    outputs[k] = {targets[k].data, targets[k].pitch, targets[k].corner};
  });
  V in[Formula::In::kTotal] = {};
  for (int64_t first = 0; first < count; first += kPacks * kLanes<V>) {
    V out[kPacks][Formula::Out::kTotal];
    HK_UNROLL
    for (int pack = 0; pack < kPacks; ++pack) {
      Formula::In::each([&](int index, auto size, auto field) {
        const int64_t pitch = inputs[index].pitch;
        if (kOftenBroadcast<Formula> && index == 0 && pitch == 0 && first > 0)
          return;  // broadcast, and still there
        const S* records = inputs[index].data + (first + pack * kLanes<V>)*pitch;
        if constexpr (kInlineMoves<Formula, V>)
          return load_records<size>(records, pitch, in + field);
        call_load<size>(records, pitch, in + field);
      });
      Formula::apply(in, out[pack], options);
    }
    HK_UNROLL
    for (int pack = 0; pack < kPacks; ++pack) {
      Formula::Out::each([&](int index, auto size, auto field) {
        const int64_t pitch = size == 12 ? outputs[index].pitch : size;
        if (Formula::Out::kCount > 1 && !outputs[index].data) return;
        S* records = outputs[index].data + (first + pack * kLanes<V>)*pitch;
        if constexpr (kInlineMoves<Formula, V>)
          return store_output<size>(records, pitch, outputs[index].corner, out[pack] + field);
        call_store<size>(records, pitch, outputs[index].corner, out[pack] + field);
      });
    }
  }
}

// A formula, and how to move its records. One loop over tiles serves them all, which keeps the
// library small.
template <class S>
struct TileSteps {
  static constexpr int kMostInputs = std::extent_v<decltype(RecordMap::inputs)>,
                       kMostOutputs = std::extent_v<decltype(RecordMap::outputs)>;
  static constexpr int kMostValues = 128 * kTileRecords;  // in all buffers

  decltype(&read_tile<1, S>) read[kMostInputs];
  void (*formula)(const Records<const S>*, const Records<S>*, int, MapOptions);
  decltype(&finish_writing<1, S>) finish[kMostOutputs];
  int inputs, outputs, input_sizes[kMostInputs], output_sizes[kMostOutputs];
};

template <class S>
__attribute__((noinline)) void map_tiles(const RecordMap& map, const TileSteps<S>& steps) {
  constexpr int64_t kTilesPerThread = 16;
  parallel_for(map.tiles(), kTilesPerThread, [&](int64_t begin, int64_t end) {
    alignas(64) S buffers[TileSteps<S>::kMostValues];
    const int64_t last_owned = map.tile(end - 1).first + map.tile(end - 1).count;
    for (int64_t index = begin; index < end; ++index) {
      const Tile tile = map.tile(index);
      Records<const S> inputs[TileSteps<S>::kMostInputs];
      Records<S> outputs[TileSteps<S>::kMostOutputs];
      bool buffered[TileSteps<S>::kMostOutputs];
      S* buffer = buffers;
      for (int k = 0; k < steps.inputs; buffer += buffer_values(steps.input_sizes[k++]))
        inputs[k] = steps.read[k](map, map.inputs[k], tile, buffer);
      for (int k = 0; k < steps.outputs; buffer += buffer_values(steps.output_sizes[k++])) {
        outputs[k] = start_writing(map, map.outputs[k], steps.output_sizes[k], tile,
                                   last_owned - tile.first, buffer);
        buffered[k] = outputs[k].data == buffer;
      }
      steps.formula(inputs, outputs, tile.count, map.options);
      for (int k = 0; k < steps.outputs; ++k)
        if (outputs[k].data) steps.finish[k](map.outputs[k], tile, outputs[k].data, buffered[k]);
    }
  });
}

template <class Formula, class S, int... In, int... Out>
constexpr TileSteps<S> steps_of(Sizes<In...>, Sizes<Out...>) {
  static_assert((buffer_values(In) + ...) + (buffer_values(Out) + ...) <=
                TileSteps<S>::kMostValues);
  return {{read_tile<In, S>...},
          map_tile<Formula, S>,
          {finish_writing<Out, S>...},
          sizeof...(In),
          sizeof...(Out),
          {In...},
          {Out...}};
}

template <class Formula>
void run_map(const Device&, const RecordMap& map) {
  const typename Formula::In in;
  const typename Formula::Out out;
  if (map.dtype == DType::float64) return map_tiles(map, steps_of<Formula, double>(in, out));
  map_tiles(map, steps_of<Formula, float>(in, out));
}

}  // namespace hk::HK_TARGET
