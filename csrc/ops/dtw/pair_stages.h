// What follows the sweeps of a chunk of pairs, on both devices. Each stage is a function of one
// index, and gathers what it needs in a fixed order, so results do not depend on scheduling.
#pragma once

#include "ops/dtw/cells.h"

namespace hk::HK_TARGET {

// A CUDA thread takes one value of a row, and a CPU thread the whole row.
template <class S>
constexpr int kRowShare = kIsScalar<Lanes<S>> ? 1 : 1 << 30;

// Hard: follows a pair's steps back through the strips of a pass, noting the cells of each row and
// column.
template <class S>
struct TracePath {
  PairChunk<S> chunk;

  HK_FN int64_t count() const { return chunk.slots(); }
  HK_FN void operator()(int64_t index) const {
    constexpr unsigned kRows = kSide<S>;
    const auto pair = Pair<S>::in_slot(chunk, index);
    const Pass& pass = chunk.pass;
    if (!pass.again) pair.cursor() = {pair.last_row(), pair.columns - 1, -1};
    if (!pair.has_alignment()) return;
    Span *const of_rows = pair.row_spans(), *const of_columns = pair.column_spans();
    S* const factors = pair.path_factors();
    const S weight = chunk.weight;
    for (int j = 0; !pass.again && chunk.args.open() && j < pair.columns; ++j)
      of_columns[j] = {0, -1};
    auto [i, j, column_seen] = pair.cursor();
    for (int row_seen = -1; i >= pass.first * kSide<S> && j >= 0;) {
      const int top = i / kRows * kRows;
      const int8_t* const steps = pair.template tile<int8_t>(0, i / kRows, 0) - top;
      while (i >= top && j >= 0) {
        const int step = steps[int64_t{i + j} * kRows + i];
        if (i < pair.rows) {
          if (i != row_seen) of_rows[row_seen = i].last = j;
          if (j != column_seen) of_columns[column_seen = j].last = i;
          of_rows[i].first = j;
          of_columns[j].first = i;
          factors[i + j] = step == kFromDiagonal ? weight : 1;
        }
        i -= step != kFromLeft;
        j -= step != kFromUp;
      }
    }
    pair.cursor() = {i, j, column_seen};
  }
};

// Hard and Euclidean: divides the factors of one row's path cells by their costs.
template <class S>
struct RootFactors {
  PairChunk<S> chunk;

  HK_FN int64_t count() const { return chunk.slots() * chunk.args.x.time; }
  HK_FN void operator()(int64_t index) const {
    const int64_t slot = quotient(index, chunk.args.x.time);
    const auto pair = Pair<S>::in_slot(chunk, slot);
    const int i = index - slot * chunk.args.x.time;
    if (i >= pair.rows || !pair.has_alignment()) return;
    for (int j = pair.row_spans()[i].first; j <= pair.row_spans()[i].last; ++j) {
      const S *const x = pair.frame(false, i), *const y = pair.frame(true, j);
      S sum = 0;
      for (int first = 0; first < chunk.args.channels; first += kChannelRun) {
        S run = 0;
        for (int d = first; d < lesser(first + kChannelRun, chunk.args.channels); ++d)
          run += channel_cost<false>(x[d] - y[d]);
        sum += run;
      }
      pair.path_factors()[i + j] *= sum == 0 ? 0 : 1 / square_root(sum);
    }
  }
};

// Adds to some channels of one frame what each of the chunk's pairs with its series gives.
template <class S>
struct CollectGradients {
  static constexpr int kChannels = kRowShare<S>;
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
    const int64_t series = (of_y ? chunk.y : chunk.x).first + offset;
    S* grads = static_cast<S*>(of_y ? args.y_grad : args.x_grad) +
               (series * own().time + frame) * args.channels;

