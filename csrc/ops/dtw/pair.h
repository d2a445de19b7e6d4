// One pair as the pairwise kernels see it, and where a chunk of such pairs keeps its scratch.
//
// A strip is as many rows as there are lanes: a pack on the CPU, a warp on CUDA. Its lanes move
// along the anti-diagonals together, so at step k the lane of row i is on cell (i, k - i). A tile
// is a strip's cells on as many diagonals as it has rows, stored as [diagonal][lane]. Block b is
// the diagonals from b * side on. A strip hands its last row to the next one through the seam.
//
// A hard path is read from a record of each cell's step. Where that would be too large, only some
// seams are kept, as checkpoints, and the strips below each are swept again as the path gets there.
#pragma once

#include "ops/dtw/summary.h"

#ifdef HK_PACK_BYTES
#include "core/simd/pack.h"
#endif

namespace hk::HK_TARGET {

#ifdef HK_PACK_BYTES
template <class S>
using Lanes = Pack<S>;
template <class S>
constexpr int kSide = kLanes<Pack<S>>;
constexpr int kMostTogether = 4;  // strips that are swept as one
#else
template <class S>
using Lanes = S;
template <class S>
constexpr int kSide = 32;
constexpr int kMostTogether = 1;
#endif
template <class S>
constexpr int kTileCells = kSide<S> * kSide<S>;

// The tables of tiles that soft-DTW keeps for the way back.
enum Table {
  kCosts = -1,   // not a table of its own, unless they are needed twice
  kSlopes = 0,   // in the end, the derivative of the total by each cost
  kSteps = 0,    // until then this and the next: how likely the two worse steps are
  kChanges = 2,  // this and the next: how their probabilities change along a direction
};

// What a pair's costs hold that the sweeps would lose.
enum Fault { kHasNan = 1, kHasMinusInfinity = 2 };

template <class S>
HK_FN int fault_of(S cost) {
  return cost != cost ? kHasNan : (cost == -S(INFINITY) ? kHasMinusInfinity : 0);
}

// Series [first, first + count). The CPU copies them to planes [series][channel][time], zero past
// their lengths. Those of y run backwards, so that along a diagonal both are read forwards.
template <class S>
struct SeriesRange {
  static constexpr int kMargin = 2 * kSide<S>;  // lanes reach this far past a plane's frames
  int64_t first, count;
  S* planes;
  int pitch;  // 0 on CUDA

  // Where frame 0 is in a plane that runs backwards.
  static HK_FN int backward_origin(int time) { return kMargin + round_up(time, kSide<S>) - 1; }
};

// One sweep down strips [first, first + count) of every pair.
struct Pass {
  static constexpr int kNoCheckpoints = Recurrence::kMaxTime;
  int first, count;
  int spacing;     // strips from one checkpoint to the next
  int checkpoint;  // the one above the first strip; 0 for the top of the matrix
  bool records;
  bool again;  // the totals are known, and the paths are being traced
};

// How far back a hard path has been traced: its next cell, and the column of the one before.
struct Cursor {
  int row, column, column_seen;
};

template <class S>
struct PairChunk {
  // Strips that are swept together all start with the first, which is this many blocks early.
  static constexpr int kEarlyBlocks = 2 * (kMostTogether - 1);
  DtwPairs args;
  SeriesRange<S> x, y;
  int strips, tiles;  // the most that a pair has, and that a strip has
  int panel;  // strips whose costs are stored at once, unless the tables hold them; may be 0
  // A hard record holds `recorded` strips. A longer run is cut into at most `fan` shorter ones.
  int recorded, fan = 2, checkpoints = 0;
  Pass pass;
  char* scratch;
  // Each pair has a slot of the scratch memory. These are bytes from its start.
  int64_t seam_at, checkpoints_at, panel_at, record_at, notes_at, slot_bytes;

  // Worked out here, as a GPU would redo them in its loops, in slow float64.
  S halving, halvings;          // the cost that halves a path's odds, and its inverse
  S penalty, sideways, weight;  // `sideways` is the penalty of a step that leaves x where it is
  bool has_tables;

