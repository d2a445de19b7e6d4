// Dot-product attention on dense graphs, as matrix products (see DenseAttention in args.h). Lanes
// take a block of receivers, whose weights [senders, block] stay in cache and are the right factor
// of the next product. So the softmax never crosses lanes, and heads of any width fill them.
// Threads take graphs, heads and runs of blocks. Bound by multiply-adds.
#include "core/simd/block_product.h"
#include "ops/attention/math.h"

namespace hk::HK_TARGET {
namespace {

// Some receivers of one graph and head. Its arrays are [rows][kPacks] packs, a receiver to a lane.
template <class S>
class ReceiverBlock {
  using V = Pack<S>;
  static constexpr int kPacks = Panel<S>::kPacks;
  // Sums go in runs of this many senders, so that rounding errors grow slowly with their number.
  static constexpr int64_t kRun = 128;

 public:
  static constexpr int kReceivers = Panel<S>::kColumns;

  static int64_t packs_of_memory(const DenseAttention& args) {
    return (3 * args.edges.columns + 2 * greater(args.key_width, args.value_width)) * kPacks;
  }

  ReceiverBlock(const DenseAttention& args, int64_t graph, int head, int64_t first, V* memory)
      : args_(args),
        graph_(graph),
        first_(first),
        head_(head),
        senders_(args.edges.columns),
        count_(lesser<int64_t>(kReceivers, args.edges.rows - first)),
        packs_(ceil_div(count_, kLanes<V>)),
        channels_(memory),
        partial_(channels_ + greater(args.key_width, args.value_width) * kPacks),
        weights_(partial_ + (partial_ - channels_)),
        factors_(weights_ + senders_ * kPacks),
        slopes_(factors_ + senders_ * kPacks) {}

  void forward() const {
    find_weights();
    drop(weights_);
    sum_over_senders(weights_, args_.value, args_.value_width, args_.output);
  }

  // Adds this block's shares to the gradients of the graph's keys and values, or else starts them.
  void backward(S* key_grad, S* value_grad, bool adds) const {
    find_weights();
    dot_with_senders(args_.grad, args_.value, args_.value_width, slopes_);
    drop(slopes_);
    for (int p = 0; p < packs_; ++p) {
      const V mean = total(p, [&](int64_t k) { return weights_[k] * slopes_[k]; });
      each(p, [&](int64_t k) { slopes_[k] = weights_[k] * (slopes_[k] - mean) * slope_scale(); });
    }
    if (args_.bias_grad) write_bias_grad();
    if (args_.query_grad) sum_over_senders(slopes_, args_.key, args_.key_width, args_.query_grad);
    if (key_grad) sum_over_receivers(slopes_, args_.query, args_.key_width, key_grad, adds);
    if (!value_grad) return;
    drop(weights_);
    sum_over_receivers(weights_, args_.grad, args_.value_width, value_grad, adds);
  }

 private:
  void find_weights() const {
    dot_with_senders(args_.query, args_.key, args_.key_width, weights_);
    const bool biased = args_.bias.data;
    if (biased) to_lanes(per_edge(args_.bias), senders_, factors_);
    const S scale = args_.scale;
    for (int p = 0; p < packs_; ++p) {
      auto summary = LogitSummary<V>::none();
      each(p, [&](int64_t k) {
        weights_[k] = biased ? weights_[k] * scale + factors_[k] : weights_[k] * scale;
        summary.top = greater(weights_[k], summary.top);
      });
      const V offset = summary.offset();
      summary.total = total(p, [&](int64_t k) {
        return weights_[k] = LogitSummary<V>::exponential_or_nan(weights_[k] - offset);
      });
      const V normalizer = summary.normalizer();
      each(p, [&](int64_t k) { weights_[k] *= normalizer; });
    }
    if (args_.dropout.data) to_lanes(per_edge(args_.dropout), senders_, factors_);
  }

  void drop(V* values) const {
    for (int p = 0; args_.dropout.data && p < packs_; ++p)
      each(p, [&](int64_t k) { values[k] *= factors_[k]; });
  }

  // The bias is not scaled, so its gradient is taken out first.
  S slope_scale() const { return args_.bias_grad ? 1 : args_.scale; }

