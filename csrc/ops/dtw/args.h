#pragma once

#include "core/common/device.h"

namespace hk {

struct SeriesBatch {
  const void* values;      // [count, time, channels] in the compute type
  const int64_t* lengths;  // may be null
  int64_t count;
  int time;
  int64_t output_stride;
};

enum class Metric { squared, euclidean, manhattan, given };

// What a DTW call computes, apart from its data.
struct Recurrence {
  static constexpr int kNoBand = -1;
  static constexpr int kMaxTime = 1 << 24;  // diagonals are numbered exactly in float32

  Metric metric;
  int radius;
  double itakura;  // the steepest slope; 0 for no parallelogram
  double gamma, penalty, diagonal_weight;
  bool open_begin, open_end;
  bool monotonic;  // every step advances x

  HK_FN bool banded() const { return radius != kNoBand; }
  HK_FN bool open() const { return open_begin || open_end; }
  HK_FN bool has_plain_steps() const {
    return !itakura && !penalty && diagonal_weight == 1 && !open() && !monotonic;
  }
};

struct DtwJob : Recurrence {
  SeriesBatch x, y;
  int channels;
  int64_t memory_limit;
  DType dtype;     // the compute type
  bool symmetric;  // y is x, and only x <= y is computed
  void* output;    // the totals, in the compute type; may be null if something else is asked for
};

// Hard DTW of all pairs, a pair per lane or group of lanes. Precondition: not monotonic.
struct DtwMatrix : DtwJob {
  // The same job with the roles of x and y exchanged. Precondition: no open end.
  DtwMatrix exchanged() const {
    DtwMatrix other = *this;
    other.x = y;
    other.y = x;
    return other;
  }
};

// Any DTW, with lanes along a pair's anti-diagonals, and what follows from its alignments. With
// Metric::given, x.values holds the costs [count, x.time, y.time].
struct DtwPairs : DtwJob {
  bool all_pairs;  // or x[i] with y[i]
  // For the self terms of a divergence: a pair's window is wider on each side by the difference
  // between its length and that of its rival in this batch, whose values are not read. Else no
  // series.
  SeriesBatch rivals;
  int length_gap;    // no pair's band is wider than twice the radius by more
  const void* grad;  // of each total, in the compute type; null for ones
  // Null, or [count, x.time, y.time] in the compute type: the gradients are then those of the soft
  // alignments' product with this, and not of the totals.
  const void* direction;
  // Each may be null. Gradients are added to, in the compute type.
  void *x_grad, *y_grad;
  void* alignments;  // [count, x.time, y.time] in the compute type
  int32_t* spans;    // [count, x.time, 2]: the first and last column of a hard path in each row

  HK_FN bool traces() const { return x_grad || y_grad || alignments || spans; }
};

HK_KERNEL(DtwMatrix)
HK_KERNEL(DtwPairs)

}  // namespace hk
