// The search of Rakthanmanon et al., "Searching and mining trillions of time series subsequences
// under dynamic time warping" (KDD 2012), written from the paper as a peer: one thread, scalars,
// float64. Normalisation just in time, LB_Kim on three frames at each end, LB_Keogh both ways in
// the order of the query's largest values, and DTW that is abandoned with the tighter one's rest.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace {

using Values = std::vector<double>;

double squared(double value) { return value * value; }
double outside(double value, double low, double high) {
  return squared(value - std::min(std::max(value, low), high));
}

// Lemire's streaming extremes.
void envelope(const double* values, long count, long radius, Values& lows, Values& highs) {
  std::vector<int> rising(count), falling(count);
  long rising_first = 0, rising_end = 0, falling_first = 0, falling_end = 0;
  for (long next = 0; next < count + radius; ++next) {
    if (next < count) {
      const double value = values[next];
      while (rising_end > rising_first && values[rising[rising_end - 1]] >= value) --rising_end;
      while (falling_end > falling_first && values[falling[falling_end - 1]] <= value)
        --falling_end;
      rising[rising_end++] = falling[falling_end++] = next;
    }
    if (const long i = next - radius; i >= 0) {
      rising_first += rising[rising_first] < i - radius;
      falling_first += falling[falling_first] < i - radius;
      lows[i] = values[rising[rising_first]], highs[i] = values[falling[falling_first]];
    }
  }
}

class Search {
 public:
  Search(const double* query, int length, int radius)
      : m(length), r(radius), q(query, query + m), order(m), row(m + 1) {
    const double mean = std::accumulate(q.begin(), q.end(), 0.0) / m;
    double variance = 0;
    for (double value : q) variance += squared(value - mean) / m;
    for (double& value : q) value = (value - mean) / std::sqrt(variance);
    Values lows(m), highs(m);
    envelope(q.data(), m, r, lows, highs);
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(),
              [&](int a, int b) { return std::abs(q[a]) > std::abs(q[b]); });
    for (int i : order) sorted.push_back({q[i], lows[i], highs[i]});
    window = by_query = by_window = Values(m);
    rest = Values(m + r + 2);
  }

  // The running sums start afresh in each call, which limits their drift.
  void scan(const double* stream, long count, long first) {
    Values lows(count), highs(count);
    envelope(stream, count, r, lows, highs);
    double sum = 0, squares = 0;
    for (long end = 0; end < count; ++end) {
      sum += stream[end], squares += squared(stream[end]);
      const long start = end - m + 1;
      if (start < 0) continue;
      mean = sum / m, scale = 1 / std::sqrt(squares / m - mean * mean);
      const double cost = cascade(stream + start, &lows[start], &highs[start]);
      if (cost < best) best = cost, place = first + start;
      sum -= stream[start], squares -= squared(stream[start]);
    }
  }

  double best = INFINITY;
  long place = -1;

 private:
  double normal(double value) const { return (value - mean) * scale; }

  double cascade(const double* x, const double* lows, const double* highs) {
    if (kim(x) >= best) return INFINITY;
    double first = 0, second = 0;
    for (int k = 0; k < m; ++k) {
      first += by_query[order[k]] = outside(normal(x[order[k]]), sorted[k].low, sorted[k].high);
      if (first >= best) return INFINITY;
    }
    for (int k = 0; k < m; ++k) {
      const int i = order[k];
      second += by_window[i] = outside(sorted[k].value, normal(lows[i]), normal(highs[i]));
      if (second >= best) return INFINITY;
    }
    const Values& terms = first > second ? by_query : by_window;
    for (int i = m - 1; i >= 0; --i) rest[i] = rest[i + 1] + terms[i], window[i] = normal(x[i]);
    return align();
  }

  double kim(const double* x) const {
    double bound = 0;
#pragma GCC unroll 3
    for (int depth = 0; depth < 3; ++depth) {
#pragma GCC unroll 2
      for (int end = 0; end < 2; ++end) {
        const auto at = [&](int i) { return end ? m - 1 - i : i; };
        const auto cost = [&](int i, int j) { return squared(normal(x[at(i)]) - q[at(j)]); };
        double least = cost(depth, depth);
        for (int i = 0; i < depth; ++i) least = std::min({least, cost(i, depth), cost(depth, i)});
        bound += least;
      }
      if (bound >= best) break;
    }
    return bound;
  }

  double align() {
    std::fill(row.begin(), row.end(), INFINITY);
    row[0] = 0;  // row[j + 1] is column j
    for (int i = 0; i < m; ++i) {
      const int begin = std::max(0, i - r), end = std::min(m, i + r + 1);
      double diagonal = row[begin], left = row[0] = INFINITY, least = INFINITY;
      for (int j = begin; j < end; ++j) {
        const double up = row[j + 1];
        row[j + 1] = left = squared(window[i] - q[j]) + std::min(std::min(diagonal, up), left);
        diagonal = up, least = std::min(least, left);
      }
      if (least + rest[i + r + 1] >= best) return INFINITY;
    }
    return row[m];
  }

  struct Frame {
    double value, low, high;
  };

  const int m, r;
  Values q;
  std::vector<int> order;
  std::vector<Frame> sorted;
  Values row, window, by_query, by_window, rest;
  double mean, scale;
};

}  // namespace

// Gives the start of the best window, and writes its cost. The query has at least six frames.
extern "C" long best_window(const double* query, int length, const double* stream, long count,
                            int radius, double* cost) {
  constexpr long kEpoch = 100'000;
  Search search(query, length, radius);
  for (long first = 0; first + length <= count; first += kEpoch) {
    search.scan(stream + first, std::min(kEpoch + length - 1, count - first), first);
  }
  *cost = search.best;
  return search.place;
}