  void write_bias_grad() const {
    const int64_t pitch = senders_ * args_.heads;
    S* target = static_cast<S*>(args_.bias_grad) + first_receiver() * pitch + head_;
    const Matrix<const S> slopes = by_sender(slopes_);
    for (int n = 0; n < count_; ++n, target += pitch) {
      for (int64_t m = 0; m < senders_; ++m) target[m * args_.heads] = *slopes.at(m, n);
    }
    for (int p = 0; p < packs_; ++p) each(p, [&](int64_t k) { slopes_[k] *= S(args_.scale); });
  }

  // products[sender, receiver] = own[receiver] . other[sender]
  void dot_with_senders(Rows own, Rows other, int64_t width, V* products) const {
    to_lanes(of_receivers(own, width).transposed(), width, channels_);
    multiply(of_senders(other, width), senders_, width, channels_, products);
  }

  // output[receiver] = the sum of weights[sender, receiver] * rows[sender]
  void sum_over_senders(V* weights, Rows rows, int64_t width, void* output) const {
    const Matrix<const S> left = of_senders(rows, width).transposed();
    for (int64_t m = 0; m < senders_; m += kRun) {
      multiply(left.from(0, m), width, lesser(kRun, senders_ - m), weights + m * kPacks,
               m ? partial_ : channels_);
      for (int64_t c = 0; m && c < width; ++c) {
        for (int p = 0; p < packs_; ++p) channels_[c * kPacks + p] += partial_[c * kPacks + p];
      }
    }
    const int64_t pitch = args_.heads * width;
    from_lanes_to(static_cast<S*>(output) + first_receiver() * pitch + head_ * width, pitch, width);
  }

  // output[sender] += the sum of weights[sender, receiver] * rows[receiver]
  void sum_over_receivers(V* weights, Rows rows, int64_t width, S* output, bool adds) const {
    const Block<S> out{output + head_ * width, senders_, width, args_.heads * width};
    for (int64_t c = 0; c < width; c += kReceivers) {
      multiply_panel(by_sender(weights), of_receivers(rows, width).from(0, c), count_,
                     out.some_columns(c, lesser<int64_t>(kReceivers, width - c)), adds);
    }
  }

  void multiply(Matrix<const S> left, int64_t rows, int64_t depth, V* right, V* out) const {
    Panel<S>(0, packs_ * kLanes<V>, depth, right)
        .multiply(left, rows, Matrix<S>{reinterpret_cast<S*>(out), kReceivers, 1});
  }

  // From [rows, receivers], with zeros in the lanes past the last.
  void to_lanes(Matrix<const S> source, int64_t rows, V* target) const {
    for (int p = 0; p < packs_; ++p) {
      Panel<S>(0, lesser(kLanes<V>, count_ - p * kLanes<V>), rows, target + p)
          .fill(source.from(0, p * kLanes<V>));
    }
  }

  // Writes the channels as a row for each receiver.
  void from_lanes_to(S* rows, int64_t pitch, int64_t width) const {
    constexpr int kPart = kPartLanes<V>;
    int n = 0;
    for (; width >= kPart && n + kLanes<V> <= count_; n += kLanes<V>) {
      for (int64_t next = 0; next < width; next += kPart) {
        const int64_t c = lesser(next, width - kPart);
        V fields[kPart];
        HK_UNROLL
        for (int k = 0; k < kPart; ++k) fields[k] = channels_[(c + k) * kPacks + n / kLanes<V>];
        store_records<kPart>(rows + n * pitch + c, pitch, fields);
      }
    }
    for (const Matrix<const S> channels = by_sender(channels_); n < count_; ++n) {
      HK_ROLLED
      for (int64_t c = 0; c < width; ++c) rows[n * pitch + c] = *channels.at(c, n);
    }
  }

  // Calls body(index) for one pack of each sender.
  template <class Body>
  HK_FN void each(int pack, const Body& body) const {
    for (int64_t k = pack, end = senders_ * kPacks; k < end; k += kPacks) body(k);
  }
  template <class Value>
  HK_FN V total(int pack, const Value& value) const {
    V sum{};
    for (int64_t k = pack, last = senders_ * kPacks; k < last;) {
      V run{};
      for (const int64_t end = lesser(k + kRun * kPacks, last); k < end; k += kPacks)
        run += value(k);
      sum += run;
    }
    return sum;
  }

