// Threads take tiles of edges, whose layers stay in cache. The forward pass is bound by the
// multiply-adds of one matrix product. Both products of the backward pass are with the mask's
// bits, and are bound by loads from L1.
#include "core/graph/loops.h"

#include <vector>

#include "core/simd/product.h"
#include "ops/mlp/bit_product.h"
#include "ops/mlp/math.h"

namespace hk::HK_TARGET {
namespace {

constexpr int kBits = MlpOperands::kMaskBits;
constexpr int64_t kWorkPerThread = 1 << 20;  // multiply-adds

template <class S>
struct OneThread {
  static constexpr int rank = 0;
  template <class Body>
  S sum_channels(int64_t width, const Body& body) const {
    return sum_over_channels<S>(width, body);
  }
};

// Zeroed and aligned.
template <class S>
struct Buffer {
  std::vector<Pack<S>> packs;
  explicit Buffer(int64_t count) : packs(ceil_div(count, kLanes<Pack<S>>), Pack<S>{}) {}
  S* data() { return reinterpret_cast<S*>(packs.data()); }
};

template <class T>
void fill_first_layers(const MlpOperands& args, int64_t begin, int64_t end, Compute<T>* out,
                       int64_t stride) {
  walk_edges(args.edges, begin, end, [&](const Edge& edge) {
    const auto first = FirstLayer<T>::of(args, edge);
    Compute<T>* row = out + (edge.id - begin) * stride;
    for_channels<Compute<T>>(args.width, [&](int64_t c, auto lanes) {
      const auto value = first.template value<decltype(lanes)>(c);
      store(row + c, gate(value, value));
    });
  });
}

template <class S>
class SecondLayer {
  using V = Pack<S>;
  static constexpr int kColumns = Panel<S>::kColumns;

 public:
  const int64_t width, units;  // in whole words of the mask

  SecondLayer(const Device& device, const MlpOperands& args)
      : width(args.width),
        units(args.mask_words() * kBits),
        real_units_(args.units),
        panels_(device, round_up(units, kColumns) * width * sizeof(S)),
        bias_(units),
        readout_(units),
        readout_bias_(load_as<S>(args.dtype, args.readout_bias, 0)) {
    with_storage_type(args.dtype, [&](auto stored) {
      using T = decltype(stored);
      if constexpr (std::is_same_v<Compute<T>, S>) {
        for (int64_t unit = 0; unit < args.units; unit += kColumns)
          panel(unit).fill(Matrix<const T>{static_cast<const T*>(args.weight), 1, width});
        convert(static_cast<const T*>(args.bias), bias_.data(), args.units);
        convert(static_cast<const T*>(args.readout), readout_.data(), args.units);
      }
    });
  }

  // Before the bias.
  void multiply(const S* first, int64_t rows, S* second) const {
    for (int64_t unit = 0; unit < real_units_; unit += kColumns)
      panel(unit).multiply({first, width, 1}, rows, Matrix<S>{second, units, 1});
  }

  S read_out(const S* second, uint32_t* mask) {
    const Bits<V> lane_bits = splat<Bits<V>>(1) << counting_from<Bits<V>>(0);
    V total{};
    for (int64_t unit = 0; unit < units; unit += kBits) {
      Bits<V> open{};
      HK_UNROLL
      for (int bit = 0; bit < kBits; bit += kLanes<V>) {
        const V value = load<V>(second + unit + bit) + load<V>(bias_.data() + unit + bit);
        open |= value <= 0 ? Bits<V>{} : lane_bits << bit;
        total += gate(value, value) * load<V>(readout_.data() + unit + bit);
      }
      mask[unit / kBits] = sum_lanes(open);
    }
    return sum_lanes(total) + readout_bias_;
  }

 private:
  Panel<S> panel(int64_t unit) const {
    return {unit, real_units_, width, reinterpret_cast<V*>(panels_.as<S>() + unit * width)};
  }

