// Sweeps a pair's strips on one CPU thread. A step is one long chain of operations, so on the way
// down several strips go together, and their chains overlap.
#pragma once

#include <array>
#include <climits>

#include "ops/dtw/cells.h"
#include "ops/dtw/cpu_relay.h"
#include "ops/dtw/cpu_tile_costs.h"

namespace hk::HK_TARGET {

// Lanes First to First + lanes - 1 of a followed by b.
template <int First, class V, size_t... Lane>
HK_FN V lanes_from(V a, V b, std::index_sequence<Lane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, (First + Lane)...);
#else
  return V(__builtin_shuffle(Mask<V>(a), Mask<V>(b), Mask<V>{(First + Lane)...}));
#endif
}

template <int First, class V, int Parts>
HK_FN Link<V, Parts> lanes_from(const Link<V, Parts>& a, const Link<V, Parts>& b) {
  Link<V, Parts> joined;
  HK_UNROLL
  for (int part = 0; part < Parts; ++part) {
    joined.parts[part] =
        lanes_from<First>(a.parts[part], b.parts[part], std::make_index_sequence<kLanes<V>>{});
  }
  return joined;
}

template <class S>
HK_FN void store_output(S* target, Pack<S> values) {
  store(target, values);
}

template <class V>
HK_FN void store_output(int8_t* target, V steps) {
  const auto words = cast_lanes<Vector<int32_t, kLanes<V>>>(steps);
#ifdef __AVX2__
  if constexpr (sizeof(words) == 32) {  // GCC would go lane by lane
    const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(__m256i(words)),
                                           _mm256_extracti128_si256(__m256i(words), 1));
    return _mm_storeu_si64(target, _mm_packs_epi16(shorts, shorts));
  }
#endif
  const auto bytes = cast_lanes<Vector<int8_t, kLanes<V>>>(words);
  memcpy(target, &bytes, kLanes<V>);
}

// Where one strip's cells read and write in one block.
template <class S, class Cells>
struct TileAccess {
  using V = Pack<S>;
  const S* inputs[Cells::kInputs];
  typename Cells::Output* outputs[Cells::kOutputs + 1];

  HK_FN void point_at(const Pair<S>& pair, int strip, int block, const S* costs = nullptr) {
    HK_UNROLL
    for (int n = 0; n < Cells::kInputs; ++n)
      inputs[n] = costs ? costs : pair.tile(Cells::reads(n), strip, block);
    HK_UNROLL
    for (int n = 0; n < Cells::kOutputs; ++n)
      outputs[n] = pair.template tile<typename Cells::Output>(Cells::kWrites + n, strip, block);
  }

  HK_FN void read(int step, V* values) const {
    HK_UNROLL
    for (int n = 0; n < Cells::kInputs; ++n) values[n] = load<V>(inputs[n] + step * kLanes<V>);
  }
  HK_FN void write(int step, const V* values) const {
    HK_UNROLL
    for (int n = 0; n < Cells::kOutputs; ++n)
      store_output(outputs[n] + step * kLanes<V>, values[n]);
  }
};

// Some strips' side of the seam, which they read a diagonal late and overwrite as they go.
template <class S, class Cells>
class SeamAccess {
  using Scalars = Link<S, Cells::kParts>;
  using Packs = Link<Pack<S>, Cells::kParts>;

 public:
  // `earlier` is the diagonal before their first step.
  HK_FN SeamAccess(const Pair<S>& pair, int strip, int strips, int neighbour, int earlier)
      : seam_(pair.template seam_above<Scalars>(strip)),
        target_(pair.template seam_above<Scalars>(strip + strips)),
        written_(pair.seam_of(neighbour)),
        outside_(Cells::outside(pair, strip)),
        carried_(at(earlier)) {}

  // Gives the neighbour's link from the diagonal before k, in every lane.
  HK_FN Packs take(int k) {
    Packs link;
    HK_UNROLL
    for (int n = 0; n < Cells::kParts; ++n) link.parts[n] = splat<Pack<S>>(carried_.parts[n]);
    carried_ = at(k);
    return link;
  }

