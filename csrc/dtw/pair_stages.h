// What comes before and after the sweep of a chunk of pairs. Each stage is a function of one index,
// and gathers what it needs in a fixed order, so results do not depend on scheduling.
#pragma once

#include "dtw/hard_sweep.h"
#include "dtw/soft_sweep.h"

namespace hk::HK_TARGET {

template <class S>
struct FillPlanes {
  SeriesBatch batch;
  Planes<S> planes;
  int channels;
  bool backwards;

  HK_FN int64_t count() const { return planes.count * planes.pitch; }
  HK_FN void operator()(int64_t index) const {
    const int64_t offset = quotient(index, planes.pitch), series = planes.first + offset;
    const int place = index - offset * planes.pitch,
              frame = backwards ? batch.time - 1 - (place - kMargin) : place - kMargin;
    const bool present = frame >= 0 && frame < start_summary<S>(batch, series).length;
    const S* source =
        static_cast<const S*>(batch.values) + (series * batch.time + frame) * channels;
    S* target = planes.values + offset * channels * planes.pitch + place;
    for (int64_t d = 0; d < channels; ++d) target[d * planes.pitch] = present ? source[d] : 0;
  }
};

// The derivative of a channel's cost by its first frame. For the Euclidean cost, the factor has the
// rest.
template <bool Manhattan, class V>
HK_FN V channel_slope(V difference) {
  if constexpr (Manhattan)
    return (difference > 0 ? splat<V>(1) : V{}) - (difference < 0 ? splat<V>(1) : V{});
  return difference;
}

template <class S>
HK_FN bool has_alignment(const Pair<S>& pair) {
  return !pair.skipped() && pair.total() - pair.total() == 0;
}

// Soft: one pack of frames of one side of a pair, summed over the cells that have any weight.
template <class S>
struct SoftGradients {
  using V = Lanes<S, S>;
  static constexpr int kChannels = kIsScalar<V> ? 16 : 1 << 30;  // for one index
  static constexpr int kBatch = kIsScalar<V> ? 16 : 128, kAtOnce = 4;
  PairChunk<S> chunk;
  bool of_y;

  HK_FN int packs() const {
    return ceil_div(of_y ? chunk.args.y.time : chunk.args.x.time, kLanes<V>);
  }
  HK_FN int blocks() const { return ceil_div(chunk.args.channels, kChannels); }
  HK_FN int64_t count() const { return chunk.slots() * blocks() * packs(); }

  HK_FN void operator()(int64_t index) const {
    const int64_t row = quotient(index, packs()), slot = quotient(row, blocks());
    const Pair<S> pair(chunk, slot);
    if (!has_alignment(pair)) return;
    const int place = (index - row * packs()) * kLanes<V>,
              channel = (row - slot * blocks()) * kChannels;
    chunk.args.metric == Metric::manhattan ? sum<true>(pair, place, channel)
                                           : sum<false>(pair, place, channel);
  }