  int64_t real_units_;
  Allocation panels_;
  Buffer<S> bias_, readout_;
  S readout_bias_;
};

template <class T>
void forward(const Device& device, const EdgeMlp& args) {
  using S = Compute<T>;
  constexpr int64_t kTile = 4 * Panel<S>::kRows;
  SecondLayer<S> layer(device, args);
  const int64_t grain = ceil_div(kWorkPerThread, layer.width * layer.units);
  parallel_for(args.edges.count, grain, [&](int64_t begin, int64_t end) {
    const int64_t most = lesser(kTile, end - begin);
    Buffer<S> first(most * layer.width), second(most * layer.units);
    for (; begin < end; begin += kTile) {
      const int64_t rows = lesser(kTile, end - begin);
      fill_first_layers<T>(args, begin, begin + rows, first.data(), layer.width);
      layer.multiply(first.data(), rows, second.data());
      for (int64_t id = begin; id < begin + rows; ++id) {
        const S* values = second.data() + (id - begin) * layer.units;
        store_result<T>(args, id, layer.read_out(values, args.masks + id * args.mask_words()));
      }
    }
  });
}

// Rows are whole slabs, and one more for the last column: an odd count also spreads them over L1.
template <class S>
struct Slabs {
  static constexpr int kValues = 128 / sizeof(S), kPacks = kValues / kLanes<Pack<S>>;
  static int64_t stride(int64_t width) { return round_up(width, kValues) + kValues; }
};

// sums[unit, :] += the rows of `scaled` at which the unit is open, for up to 32 edges from `begin`.
template <class S>
void add_open_rows(const MlpOperands& args, int64_t begin, int64_t count, const S* scaled,
                   uint32_t* by_unit, S* sums) {
  const int64_t stride = Slabs<S>::stride(args.width), words = args.mask_words();
  for (int64_t word = 0; word < words; ++word) {
    uint32_t bits[kBits] = {};
    for (int64_t k = 0; k < count; ++k) bits[k] = args.masks[(begin + k) * words + word];
    transpose_bits(bits);
    memcpy(by_unit + word * kBits, bits, sizeof(bits));
  }
  by_unit[args.units] = ~uint32_t{0} >> (kBits - count);
  for (int64_t c = 0; c < args.width; c += Slabs<S>::kValues) {
    add_selected_rows<Slabs<S>::kPacks, Pack<S>>(by_unit, 1, args.units, scaled + c, sums + c,
                                                 stride);
  }
  add_selected_rows<1, S>(by_unit, 1, args.units + 1, scaled + stride - 1, sums + stride - 1,
                          stride);
}

// `paths` is readout * weight: what each open unit sends back to the first layer.
template <class T, class S>
void backward_chunk(const EdgeMlpGrad& args, int64_t begin, int64_t end, const S* paths, S* sums) {
  constexpr int64_t kTile = 4 * kBits;
  const int64_t stride = Slabs<S>::stride(args.width), words = args.mask_words();
  Buffer<S> back(lesser(kTile, end - begin) * stride), first(kBits * stride);
  Buffer<uint32_t> by_unit((words + 1) * kBits);
  for (; begin < end; begin += kTile) {
    const int64_t rows = lesser(kTile, end - begin);
    for (int64_t c = 0; c < args.width; c += Slabs<S>::kValues) {
      for (int64_t word = 0; word < words; ++word) {
        add_selected_rows<Slabs<S>::kPacks, Pack<S>>(args.masks + begin * words + word, words, rows,
                                                     paths + word * kBits * stride + c,
                                                     back.data() + c, stride);
      }
    }
    for (int64_t id = begin; id < begin + rows; id += kBits) {
      const int64_t count = lesser<int64_t>(kBits, begin + rows - id);
      fill_first_layers<T>(args, id, id + count, first.data(), stride);
      for (int64_t k = 0; k < count; ++k) {
        const S grad = load<S>(static_cast<const T*>(args.grad) + id + k);
        S *values = first.data() + k * stride, *sent = back.data() + (id + k - begin) * stride;
        T* target = static_cast<T*>(args.features_grad) + (id + k) * args.width;
        for_channels<S>(args.width, [&](int64_t c, auto zero) {
          const auto value = load<decltype(zero)>(values + c);
          store(target + c, gate(value, load<decltype(zero)>(sent + c) * grad));
          store(values + c, value * grad);
          store(sent + c, zero);
        });
        values[stride - 1] = grad;
      }
      add_open_rows(args, id, count, first.data(), by_unit.data(), sums);
    }
  }
}

template <class T>
void backward(const Device& device, const EdgeMlpGrad& args) {
  using S = Compute<T>;
  const int64_t count = args.edges.count, stride = Slabs<S>::stride(args.width);
  Buffer<S> paths(args.mask_words() * kBits * stride);
  for (int64_t unit = 0; unit < args.units; ++unit) {
    const S readout = load_as<S>(args.dtype, args.readout, unit);
    const T* weights = static_cast<const T*>(args.weight) + unit * args.width;
    for_channels<S>(args.width, [&](int64_t c, auto lanes) {
      store(paths.data() + unit * stride + c, load<decltype(lanes)>(weights + c) * readout);
    });
  }

  // Short chunks also keep float32 sums accurate.
  const int64_t threads = clamp<int64_t>(count / 128, 1, thread_count());
  const int64_t chunks = round_up(clamp<int64_t>(count / 16384, 1, 256), threads);
  Buffer<S> storage(chunks * (args.units + 1) * stride);
  const OpenSums<S> sums{storage.data(), chunks, args.units + 1, stride};
  parallel_for(chunks, 1, [&](int64_t chunk, int64_t last) {
    for (; chunk < last; ++chunk) {
      backward_chunk<T>(args, count * chunk / chunks, count * (chunk + 1) / chunks, paths.data(),
                        sums.row(chunk, 0));
    }
  });
  for (int64_t unit = 0; unit <= args.units; ++unit)
    finish_unit<T>(args, sums, unit, OneThread<S>{});
  spread_first_grad<T>(device, args);
}

}  // namespace

void run(const Device& device, const EdgeMlp& args) {
  with_storage_type(args.dtype, [&](auto stored) { forward<decltype(stored)>(device, args); });
}

void run(const Device& device, const EdgeMlpGrad& args) {
  with_storage_type(args.dtype, [&](auto stored) { backward<decltype(stored)>(device, args); });
}

}  // namespace hk::HK_TARGET
