// A batch of series as the CPU kernel uses it: summarised, and ranked from longest to shortest so
// that the series in a pack have similar lengths.
#pragma once

#include <algorithm>

#include "core/simd/pack.h"
#include "ops/dtw/summary.h"

namespace hk::HK_TARGET {

template <class S>
class RankedSeries {
 public:
  struct Entry : Summary<S> {
    int64_t index;
    const S* frames;
    S* norms;  // of each centred frame; only with a centre
  };

  RankedSeries(const Device& device, const DtwJob& args, const SeriesBatch& batch, const S* centre)
      : entries_(device, batch.count * sizeof(Entry)),
        norms_(device, centre ? batch.count * batch.time * sizeof(S) : 0) {
    const int channels = args.channels;
    Entry* entries = entries_.as<Entry>();
    const int64_t size = int64_t{batch.time} * channels;
    parallel_for(batch.count, ceil_div(1 << 16, size), [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        entries[index] = {start_summary<S>(batch, index), index,
                          static_cast<const S*>(batch.values) + index * size,
                          centre ? norms_.as<S>() + index * batch.time : nullptr};
        summarize(entries[index], channels, centre);
        entries[index].taint = final_taint(args, entries[index].taint);
      }
    });
    if (!batch.lengths) return;
    std::sort(entries, entries + batch.count, [](const Entry& a, const Entry& b) {
      return a.length != b.length ? a.length > b.length : a.index < b.index;
    });
  }

  const Entry& operator[](int64_t rank) const { return entries_.as<Entry>()[rank]; }

 private:
  template <class Term>
  static S sum_over(int64_t count, const Term& term) {
    using V = Pack<S>;
    V lanes{};
    int64_t i = 0;
    for (; i + kLanes<V> <= count; i += kLanes<V>) lanes += term(V{}, i);
    S sum = sum_lanes(lanes);
    for (; i < count; ++i) sum += term(S{}, i);
    return sum;
  }

  static void summarize(Entry& entry, int64_t channels, const S* centre) {
    for (int frame = 0; centre && frame < entry.length; ++frame) {
      const S* values = entry.frames + frame * channels;
      entry.energy += entry.norms[frame] = sum_over(channels, [&](auto kind, int64_t d) {
        const auto offset = load<decltype(kind)>(values + d) - load<decltype(kind)>(centre + d);
        return offset * offset;
      });
    }
    if (centre && taint_of(entry.energy) == 0) return;  // so every value is finite
    entry.taint += sum_over(entry.length * channels, [&](auto kind, int64_t i) {
      return taint_of(load<decltype(kind)>(entry.frames + i));
    });
  }

  Allocation entries_, norms_;
};

}  // namespace hk::HK_TARGET
