// Threads take tiles of edges, whose layers stay in cache. The forward pass is bound by the
// multiply-adds of one matrix product. Both products of the backward pass are with the mask's
// bits, and are bound by loads from L1.
#include "graph/loops.h"

#include <vector>

#include "mlp/bit_product.h"
#include "mlp/math.h"
#include "simd/channels.h"

namespace hk::HK_TARGET {
namespace {

constexpr int kBits = MlpOperands::kMaskBits;
constexpr int64_t kWorkPerThread = 1 << 20;  // multiply-adds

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
  static constexpr int kPanel = 2 * kLanes<V>;

 public:
  static constexpr int kRows = kRegisters / 16 * 6;
  const int64_t width, units;

  explicit SecondLayer(const MlpOperands& args)
      : width(args.width),
        units(args.mask_words() * kBits),
        panels_(units * width),
        bias_(units),
        readout_(units),
        readout_bias_(load_as<S>(args.dtype, args.readout_bias, 0)) {
    with_storage_type(args.dtype, [&](auto stored) {
      for (int64_t unit = 0; unit < args.units; ++unit) {
        const auto* weights = static_cast<const decltype(stored)*>(args.weight) + unit * width;
        S* column = panels_.data() + unit / kPanel * kPanel * width + unit % kPanel;
        for (int64_t c = 0; c < width; ++c) column[c * kPanel] = weights[c];
        bias_.data()[unit] = load_as<S>(args.dtype, args.bias, unit);
        readout_.data()[unit] = load_as<S>(args.dtype, args.readout, unit);
      }
    });
  }

  // Before the ReLU, for whole groups of kRows rows.
  void multiply(const S* first, int64_t rows, S* second) {
    for (int64_t unit = 0; unit < units; unit += kPanel) {
      const S *panel = panels_.data() + unit * width, *bias = bias_.data() + unit;
      for (int64_t row = 0; row < rows; row += kRows) {
        V sums[kRows][2] = {};
        for (int64_t c = 0; c < width; ++c) {
          const V left = load<V>(panel + c * kPanel);
          const V right = load<V>(panel + c * kPanel + kLanes<V>);
          HK_UNROLL
          for (int r = 0; r < kRows; ++r) {
            const S value = first[(row + r) * width + c];
            sums[r][0] += left * value;
            sums[r][1] += right * value;
          }
        }
        HK_UNROLL
        for (int k = 0; k < 2 * kRows; ++k) {
          const int offset = k % 2 * kLanes<V>;
          store(second + (row + k / 2) * units + unit + offset,
                sums[k / 2][k % 2] + load<V>(bias + offset));
        }
      }
    }
  }

  S read_out(const S* second, uint32_t* mask) {
    using Bits = Vector<std::make_unsigned_t<Scalar<Mask<V>>>, kLanes<V>>;
    const Bits lane_bits = splat<Bits>(1) << counting_from<Bits>(0);
    V total{};
    for (int64_t unit = 0; unit < units; unit += kBits) {
      Bits open{};
      HK_UNROLL
      for (int bit = 0; bit < kBits; bit += kLanes<V>) {
        const V value = load<V>(second + unit + bit);
        open |= value <= 0 ? Bits{} : lane_bits << bit;
        total += gate(value, value) * load<V>(readout_.data() + unit + bit);
      }
      mask[unit / kBits] = sum_lanes(open);
    }
    return sum_lanes(total) + readout_bias_;
  }

 private:
  Buffer<S> panels_, bias_, readout_;
  S readout_bias_;
};

template <class T>
void forward(const EdgeMlp& args) {
  using S = Compute<T>;
  constexpr int64_t kTile = 24;
  static_assert(kTile % SecondLayer<S>::kRows == 0);
  SecondLayer<S> layer(args);
  const int64_t grain = ceil_div(kWorkPerThread, layer.width * layer.units);
  parallel_for(args.edges.count, grain, [&](int64_t begin, int64_t end) {
    Buffer<S> first(kTile * layer.width), second(kTile * layer.units);
    for (; begin < end; begin += kTile) {
      const int64_t rows = lesser(kTile, end - begin);
      fill_first_layers<T>(args, begin, begin + rows, first.data(), layer.width);
      layer.multiply(first.data(), rows, second.data());
      for (int64_t id = begin; id < begin + rows; ++id) {
        const S* values = second.data() + (id - begin) * layer.units;
        store(static_cast<T*>(args.output) + id,
              layer.read_out(values, args.masks + id * args.mask_words()));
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
  Buffer<S> back(kTile * stride), first(kBits * stride);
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
  for (int64_t unit = 0; unit <= args.units; ++unit) finish_unit(args, sums, unit, OneThread{});
  spread_first_grad<T>(device, args);
}

}  // namespace

void run(const Device&, const EdgeMlp& args) {
  with_storage_type(args.dtype, [&](auto stored) { forward<decltype(stored)>(args); });
}

void run(const Device& device, const EdgeMlpGrad& args) {
  with_storage_type(args.dtype, [&](auto stored) { backward<decltype(stored)>(device, args); });
}

}  // namespace hk::HK_TARGET