    const int64_t partners = args.all_pairs ? (of_y ? chunk.x : chunk.y).count : 1;
    for (int64_t partner = 0; partner < partners; ++partner) {
      const int64_t x = args.all_pairs && of_y ? partner : offset;
      const int64_t y = args.all_pairs && !of_y ? partner : offset;
      const Pair<S> pair(chunk, chunk.x.first + x, chunk.y.first + y,
                         args.all_pairs ? x * chunk.y.count + y : offset);
      if (pair.skipped() || frame >= pair.length(of_y)) continue;
      const S weight = pair.weight() * (args.metric == Metric::squared ? 2 : 1);
      if (!pair.has_alignment()) {  // NaN spreads; an infinite total has no slope
        for (int d = begin; d < end; ++d) grads[d] += pair.total() != pair.total() ? S(NAN) : 0;
      } else if (args.gamma && of_y && chunk.y.pitch) {
        const S* sums = pair.gradient(true) + SeriesRange<S>::backward_origin(own().time) - frame;
        for (int64_t d = begin; d < end; ++d) grads[d] += weight * sums[d * chunk.y.pitch];
      } else if (args.gamma) {
        const S* sums = pair.gradient(of_y) + int64_t{frame} * args.channels;
        for (int d = begin; d < end; ++d) grads[d] += weight * sums[d];
      } else {
        const Span span = (of_y ? pair.column_spans() : pair.row_spans())[frame];
        const S* values = pair.frame(of_y, frame);
        for (int met = span.first; met <= span.last; ++met) {
          const S* others = pair.frame(!of_y, met);
          const S factor = weight * pair.path_factors()[frame + met];
          for (int d = begin; d < end; ++d) {
            const S difference = values[d] - others[d];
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
  static constexpr int kColumns = kRowShare<S>;
  PairChunk<S> chunk;

  HK_FN int blocks() const { return chunk.args.spans ? 1 : ceil_div(chunk.args.y.time, kColumns); }
  HK_FN int64_t count() const { return chunk.slots() * chunk.args.x.time * blocks(); }
  HK_FN void operator()(int64_t index) const {
    constexpr int kRows = kSide<S>;
    const DtwPairs& args = chunk.args;
    const int64_t row = quotient(index, blocks()), slot = quotient(row, args.x.time);
    const auto pair = Pair<S>::in_slot(chunk, slot);
    const int i = row - slot * args.x.time, begin = (index - row * blocks()) * kColumns;
    const bool aligned = i < pair.rows && pair.has_alignment();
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
    for (int block = (i + begin) / kRows; block * kRows < i + own_end; ++block) {
      const S* const slopes = pair.slopes(i / kRows, block);
      const int first = block * kRows - i;
      for (int j = greater(begin, first); slopes && j < lesser(own_end, first + kRows); ++j)
        cells[j] = slopes[(j - first) * kRows + i % kRows] * weight;
    }
  }
};

// Traces hard paths through the strips of `pass`. If the record cannot hold them all, a sweep
// leaves checkpoints, and the runs between those are traced in the same way, last first. Each sweep
// finds the same sums, and so the same ties. False if interrupted.
template <class S, class Runner>
bool trace_paths(PairChunk<S>& chunk, Runner& runner, Pass pass) {
  if (pass.count <= chunk.recorded) {
    chunk.pass = pass;
    if (!runner.sweep(chunk)) return false;
    runner.each(TracePath<S>{chunk}, 16 * pass.count * kSide<S>);
    return true;
  }
  int spacing = chunk.recorded;
  while (int64_t{spacing} * chunk.fan < pass.count) spacing *= chunk.fan;
  const int last = (pass.count - 1) / spacing;
  chunk.pass = {pass.first, last * spacing, spacing, pass.checkpoint, false, pass.again};
  bool going = runner.sweep(chunk);
  for (int run = last; going && run >= 0; --run) {
    going =
        trace_paths(chunk, runner,
                    {pass.first + run * spacing, lesser(spacing, pass.count - run * spacing),
                     Pass::kNoCheckpoints, pass.checkpoint + run, true, pass.again || run < last});
  }
  return going;
}

// Runs a job in chunks that fit its memory limit. A Runner has:
//   lay_out(chunk)          sets the pitch of the planes and lays out a slot
//   bytes_wanted(a pair's)  for a chunk
//   take(chunk, of_y)       is told when the range of x or y has moved
//   sweep(chunk)            runs the chunk's pass, and says whether it finished
//   sum_slopes(chunk)       turns soft slopes into each pair's gradients
//   each(stage, work)       runs a stage that takes about `work` instructions an index
template <class S, class Runner>
void run_chunks(const Device& device, const DtwPairs& args, Runner& runner) {
  PairChunk<S> chunk(args);
  const int channels = chunk.args.channels = args.metric == Metric::given ? 0 : args.channels;
  runner.lay_out(chunk);

  const Pass whole = chunk.pass;
  const int64_t x_bytes = chunk.plane_bytes(false), y_bytes = chunk.plane_bytes(true);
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
  chunk.x.planes = x_planes.as<S>();
  chunk.y.planes = y_planes.as<S>();
  chunk.scratch = scratch.as<char>();

  for (int64_t x = 0; x < args.x.count; x += x_count) {
    chunk.x.first = x;
    chunk.x.count = lesser(x_count, args.x.count - x);
    runner.take(chunk, false);
    const int64_t end_y = args.all_pairs ? args.y.count : x + chunk.x.count;
    for (int64_t y = args.all_pairs && !args.symmetric ? 0 : x; y < end_y; y += y_count) {
      chunk.y.first = y;
      chunk.y.count = lesser(y_count, end_y - y);
      runner.take(chunk, true);
      const bool has_paths = !args.gamma && args.traces();
      if (!(has_paths ? trace_paths(chunk, runner, whole) : runner.sweep(chunk))) return;
      if (args.alignments || args.spans)
        runner.each(WriteAlignments<S>{chunk}, args.spans ? 8 : 4 * args.y.time);
      if (!args.gamma && chunk.keeps_costs()) runner.each(RootFactors<S>{chunk}, channels);
      if (args.gamma && chunk.has_gradients()) runner.sum_slopes(chunk);
      if (args.x_grad) runner.each(CollectGradients<S>{chunk, false}, channels + 16);
      if (args.y_grad) runner.each(CollectGradients<S>{chunk, true}, channels + 16);
    }
  }
}

}  // namespace hk::HK_TARGET
