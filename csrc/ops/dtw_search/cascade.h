// One query against a candidate in each lane, for both devices: two lower bounds, then the
// recurrence over only those cells from which a path may still end within a limit.
#pragma once

#include "core/simd/across.h"
#include "ops/dtw_search/bounds.h"

namespace hk::HK_TARGET {

constexpr int kStripRows = 8;  // enough cells in a column to hide the latency of the next

// A table by column - row, with 0 inside the band and infinity outside, as far as a strip reaches.
HK_FN int band_table_size(const DtwSearch& args) { return 2 * (args.radius + kStripRows) + 1; }

template <class S>
HK_FN S band_table_entry(const DtwSearch& args, int place) {
  return place < kStripRows || place > kStripRows + 2 * args.radius ? INFINITY : 0;
}

// Scratch holds values of V that lie `Step` apart. `Single` is for one channel.
template <class V, int Step, bool Single>
class Cascade {
  using S = Scalar<V>;

  struct Array {
    V* data;

    HK_FN V& operator[](int64_t i) const { return data[i * Step]; }
    HK_FN Array operator+(int64_t i) const { return {data + i * Step}; }
  };

 public:
  HK_FN static int64_t scratch_size(const DtwSearch& args) {
    return args.size() + 4 * (args.time + int64_t{1});
  }

  // The candidates' frames are the first args.size() values of the scratch.
  HK_FN Cascade(const DtwSearch& args, const Query<S>& query, const S* band_table, V* scratch)
      : query_(query),
        outside_(band_table + kStripRows + args.radius),
        time_(args.time),
        channels_(args.channels),
        radius_(args.radius),
        banded_(args.banded),
        frames_{scratch},
        from_column_(frames_ + args.size()),
        from_row_(from_column_ + (time_ + 1)),
        top_(from_row_ + (time_ + 2)),
        spare_(top_ + time_) {}

  HK_FN void standardize() const {
    for (int d = 0; d < channels(); ++d) {
      const Strided<V> values{&frames_[d], int64_t{Step} * channels()};
      const auto standardized = Standardizer<V>::of(values, time_);
      for (int i = 0; i < time_; ++i) values[i] = standardized(values[i]);
    }
  }

  // Not finite for a candidate that is not.
  HK_FN V bound_by_columns() const {
    V sum = from_column_[time_] = V{};
    const auto add = [&](int j, bool corner) {
      V cost = query_.column_cost(frames_[at(j, 0)], at(j, 0), corner);
      HK_ROLLED
      for (int d = 1, count = channels(); d < count; ++d)
        cost += query_.column_cost(frames_[at(j, d)], at(j, d), corner);
      from_column_[j] = sum +=
          in_register(cost);  // an addition has half the latency of a fused one
    };
    if (time_ > 1) add(time_ - 1, true);
    for (int j = time_ - 2; j > 0; --j) add(j, false);
    add(0, true);
    return sum;
  }

  // What the rows add to that: a cell also costs the distance from the query to the candidate's
  // projection on its envelope (LB_Improved, Lemire 2009).
  HK_FN V bound_by_rows() const {
    for (int d = 0; d < channels(); ++d) {
      for_envelope(
          time_, radius_, [&](int j) { return query_.projected(frames_[at(j, d)], at(j, d)); },
          top_, spare_,
          [&](int i, V low, V high) {
            const V value = splat<V>(query_.frames[at(i, d)]);
            const V cost = channel_cost<false>(value - nearest_within(value, low, high));
            from_row_[i] = d ? from_row_[i] + cost : cost;
          });
    }
    V sum = from_row_[time_] = from_row_[time_ - 1] = V{};  // the corners are counted already
    for (int i = time_ - 2; i > 0; --i) from_row_[i] = sum += from_row_[i];
    return sum;
  }

  // After both bounds. Exact in each lane whose cost is within its limit, and too high elsewhere.
  HK_FN V cost(V limit) {
    if constexpr (Single) {
      if (!banded_) return sweep<false>(limit);
    }
    return sweep<true>(limit);
  }

