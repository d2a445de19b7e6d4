// One pair as the anti-diagonal kernels see it, and where a chunk of such pairs keeps its scratch.
// Cell (i, j) lies on diagonal k = i + j, at position i. The including file defines Lanes<T, Like>:
// values of T, as many as a pack of Like has on the CPU, and one on CUDA.
#pragma once

#include "dtw/summary.h"

namespace hk::HK_TARGET {

constexpr int kMargin = 48;  // lanes may reach this far past the ends of an array

// Series [first, first + count) as planes [series][channel][time], zero past their lengths. Those
// of y run backwards, so that along a diagonal both series are read forwards.
template <class S>
struct Planes {
  int64_t first, count;
  S* values;
  int pitch;
};

template <class S>
struct PairChunk {
  DtwPairs args;
  Planes<S> x, y;
  int width;  // of the longest diagonal
  int group;  // diagonals whose costs are computed together
  // Each slot's share of the scratch memory: the last few diagonals, then the record of the steps.
  char* scratch;
  int64_t state_bytes, slot_bytes;

  HK_FN int64_t slots() const { return args.all_pairs ? x.count * y.count : x.count; }
  HK_FN int line() const { return round_up(args.x.time + 2 * kMargin, 16); }
  HK_FN int diagonals() const { return args.x.time + args.y.time; }
  HK_FN int64_t record_pitch() const { return width + kMargin / 2; }
  HK_FN int64_t record_values() const {
    return round_up(diagonals() * record_pitch() + 2 * kMargin, 64);
  }

  HK_FN int soft_tables() const { return args.direction ? 4 : 2; }

  // Hard: a byte a cell, the path's spans and factors. Soft: tables with a value a cell, gradient
  // planes, and each diagonal's span.
  HK_FN int64_t record_bytes() const {
    if (!args.traces()) return 0;
    if (!args.gamma) return record_values() + diagonals() * (sizeof(Span) + sizeof(S));
    const int64_t planes = int64_t{args.channels} * (x.pitch + y.pitch);
    return (soft_tables() * record_values() + planes) * sizeof(S) + diagonals() * sizeof(Span);
  }
};

template <class S>
struct Pair {
  const PairChunk<S>& chunk;
  const DtwPairs& args;
  int64_t x, y;
  int rows, columns;
  bool valid;  // its lengths were
  Band band;
  char* slot;

  HK_FN Pair(const PairChunk<S>& chunk, int64_t index) : chunk(chunk), args(chunk.args) {
    const int64_t x_offset = args.all_pairs ? quotient(index, chunk.y.count) : index;
    x = chunk.x.first + x_offset;
    y = chunk.y.first + (args.all_pairs ? index - x_offset * chunk.y.count : index);
    const Summary<S> of_x = start_summary<S>(args.x, x), of_y = start_summary<S>(args.y, y);
    valid = of_x.taint + of_y.taint == 0;
    rows = valid ? of_x.length : 1;
    columns = valid ? of_y.length : 1;
    band = Band::of(args.radius, rows, columns);
    slot = chunk.scratch + index * chunk.slot_bytes;
  }

  HK_FN S weight() const {
    return args.grad ? static_cast<const S*>(
                           args.grad)[x * args.x.output_stride + y * args.y.output_stride]
                     : 1;
  }
  HK_FN bool skipped() const { return (args.symmetric && x > y) || weight() == 0; }

  // An open end adds a last row that costs nothing, entered from above and left sideways.
  HK_FN int last_row() const { return rows - 1 + args.open_end; }
  HK_FN int last_diagonal() const { return last_row() + columns - 1; }
  HK_FN int first_on(int k) const {
    return greater(greater(0, k - columns + 1), (k - band.high + 1) >> 1);
  }
  HK_FN int last_on(int k) const { return lesser(lesser(last_row(), k), (k - band.low) >> 1); }

  HK_FN const S* x_plane() const {
    return chunk.x.values + (x - chunk.x.first) * args.channels * chunk.x.pitch + kMargin;
  }
  // Position i of this is frame k - i.
  HK_FN const S* y_plane(int k) const {
    return chunk.y.values + (y - chunk.y.first) * args.channels * chunk.y.pitch + kMargin +
           (args.y.time - 1 - k);
  }

  HK_FN S& total() const { return *reinterpret_cast<S*>(slot); }
  HK_FN char* state() const { return slot + 64; }
  HK_FN char* record() const { return state() + chunk.state_bytes; }
  // Position i of this is cell (i, k - i), in one of the record's tables.
  template <class T>
  HK_FN T* recorded(int table, int k) const {
    return reinterpret_cast<T*>(record()) + table * chunk.record_values() + kMargin +
           k * chunk.record_pitch() - first_on(k);
  }
  HK_FN Span* row_spans() const {
    return reinterpret_cast<Span*>(record() + chunk.record_values());
  }
  HK_FN Span* column_spans() const { return row_spans() + args.x.time; }
  HK_FN S* path_factors() const {
    return reinterpret_cast<S*>(row_spans() + chunk.diagonals());
  }  // by diagonal
  HK_FN S* gradient_planes(bool of_y) const {
    return reinterpret_cast<S*>(record()) + chunk.soft_tables() * chunk.record_values() +
           of_y * int64_t{args.channels} * chunk.x.pitch;
  }
  HK_FN Span* diagonal_spans() const {
    return reinterpret_cast<Span*>(gradient_planes(true) + int64_t{args.channels} * chunk.y.pitch);
  }
};

}  // namespace hk::HK_TARGET