  template <bool Manhattan>
  HK_FN void sum(const Pair<S>& pair, int place, int channel) const {
    const int back = chunk.args.y.time - 1, spread = kLanes<V> - 1;
    const int64_t own_pitch = of_y ? chunk.y.pitch : chunk.x.pitch,
                  other_pitch = of_y ? chunk.x.pitch : chunk.y.pitch;
    const S* own = (of_y ? pair.y_plane(back) : pair.x_plane()) + place;
    const S* other = of_y ? pair.x_plane() : pair.y_plane(back);
    S* const results = pair.gradient_planes(of_y) + place;
    V slopes[kBatch];
    int partners[kBatch], waiting = 0;
    bool begun = false;
    const auto add_waiting = [&](auto count, int64_t first) {
      V frames[count.value], sums[count.value];
      HK_UNROLL
      for (int d = 0; d < count.value; ++d) {
        frames[d] = load<V>(own + (first + d) * own_pitch);
        sums[d] = begun ? load<V>(results + (first + d) * own_pitch) : V{};
      }
      for (int cell = 0; cell < waiting; ++cell) {
        const S* partner = other + first * other_pitch + partners[cell];
        HK_UNROLL
        for (int d = 0; d < count.value; ++d) {
          sums[d] += slopes[cell] *
                     channel_slope<Manhattan>(frames[d] - load<V>(partner + d * other_pitch));
        }
      }
      HK_UNROLL
      for (int d = 0; d < count.value; ++d) store(results + (first + d) * own_pitch, sums[d]);
    };
    const auto flush = [&] {
      const int end = channel + lesser(kChannels, chunk.args.channels - channel);
      int d = channel;
      for (; d + kAtOnce <= end; d += kAtOnce)
        add_waiting(std::integral_constant<int, kAtOnce>{}, d);
      for (; d < end; ++d) add_waiting(std::integral_constant<int, 1>{}, d);
      waiting = 0;
      begun = true;
    };

    // This pack's frames, and the diagonals on which they meet the other series within the band.
    const int low = of_y ? back - place - spread : place, high = low + spread;
    const int first_k = low + greater(0, low + (of_y ? -pair.band.high : pair.band.low));
    const int last_k = high + lesser((of_y ? pair.rows : pair.columns) - 1,
                                     high + (of_y ? -pair.band.low : pair.band.high));
    const Span* const spans = pair.diagonal_spans();
    const int end_k = lesser(last_k, pair.last_diagonal()), last_row = pair.rows - 1;
    for (int k = greater(first_k, 0); k <= end_k; ++k) {
      const int i = of_y ? place - (back - k) : place, first = spans[k].first,
                last = lesser(spans[k].last, last_row);
      if (i > last || i + spread < first) continue;
      V slope = load<V>(pair.template recorded<S>(0, k) + i);
      if (spread && (i < first || i + spread > last)) {
        const V row = counting_from<V>(i);
        slope = (row < S(first)) | (row > S(last)) ? V{} : slope;
      }
      if (all_lanes(slope == 0)) continue;
      slopes[waiting] = slope;
      partners[waiting] = of_y ? i : i + back - k;
      if (++waiting == kBatch) flush();
    }
    flush();
  }
};

// Hard and Euclidean: divides the factors of one row's path cells by their costs.
template <class S>
struct RootFactors {
  PairChunk<S> chunk;

  HK_FN int64_t count() const { return chunk.slots() * chunk.args.x.time; }
  HK_FN void operator()(int64_t index) const {
    const Pair<S> pair(chunk, quotient(index, chunk.args.x.time));
    const int i = index - quotient(index, chunk.args.x.time) * chunk.args.x.time;
    if (i >= pair.rows || !has_alignment(pair)) return;
    for (int j = pair.row_spans()[i].first; j <= pair.row_spans()[i].last; ++j) {
      const S cost = cost_at<S>(pair, i + j, i);
      pair.path_factors()[i + j] *= cost == 0 ? 0 : 1 / cost;
    }
  }
};

// Adds to some channels of one frame what each of the chunk's pairs with its series gives.
template <class S>
struct CollectGradients {
  static constexpr int kChannels = kIsScalar<Lanes<S, S>> ? 1 : 1 << 30;
  PairChunk<S> chunk;
  bool of_y;

  HK_FN const SeriesBatch& own() const { return of_y ? chunk.args.y : chunk.args.x; }
  HK_FN int blocks() const { return ceil_div(chunk.args.channels, kChannels); }
  HK_FN int64_t count() const { return (of_y ? chunk.y : chunk.x).count * own().time * blocks(); }