  HK_FN int64_t cells_computed() const { return cells_; }

 private:
  HK_FN int channels() const { return Single ? 1 : channels_; }
  HK_FN int64_t at(int frame, int channel) const { return int64_t{frame} * channels() + channel; }

  HK_FN bool is_alive(V cell, int column, V room) const {
    return lanes_at_most(cell + from_column_[column + 1], room);
  }

  template <bool Banded>
  HK_FN V sweep(V limit) {
    top_[-1] = V{};
    for (int j = 0; j < time_; ++j) top_[j] = infinity<V>();
    Span alive{-1, -1};
    for (int row = 0; row < time_;) {
      const int left = time_ - row, next = row + (left >= kStripRows ? kStripRows
                                                  : left >= 3        ? 3
                                                                     : 1);
      const V room = limit - from_row_[next];
      alive = left >= kStripRows ? strip<kStripRows, Banded>(row, alive, room)
              : left >= 3        ? strip<3, Banded>(row, alive, room)
                                 : strip<1, Banded>(row, alive, room);
      cells_ += int64_t{next - row} * (alive.last - alive.first + 1);
      while (alive.first <= alive.last && !is_alive(top_[alive.first], alive.first, room)) {
        ++alive.first;
      }
      if (alive.first > alive.last) return infinity<V>();
      while (!is_alive(top_[alive.last], alive.last, room)) top_[alive.last--] = infinity<V>();
      row = next;
    }
    return top_[time_ - 1];
  }

  // Takes `top_`, which is infinite right of its living cells, Rows rows down. Gives the columns
  // that it wrote.
  template <int Rows, bool Banded>
  HK_FN Span strip(int row, Span above, V room) const {
    const int begin = greater(greater(above.first, 0), row - radius_);
    const int band_end = lesser(time_, row + Rows + radius_);
    const S* const x = query_.frames + at(row, 0);
    const S* const outside = outside_ - row;
    const Array top = top_, frames = frames_;
    V corner = begin > above.first ? top[begin - 1] : infinity<V>(), cells[Rows],
      first_channel[Rows];
    HK_UNROLL
    for (int r = 0; r < Rows; ++r)
      cells[r] = infinity<V>(), first_channel[r] = splat<V>(x[at(r, 0)]);

    int64_t j = begin;
    for (int end = above.last + Rows + 5;; end += 8) {
      HK_ROLLED
      for (end = lesser(end, band_end); j < end; ++j) {
        V costs[Rows];
        HK_UNROLL
        for (int r = 0; r < Rows; ++r)
          costs[r] = channel_cost<false>(frames[j * channels()] - first_channel[r]);
        HK_ROLLED
        for (int d = 1, count = channels(); d < count; ++d) {
          HK_UNROLL
          for (int r = 0; r < Rows; ++r)
            costs[r] += channel_cost<false>(frames[j * channels() + d] - x[at(r, d)]);
        }
        V diagonal = corner, up = corner = top[j];
        HK_UNROLL
        for (int r = 0; r < Rows; ++r) {
          if constexpr (Banded) costs[r] += outside[j - r];
          const V left = cells[r];
          cells[r] = up = costs[r] + least(diagonal, left, up);
          diagonal = left;
        }
        top[j] = up;
      }
      V best = cells[0];
      HK_UNROLL
      for (int r = 1; r < Rows; ++r) best = least(best, cells[r]);
      if (end == band_end || !is_alive(best, end - 1, room)) return {begin, end - 1};
    }
  }

  const Query<S> query_;
  const S* const outside_;
  const int time_, channels_, radius_;
  const bool banded_;
  // from_column_[j] and from_row_[i] bound what the columns from j and the rows from i will cost.
  const Array frames_, from_column_, from_row_, top_, spare_;
  int64_t cells_ = 0;
};

}  // namespace hk::HK_TARGET