  HK_FN void put(int k, const Packs& link, int lane) const {
    HK_UNROLL
    for (int n = 0; n < Cells::kParts; ++n) target_[k].parts[n] = link.parts[n][lane];
  }

  // Whether nothing flows in at these diagonals. If so, they pass nothing on.
  HK_FN bool skip_if_quiet(int first, int count) {
    bool quiet = carried_.parts[0] == 0;
    for (int k = greater(first + 1, written_.first); k < lesser(first + count, written_.last + 1);
         ++k)
      quiet &= seam_[k].parts[0] == 0;
    if (!quiet) return false;
    carried_ = at(first);
    for (int k = first; k < first + kSide<S>; ++k) target_[k] = {};
    return true;
  }

 private:
  HK_FN Scalars at(int k) const { return written_.has(k) ? seam_[k] : outside_; }

  const Scalars* const seam_;
  Scalars* const target_;
  const Span written_;
  const Scalars outside_;
  Scalars carried_;
};

template <class Cells, class S, size_t... Strip>
HK_FN std::array<Cells, sizeof...(Strip)> cells_of(const Pair<S>& pair, int first,
                                                   std::index_sequence<Strip...>) {
  return {Cells(pair, counting_from<Pack<S>>((first + Strip) * kSide<S>))...};
}

// Sweeps strips [first, end), Strips at a time while there are as many. If the pair's last is among
// them, returns its last cell's value, which means nothing after an interrupt.
template <class Cells, int Strips, class S>
__attribute__((noinline)) S sweep_down(const Pair<S>& pair, Relay& relay, int first, int end) {
  using V = Pack<S>;
  using Tiles = TileAccess<S, Cells>[Strips];
  constexpr int kRows = kSide<S>;
  constexpr bool kMakesCosts = Cells::kWrites != kChanges;
  // Only hard cells are so quick that storing their costs takes as long.
  constexpr bool kSparesCosts = Cells::kParts == 1 && Strips == kMostTogether;
  // For a strip that has not begun or has ended.
  V blank[kRows], unused[kRows];
  for (V& values : blank) values = kMakesCosts ? infinity<V>() : V{};

  for (; first + Strips <= end; first += Strips) {
    const Span blocks{pair.blocks_of(first).first, pair.blocks_of(first + Strips - 1).last};
    int* const progress = pair.progress(first + Strips - 1);
    // Returns the last block of the leg that starts here, once the strips above are past it.
    const auto start_leg = [&](int block) {
      const int last = lesser(block + Relay::kLeg - 1, blocks.last);
      if (first > pair.chunk.pass.first) relay.wait_for(pair.progress(first - 1), last + 1);
      const int64_t steps = (last + 1 - block) * Strips * kRows;
      return relay.interrupt.requested(steps * (pair.args.channels + 8)) ? -1 : last;
    };
    CostTiles<S, Strips> costs(pair, first);
    int leg_end = start_leg(blocks.first);
    if (leg_end < 0) return 0;
    auto cells = cells_of<Cells>(pair, first, std::make_index_sequence<Strips>{});
    SeamAccess<S, Cells> seam(pair, first, Strips, first - 1, blocks.first * kRows - 1);

    const auto take_steps = [&](int block, int steps, const Tiles& tiles,
                                const auto& read) __attribute__((always_inline)) {
      for (int step = 0; step < steps; ++step) {
        const unsigned k = block * kRows + step;
        const auto entering = seam.take(k);
        V inputs[Strips][Cells::kInputs], outputs[Strips][Cells::kOutputs + 1];
        HK_UNROLL
        for (int s = 0; s < Strips; ++s) read(s, step, inputs[s]);
        HK_UNROLL
        for (int s = Strips - 1; s >= 0; --s) {
          const auto above = lanes_from<kRows - 1>(s ? cells[s - 1].link : entering, cells[s].link);
          cells[s].step(k, above, inputs[s], outputs[s]);
        }
        HK_UNROLL
        for (int s = 0; s < Strips; ++s) tiles[s].write(step, outputs[s]);
        seam.put(k, cells[Strips - 1].link, kRows - 1);
      }
    };

    for (int block = blocks.first; block <= blocks.last;) {
      if (block > leg_end) {
        Relay::publish(progress, block);
        if ((leg_end = start_leg(block)) < 0) return 0;
      }
      Tiles tiles;
      if constexpr (kSparesCosts) {
        const int last = lesser(leg_end, pair.blocks_of(first).last);
        if (const int plain = costs.plain_blocks(block, last); plain > 0) {
          HK_UNROLL
          for (int s = 0; s < Strips; ++s)
            tiles[s].point_at(pair, first + s, block, reinterpret_cast<S*>(blank));
          const auto cost_at = costs.plain_costs(block);
          take_steps(block, plain * kRows, tiles,
                     [&](int s, int step, V* inputs) { inputs[0] = cost_at(s, step); });
          block += plain;
          continue;
        }
      }
      if (kMakesCosts) costs.advance_to(block);
      HK_UNROLL
      for (int s = 0; s < Strips; ++s) {
        if (!pair.blocks_of(first + s).has(block)) {
          for (auto& input : tiles[s].inputs) input = reinterpret_cast<S*>(blank);
          for (auto& output : tiles[s].outputs)
            output = reinterpret_cast<typename Cells::Output*>(unused);
          continue;
        }
        tiles[s].point_at(pair, first + s, block, kMakesCosts ? costs.tile(s, block) : nullptr);
        if (!kMakesCosts)
          gather_tile(pair, pair.args.direction, first + s, block,
                      pair.tile(kChanges, first + s, block));
        if (kMakesCosts && Cells::kOutputs == 2 && pair.chunk.keeps_costs())
          memcpy(pair.tile(kCosts, first + s, block), costs.tile(s, block), sizeof(blank));
      }
      take_steps(block, pair.steps_in(block), tiles,
                 [&](int s, int step, V* inputs) { tiles[s].read(step, inputs); });
      ++block;
    }
    Relay::publish(progress, INT_MAX);
    if constexpr (kMakesCosts) {
      if (first + Strips == pair.strips()) return cells[Strips - 1].total(pair.last_row() % kRows);
    }
  }
  if constexpr (Strips > 1) return sweep_down<Cells, Strips / 2>(pair, relay, first, end);
  return 0;
}