  HK_FN void operator()(int64_t index) const {
    const DtwPairs& args = chunk.args;
    const int64_t row = quotient(index, blocks()), offset = quotient(row, own().time);
    const int frame = row - offset * own().time, begin = (index - row * blocks()) * kChannels;
    const int end = begin + lesser(kChannels, args.channels - begin);
    const int64_t place =
        (((of_y ? chunk.y : chunk.x).first + offset) * own().time + frame) * args.channels;
    const S* values = static_cast<const S*>(own().values) + place;
    S* grads = static_cast<S*>(of_y ? args.y_grad : args.x_grad) + place;
    const SeriesBatch& other = of_y ? args.x : args.y;

    for (int64_t partner = 0; partner < (args.all_pairs ? (of_y ? chunk.x : chunk.y).count : 1);
         ++partner) {
      const Pair<S> pair(chunk, !args.all_pairs ? offset
                                                : (of_y ? partner * chunk.y.count + offset
                                                        : offset * chunk.y.count + partner));
      if (pair.skipped() || frame >= (of_y ? pair.columns : pair.rows)) continue;
      const S weight = pair.weight() * (args.metric == Metric::squared ? 2 : 1);
      if (!has_alignment(pair)) {  // NaN spreads; an infinite total has no slope
        for (int d = begin; d < end; ++d) grads[d] += pair.total() != pair.total() ? S(NAN) : 0;
      } else if (args.gamma) {
        const S* sums = pair.gradient_planes(of_y) + (of_y ? own().time - 1 - frame : frame);
        for (int64_t d = begin; d < end; ++d)
          grads[d] += weight * sums[d * (of_y ? chunk.y : chunk.x).pitch];
      } else {
        const Span span = (of_y ? pair.column_spans() : pair.row_spans())[frame];
        for (int met = span.first; met <= span.last; ++met) {
          const S* partners = static_cast<const S*>(other.values) +
                              ((of_y ? pair.x : pair.y) * other.time + met) * args.channels;
          const S factor = weight * pair.path_factors()[frame + met];
          for (int d = begin; d < end; ++d) {
            const S difference = values[d] - partners[d];
            grads[d] += factor * (args.metric == Metric::manhattan ? channel_slope<true>(difference)
                                                                   : difference);
          }
        }
      }
    }
  }
};

// Some cells of one row of a pair's alignment; or with `spans`, the row's span.
template <class S>
struct WriteAlignments {
  static constexpr int kColumns = kIsScalar<Lanes<S, S>> ? 1 : 1 << 30;
  PairChunk<S> chunk;