  explicit PairChunk(const DtwPairs& given)
      : args(given),
        x{},
        y{},
        halving(args.gamma * M_LN2),
        halvings(args.gamma ? M_LOG2E / args.gamma : 0),
        penalty(args.penalty),
        sideways(args.monotonic ? INFINITY : args.penalty),
        weight(args.diagonal_weight),
        has_tables(args.gamma && args.traces()) {
    constexpr int kRows = kSide<S>;
    recorded = strips = ceil_div(args.x.time + args.open_end, kRows);
    tiles = ceil_div(args.y.time + kRows - 1, kRows);
    if (args.banded())
      tiles = lesser<int64_t>(tiles, ceil_div(2 * args.radius + args.length_gap, kRows) + 3);
    pass = {0, strips, Pass::kNoCheckpoints, 0, args.traces(), false};
  }

  HK_FN int64_t slots() const { return args.all_pairs ? x.count * y.count : x.count; }
  HK_FN int diagonals() const { return args.x.time + args.y.time; }
  HK_FN int64_t strip_cells() const { return int64_t{tiles} * kTileCells<S>; }
  HK_FN int checkpoint_values() const { return (tiles + kEarlyBlocks) * kSide<S>; }
  int64_t plane_bytes(bool of_y) const {
    return int64_t{args.channels} * (of_y ? y : x).pitch * sizeof(S);
  }
  HK_FN bool has_gradients() const { return args.x_grad || args.y_grad; }
  // The gradient of a Euclidean cost divides by it.
  HK_FN bool keeps_costs() const { return args.metric == Metric::euclidean && has_gradients(); }
  HK_FN int tables() const { return (args.direction ? 4 : 2) + keeps_costs(); }

  // Fits a hard record and its checkpoints within the memory limit and `most` bytes, or as near as
  // may be. Each level of checkpoints costs about half a sweep, so it takes the fewest.
  void fit_record(int64_t most) {
    if (args.gamma || !args.traces()) return;
    recorded = 0;
    lay_out(0);
    const int64_t left = args.memory_limit - slot_bytes - plane_bytes(false) - plane_bytes(true);
    const int64_t room = greater(lesser(left, most), int64_t{16} * diagonals());
    const int64_t checkpoint_bytes = checkpoint_values() * sizeof(S);
    const auto fits = [&](int levels, int parts) {
      fan = parts;
      checkpoints = levels * (fan - 1);
      const int64_t shortest = std::ceil(strips / std::pow(fan, levels));
      recorded = lesser<int64_t>(strips, round_up(shortest, kMostTogether));
      return recorded * strip_cells() + checkpoints * checkpoint_bytes <= room;
    };
    for (int levels = 0; !fits(levels, 2) && recorded > kMostTogether; ++levels) {
      for (int parts = 3; levels && levels * (parts - 1) * checkpoint_bytes < room; ++parts) {
        if (fits(levels, parts)) return;
      }
    }
  }

  // A slot starts with the total, the faults, the cursor and each strip's progress. The record of
  // hard DTW is a byte a cell, and its notes are the path's spans and factors. The record of
  // soft-DTW is its tables, and its notes are the pair's two gradients and a flag for each tile.
  void lay_out(int panel_strips) {
    panel = panel_strips;
    const int64_t cells = strips * strip_cells();
    int64_t record = 0, notes = 0;
    if (has_tables) {
      record = tables() * cells * sizeof(S);
      notes =
          (gradient_values(false) + gradient_values(true)) * sizeof(S) + int64_t{strips} * tiles;
    } else if (args.traces()) {
      record = recorded * strip_cells();
      notes = diagonals() * (sizeof(Span) + sizeof(S));
    }
    seam_at = round_up(24 + strips * sizeof(int), 64);
    checkpoints_at = seam_at + round_up(diagonals(), 32) * (args.gamma ? 4 : 1) * sizeof(S);
    panel_at =
        checkpoints_at + round_up(int64_t{checkpoints} * checkpoint_values(), 16) * sizeof(S);
    record_at = panel_at + (has_tables ? 0 : panel * strip_cells() * sizeof(S));
    notes_at = record_at + round_up(record, 64);
    slot_bytes = notes_at + round_up(notes, 64);
  }