  int64_t first_receiver() const { return graph_ * args_.edges.rows + first_; }
  static Matrix<const S> by_sender(const V* array) {
    return {reinterpret_cast<const S*>(array), kReceivers, 1};
  }
  Matrix<const S> of_receivers(Rows rows, int64_t width) const {
    return {rows.row<S>(first_receiver()) + head_ * width, rows.stride, 1};
  }
  Matrix<const S> of_senders(Rows rows, int64_t width) const {
    return {rows.row<S>(graph_ * senders_) + head_ * width, rows.stride, 1};
  }
  // [senders, receivers]
  Matrix<const S> per_edge(const DenseAttention::PerEdge& values) const {
    const int64_t start = graph_ * values.graph + first_ * values.receiver + head_ * values.head;
    return {static_cast<const S*>(values.data) + start, values.sender, values.receiver};
  }

  const DenseAttention& args_;
  const int64_t graph_, first_, head_, senders_;
  const int count_, packs_;
  V *const channels_, *const partial_;
  V *const weights_, *const factors_, *const slopes_;  // factors: the bias, and then the dropout
};

// Where the runs of a graph's blocks leave their shares of a gradient of its senders.
template <class S>
class SenderShares {
 public:
  SenderShares(const Device& device, const DenseAttention& args, void* total, int64_t width,
               int64_t runs)
      : total_(static_cast<S*>(total)),
        runs_(total ? runs : 1),
        per_graph_(args.edges.columns * args.heads * width),
        size_(args.edges.senders * args.heads * width),
        others_(device, (runs_ - 1) * size_ * sizeof(S)) {}

  S* of(int64_t graph, int64_t run) const {
    if (!total_) return nullptr;
    return (run ? others_.as<S>() + (run - 1) * size_ : total_) + graph * per_graph_;
  }
  void add_up() const {
    for (int64_t run = 1; run < runs_; ++run) {
      const S* share = of(0, run);
      for (int64_t k = 0; k < size_; ++k) total_[k] += share[k];
    }
  }

 private:
  S* const total_;
  const int64_t runs_, per_graph_, size_;
  const Allocation others_;
};

template <class S>
void attend_densely(const Device& device, const DenseAttention& args) {
  using Receivers = ReceiverBlock<S>;
  constexpr int64_t kLeastTasks = 16, kMultiplyAddsPerThread = 1 << 19;
  const int64_t graphs = args.edges.receivers / args.edges.rows,
                blocks = ceil_div(args.edges.rows, Receivers::kReceivers);
  // Runs do not depend on the number of threads, so that the rounding does not either.
  const int64_t runs =
      args.output ? blocks
                  : clamp<int64_t>(kLeastTasks / (graphs * args.heads), 1, ceil_div(blocks, 2));
  const int64_t tasks = graphs * args.heads * runs, packs = Receivers::packs_of_memory(args);
  const double work =
      1.0 * args.edges.count * args.heads * (args.key_width + args.value_width + 16);
  const int64_t threads =
      clamp<double>(work / kMultiplyAddsPerThread, 1, lesser<int64_t>(thread_count(), tasks));
  const Allocation memory(device, threads * packs * sizeof(Pack<S>));
  const SenderShares<S> keys(device, args, args.key_grad, args.key_width, runs),
      values(device, args, args.value_grad, args.value_width, runs);
  parallel_for(threads, 1, [&](int64_t first_turn, int64_t last_turn) {
    for (int64_t task = tasks * first_turn / threads; task < tasks * last_turn / threads; ++task) {
      const int64_t run = task % runs, head = task / runs % args.heads,
                    graph = task / runs / args.heads, first = blocks * run / runs;
      for (int64_t block = first; block < blocks * (run + 1) / runs; ++block) {
        const Receivers receivers(args, graph, head, block * Receivers::kReceivers,
                                  memory.as<Pack<S>>() + first_turn * packs);
        args.output ? receivers.forward()
                    : receivers.backward(keys.of(graph, run), values.of(graph, run), block > first);
      }
    }
  });
  keys.add_up(), values.add_up();
}

}  // namespace

void run(const Device& device, const DenseAttention& args) {
  with_compute_type(args.dtype,
                    [&](auto scalar) { attend_densely<decltype(scalar)>(device, args); });
}

}  // namespace hk::HK_TARGET