  HK_FN int blocks() const { return chunk.args.spans ? 1 : ceil_div(chunk.args.y.time, kColumns); }
  HK_FN int64_t count() const { return chunk.slots() * chunk.args.x.time * blocks(); }
  HK_FN void operator()(int64_t index) const {
    const DtwPairs& args = chunk.args;
    const int64_t row = quotient(index, blocks()), slot = quotient(row, args.x.time);
    const Pair<S> pair(chunk, slot);
    const int i = row - slot * args.x.time, begin = (index - row * blocks()) * kColumns;
    const bool aligned = i < pair.rows && has_alignment(pair);
    const Span path = aligned && !args.gamma ? pair.row_spans()[i] : Span{0, -1};
    if (args.spans)
      return void(reinterpret_cast<Span*>(args.spans)[pair.x * args.x.time + i] = path);

    S* const cells = static_cast<S*>(args.alignments) + (pair.x * args.x.time + i) * args.y.time;
    const int end = begin + lesser(kColumns, args.y.time - begin);
    const int own_end = i < pair.rows ? lesser(end, pair.columns) : begin;
    const S weight = pair.weight(), blank = 0 * weight;
    const bool tainted = !pair.skipped() && pair.total() != pair.total();
    for (int j = begin; j < end; ++j) cells[j] = tainted && j < own_end ? S(NAN) : blank;
    for (int j = greater(begin, path.first); j < lesser(end, path.last + 1); ++j)
      cells[j] = pair.path_factors()[i + j] * weight;
    if (!aligned || !args.gamma) return;
    const Span* const spans = pair.diagonal_spans() + i;
    for (int j = begin; j < own_end; ++j) {
      if (i >= spans[j].first && i <= spans[j].last)
        cells[j] = pair.template recorded<S>(0, i + j)[i] * weight;
    }
  }
};

// Runs a job in chunks that fit its memory limit. A Runner has each(stage), sweep<Sweep>(chunk),
// which says whether it finished, and bytes_wanted(a slot's).
template <class S, class Runner>
void run_chunks(const Device& device, const DtwPairs& args, Runner& runner) {
  PairChunk<S> chunk{args};
  const int channels = args.metric == Metric::given ? 0 : args.channels;
  chunk.args.channels = channels;
  chunk.x.pitch = round_up(args.x.time + 2 * kMargin, 16) | 16;  // off a power of two
  chunk.y.pitch = round_up(args.y.time + 2 * kMargin, 16) | 16;
  chunk.width = lesser(args.x.time + 1, args.y.time);
  if (args.banded()) chunk.width = lesser(chunk.width, args.radius + args.length_gap / 2 + 2);
  chunk.group = CostLines<S>::group_for(channels, chunk.width);
  chunk.state_bytes =
      int64_t{chunk.line()} * (args.gamma ? SoftSweep<S>::line_bytes(chunk.group, args.direction)
                                          : HardSweep<S>::line_bytes(chunk.group));
  chunk.slot_bytes = round_up(64 + chunk.state_bytes + chunk.record_bytes(), 64);

  const int64_t x_bytes = int64_t{channels} * chunk.x.pitch * sizeof(S),
                y_bytes = int64_t{channels} * chunk.y.pitch * sizeof(S);
  const int64_t each = chunk.slot_bytes + x_bytes + y_bytes;
  check_fits(device, each, "Aligning one pair",
             "A `radius` cuts the memory to the cells in the band.");
  const int64_t budget = lesser(args.memory_limit, runner.bytes_wanted(each));
  // Among all pairs, a series' planes serve a whole row or column of the chunk.
  const auto fitting = [&](int64_t others, int64_t other_bytes, int64_t own_bytes) {
    return (budget - others * other_bytes) / (others * chunk.slot_bytes + own_bytes);
  };
  const int64_t side = lesser<int64_t>(std::sqrt(budget / 2 / chunk.slot_bytes),
                                       budget / 2 / (x_bytes + y_bytes + 1));
  const int64_t x_count = even_block(
      args.x.count,
      args.all_pairs ? greater(side, fitting(args.y.count, y_bytes, x_bytes)) : budget / each);
  const int64_t y_count =
      args.all_pairs ? even_block(args.y.count, fitting(x_count, x_bytes, y_bytes)) : x_count;
  const Allocation x_planes(device, x_count * x_bytes), y_planes(device, y_count * y_bytes);
  const Allocation scratch(device, x_count * (args.all_pairs ? y_count : 1) * chunk.slot_bytes);
  chunk.x.values = x_planes.as<S>();
  chunk.y.values = y_planes.as<S>();
  chunk.scratch = scratch.as<char>();

  for (int64_t x = 0; x < args.x.count; x += x_count) {
    chunk.x.first = x;
    chunk.x.count = lesser(x_count, args.x.count - x);
    if (channels) runner.each(FillPlanes<S>{args.x, chunk.x, channels, false}, channels);
    const int64_t end_y = args.all_pairs ? args.y.count : x + chunk.x.count;
    for (int64_t y = args.all_pairs && !args.symmetric ? 0 : x; y < end_y; y += y_count) {
      chunk.y.first = y;
      chunk.y.count = lesser(y_count, end_y - y);
      if (channels) runner.each(FillPlanes<S>{args.y, chunk.y, channels, true}, channels);
      if (!(args.gamma ? runner.template sweep<SoftSweep<S>>(chunk)
                       : runner.template sweep<HardSweep<S>>(chunk)))
        return;
      if (args.alignments || args.spans)
        runner.each(WriteAlignments<S>{chunk}, args.spans ? 8 : 4 * args.y.time);
      if (!args.gamma && args.metric == Metric::euclidean && (args.x_grad || args.y_grad))
        runner.each(RootFactors<S>{chunk}, channels);
      for (bool of_y : {false, true}) {
        if (!(of_y ? args.y_grad : args.x_grad)) continue;
        if (args.gamma)
          runner.each(SoftGradients<S>{chunk, of_y}, chunk.width * int64_t{channels + 8});
        runner.each(CollectGradients<S>{chunk, of_y}, channels + 16);
      }
    }
  }
}

}  // namespace hk::HK_TARGET