  // The CPU sums the gradient of y in planes; all others are [time][channel].
  HK_FN int64_t gradient_values(bool of_y) const {
    const int frames = of_y ? greater(y.pitch, args.y.time) : args.x.time;
    return has_gradients() ? round_up(int64_t{frames} * args.channels, 16) : 0;
  }
};

template <class S>
struct Pair {
  static constexpr int kRows = kSide<S>;
  const PairChunk<S>& chunk;
  const DtwPairs& args;
  int64_t x, y;
  int rows, columns, slack;
  int reach;   // the last column that still matters
  bool valid;  // its lengths were
  Band band;
  char* slot;

  HK_FN Pair(const PairChunk<S>& chunk, int64_t x, int64_t y, int64_t slot_index)
      : chunk(chunk), args(chunk.args), x(x), y(y) {
    const Summary<S> of_x = start_summary<S>(args.x, x), of_y = start_summary<S>(args.y, y);
    valid = of_x.taint + of_y.taint == 0;
    rows = valid ? of_x.length : 1;
    columns = valid ? of_y.length : 1;
    slack = args.rivals.count ? std::abs(start_summary<S>(args.rivals, x).length - rows) : 0;
    slack *= valid;
    band = Band::of(args.radius + (args.banded() ? slack : 0), rows, columns);
    slot = chunk.scratch + slot_index * chunk.slot_bytes;
    reach = chunk.pass.again ? cursor().column : columns - 1;
  }

  static HK_FN Pair in_slot(const PairChunk<S>& chunk, int64_t index) {
    const int64_t x = chunk.args.all_pairs ? quotient(index, chunk.y.count) : index;
    const int64_t y = chunk.args.all_pairs ? index - x * chunk.y.count : index;
    return {chunk, chunk.x.first + x, chunk.y.first + y, index};
  }

  HK_FN S weight() const {
    const int64_t place = x * args.x.output_stride + y * args.y.output_stride;
    return args.grad ? static_cast<const S*>(args.grad)[place] : 1;
  }
  HK_FN bool skipped() const { return (args.symmetric && x > y) || weight() == 0; }
  HK_FN bool has_alignment() const { return !skipped() && total() - total() == 0; }
  HK_FN bool needs_sweep() const { return chunk.pass.again ? has_alignment() : !skipped(); }

  HK_FN int length(bool of_y) const { return of_y ? columns : rows; }
  HK_FN const S* frame(bool of_y, int index) const {
    const SeriesBatch& batch = of_y ? args.y : args.x;
    return static_cast<const S*>(batch.values) +
           ((of_y ? y : x) * batch.time + index) * args.channels;
  }
  // Cell (row, k - row) of this pair's matrix among [count, x.time, y.time].
  HK_FN const S* matrix_cell(const void* matrices, int row, int k) const {
    return static_cast<const S*>(matrices) + (x * args.x.time + row) * args.y.time + (k - row);
  }

  // An open end adds a last row that costs nothing, entered from above and left sideways.
  HK_FN int last_row() const { return rows - 1 + args.open_end; }
  HK_FN int last_diagonal() const { return last_row() + columns - 1; }
  HK_FN int strips() const { return last_row() / kRows + 1; }

  // The diagonals on which a row's cells are allowed. An open end's row has the window above it.
  HK_FN Span diagonals_of_row(int row) const {
    const Span window = window_of(args, lesser(row, rows - 1), rows, columns);
    const int last = row > last_row() ? -1 : row + lesser(window.last + slack, columns - 1);
    return {row + greater(window.first - slack, 0), last};
  }