// The way back. It skips the tiles that no flow reaches.
template <class Cells, class S>
__attribute__((noinline)) void sweep_up(const Pair<S>& pair) {
  using V = Pack<S>;
  constexpr int kRows = kSide<S>;
  for (int strip = pair.strips() - 1; strip >= 0; --strip) {
    Cells cells(pair, counting_from<V>(strip * kRows));
    const Span blocks = pair.blocks_of(strip);
    SeamAccess<S, Cells> seam(pair, strip, 1, strip + 1, (blocks.last + 1) * kRows);
    bool idle = all_lanes(cells.idle());
    for (int block = blocks.last; block >= blocks.first; --block) {
      const int steps = pair.steps_in(block), first = block * kRows;
      pair.crossed(strip, block) = !(idle && seam.skip_if_quiet(first, steps));
      if (!pair.crossed(strip, block)) continue;
      TileAccess<S, Cells> tile;
      tile.point_at(pair, strip, block);
      V inputs[Cells::kInputs], slope{};
      for (int step = steps; step < kRows; ++step) tile.write(step, &slope);
      for (int step = steps - 1; step >= 0; --step) {
        tile.read(step, inputs);
        cells.step(step, lanes_from<1>(cells.link, seam.take(first + step)), inputs, &slope);
        tile.write(step, &slope);
        seam.put(first + step, cells.link, 0);
      }
      idle = all_lanes(cells.idle());
    }
  }
}

}  // namespace hk::HK_TARGET