  // Within a band, a strip starts a diagonal early, to take in its first cell's diagonal neighbour.
  HK_FN Span blocks_of(int strip) const {
    const int top = strip * kRows, bottom = lesser(top + kRows - 1, last_row());
    return {(top + greater(0, top + band.low - 1)) / kRows,
            (bottom + lesser(reach, bottom + band.high)) / kRows};
  }
  HK_FN int steps_in(int block) const { return lesser(kRows, last_diagonal() + 1 - block * kRows); }
  // The diagonals that a strip leaves in the seam; none if there is no such strip.
  HK_FN Span seam_of(int strip) const {
    if (strip < 0 || strip >= strips()) return {0, -1};
    const Span blocks = blocks_of(strip);
    return {blocks.first * kRows, lesser(last_diagonal(), (blocks.last + 1) * kRows - 1)};
  }

  HK_FN S& total() const { return *reinterpret_cast<S*>(slot); }
  HK_FN int& faults() const { return *reinterpret_cast<int*>(slot + 8); }
  HK_FN Cursor& cursor() const { return *reinterpret_cast<Cursor*>(slot + 12); }
  HK_FN int* progress(int strip) const { return reinterpret_cast<int*>(slot + 24) + strip; }
  // By diagonal. All strips share one, but for those below a checkpoint.
  template <class Link>
  HK_FN Link* seam_above(int strip) const {
    const Pass& pass = chunk.pass;
    if (sizeof(Link) > sizeof(S) || !chunk.checkpoints || (strip - pass.first) % pass.spacing)
      return reinterpret_cast<Link*>(slot + chunk.seam_at);
    const int64_t index = pass.checkpoint + (strip - pass.first) / pass.spacing - 1;
    return reinterpret_cast<Link*>(slot + chunk.checkpoints_at) +
           (index * chunk.checkpoint_values() -
            (blocks_of(strip - 1).first - chunk.kEarlyBlocks) * kRows);
  }

  // Takes the last cell's value.
  HK_FN void finish(S value) const {
    if (chunk.pass.again) return;
    total() = !valid || faults() & kHasNan ? NAN : (faults() ? -INFINITY : value);
    if (args.output) write_total(args, x, y, total());
  }

  HK_FN int64_t tile_number(int strip, int block) const {
    return int64_t{strip} * chunk.tiles + (block - blocks_of(strip).first);
  }
  // T is int8_t for the one table of hard DTW.
  template <class T = S>
  HK_FN T* tile(int table, int strip, int block) const {
    if (table == kCosts && !chunk.has_tables) {
      const int64_t earlier_panels = int64_t{strip / chunk.panel} * chunk.panel * chunk.tiles;
      return reinterpret_cast<T*>(slot + chunk.panel_at) +
             (tile_number(strip, block) - earlier_panels) * kTileCells<S>;
    }
    if (table == kCosts) table = chunk.keeps_costs() ? chunk.tables() - 1 : 0;
    const int64_t earlier_strips = int64_t{table} * chunk.strips - chunk.pass.first;
    return reinterpret_cast<T*>(slot + chunk.record_at) +
           (earlier_strips * chunk.tiles + tile_number(strip, block)) * kTileCells<S>;
  }

  HK_FN Span* row_spans() const { return reinterpret_cast<Span*>(slot + chunk.notes_at); }
  HK_FN Span* column_spans() const { return row_spans() + args.x.time; }
  // By diagonal.
  HK_FN S* path_factors() const { return reinterpret_cast<S*>(row_spans() + chunk.diagonals()); }

  HK_FN S* gradient(bool of_y) const {
    return reinterpret_cast<S*>(slot + chunk.notes_at) + of_y * chunk.gradient_values(false);
  }
  // Set for the tiles that paths of any weight cross. The slopes of the others are not stored.
  HK_FN bool& crossed(int strip, int block) const {
    const auto flags = reinterpret_cast<bool*>(gradient(true) + chunk.gradient_values(true));
    return flags[tile_number(strip, block)];
  }
  // Null where they are all zero.
  HK_FN const S* slopes(int strip, int block) const {
    const bool any = blocks_of(strip).has(block) && crossed(strip, block);
    return any ? tile(kSlopes, strip, block) : nullptr;
  }
};

}  // namespace hk::HK_TARGET
