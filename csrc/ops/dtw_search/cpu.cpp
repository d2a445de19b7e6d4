// A task takes a group of queries through a run of candidates, a tile at a time. Candidates that
// pass a bound wait in a queue until they fill a pack, so every stage runs with full lanes. Threads
// share each query's witnesses. Bound by vector arithmetic.
#include <atomic>
#include <mutex>
#include <vector>

#include "core/common/interrupt.h"
#include "ops/dtw_search/cascade.h"
#include "ops/dtw_search/cpu_sketch.h"
#include "ops/dtw_search/witnesses.h"

namespace hk::HK_TARGET {
namespace {

constexpr int kLargestGroup = 128;
constexpr int kBoundCells = 12;  // a frame of the bounds takes about as long as these
constexpr double kWorkPerThread = 1 << 20;

// What the threads share.
template <class S>
class Matches {
 public:
  explicit Matches(const DtwSearch& args) : args_(args), limits_(args.query_count) {
    for (int64_t query = 0; query < args.query_count; ++query) publish(query);
  }

  S limit(int64_t query) const { return limits_[query].load(std::memory_order_relaxed); }

  std::atomic<bool> given_up{false};

  void add(int64_t query, Pack<S> costs, const int64_t* candidates, unsigned lanes) {
    const std::lock_guard lock(mutexes_[query % std::size(mutexes_)]);
    Witnesses<S> witnesses(args_, query);
    for (unsigned left = lanes; left; left &= left - 1) {
      witnesses.offer(costs[__builtin_ctz(left)], args_.first + candidates[__builtin_ctz(left)]);
    }
    for (lanes &= lanes_at_most(costs, splat<Pack<S>>(witnesses.bound())); lanes;
         lanes &= lanes - 1) {
      const int64_t place = query * args_.count + args_.found[query]++;
      static_cast<S*>(args_.costs)[place] = costs[__builtin_ctz(lanes)];
      args_.indices[place] = args_.first + candidates[__builtin_ctz(lanes)];
    }
    publish(query);
  }

 private:
  void publish(int64_t query) {
    limits_[query].store(limit_for(args_, Witnesses<S>(args_, query).bound()),
                         std::memory_order_relaxed);
  }

  const DtwSearch& args_;
  std::vector<std::atomic<S>> limits_;
  std::mutex mutexes_[61];
};

// Where a worker's arrays lie in its scratch memory, in values.
template <class S>
struct Layout {
  SketchShape shape;
  int64_t group, per_query, sketch, band_table, queries, size;

  Layout(const DtwSearch& args, int threads)
      : shape(args), per_query(2 * args.size() + shape.query_size(args)) {
    const int64_t fitting = args.memory_limit / threads / (per_query * sizeof(S));
    const int64_t share =
        args.count > threads * shape.tile ? args.query_count : ceil_div(args.query_count, threads);
    group = even_block(share, lesser<int64_t>(fitting, kLargestGroup));
    sketch = Cascade<Pack<S>, 1, false>::scratch_size(args) * kLanes<Pack<S>>;
    band_table = sketch + shape.size(args);
    queries = band_table + band_table_size(args);
    size = round_up(queries + group * per_query, 16);
  }
};

template <class S>
class Worker {
  using V = Pack<S>;
  static constexpr int kCount = kLanes<V>;

  enum Stage { kSketch, kColumns, kRows };  // the bounds, in order

  // Candidates, each with the lower bound that it has passed.
  struct Queue {
    int size = 0;
    int64_t candidates[2 * kCount];
    S bounds[2 * kCount];

    void push(int64_t candidate, S bound) { candidates[size] = candidate, bounds[size++] = bound; }
    void drop_above(S limit) {
      for (int old = std::exchange(size, 0), i = 0; i < old; ++i) {
        if (bounds[i] <= limit) push(candidates[i], bounds[i]);
      }
    }
  };

 public:
  Worker(const DtwSearch& args, const Layout<S>& layout, Matches<S>& matches, Interrupt& interrupt,
         S* scratch)
      : args_(args),
        layout_(layout),
        matches_(matches),
        interrupt_(interrupt),
        scratch_(scratch),
        frames_(reinterpret_cast<V*>(scratch)),
        sketch_(args, layout.shape, scratch + layout.sketch) {
    memset(scratch + layout.sketch, 0, layout.shape.size(args) * sizeof(S));
    for (int place = 0; place < band_table_size(args); ++place) {
      scratch[layout.band_table + place] = band_table_entry<S>(args, place);
    }
  }

  // If `trial` is not 0, that many pairs decide whether pruning pays.
  void run(int64_t first_query, int64_t begin, int64_t end, int64_t trial) {
    first_query_ = first_query;
    const int queries = lesser(layout_.group, args_.query_count - first_query);
    for (int slot = 0; slot < queries; ++slot) {
      for (int d = 0; d < args_.channels; ++d) query(slot).fill_envelope(args_, d);
      sketch_.describe(query(slot), query_means(slot));
    }
    int64_t screened = 0;
    trial = lesser(trial, queries * (end - begin));
    for (int64_t first = begin; first < end; first += layout_.shape.tile) {
      const int64_t count = lesser(layout_.shape.tile, end - first);
      sketch_tile(first, count);
      for (int slot = 0; slot < queries; ++slot) {
        if (!screen(slot, first, count) || matches_.given_up) return;
        if (trial && (screened += count) >= trial) {
          trial = 0;
          if (cells_ > cells_without_pruning(screened)) matches_.given_up = true;
        }
      }
    }
    for (int slot = 0; slot < queries; ++slot) {
      for (const Stage stage : {kSketch, kColumns, kRows}) advance(slot, stage);
    }
  }

 private:
  double cells_without_pruning(int64_t pairs) const {
    return 0.8 * pairs / kCount * args_.time * lesser(args_.time, 2 * args_.radius + kStripRows);
  }
  S* envelope(int slot) const { return scratch_ + layout_.queries + slot * layout_.per_query; }
  S* query_means(int slot) const { return envelope(slot) + 2 * args_.size(); }
  Query<S> query(int slot) const { return {args_, first_query_ + slot, envelope(slot)}; }
  S limit(int slot) const { return matches_.limit(first_query_ + slot); }
  const S* frames_of(int64_t candidate) const {
    return static_cast<const S*>(args_.candidates) + candidate * args_.step;
  }

  // Idle lanes repeat the last candidate.
  template <class Candidate>
  void load_frames(int64_t count, const Candidate& candidate) {
    const S* rows[kCount];
    for (int64_t lane = 0; lane < kCount; ++lane)
      rows[lane] = frames_of(candidate(lesser(lane, count - 1)));
    interleave(rows, args_.size(), frames_);
  }

  void sketch_tile(int64_t first, int64_t count) {
    if (args_.slides()) return sketch_.of_windows(frames_of(first), count);
    for (int64_t t = 0; t < count; t += kCount) {
      load_frames(count - t, [&](int64_t lane) { return first + t + lane; });
      sketch_.of_pack(frames_, t);
    }
  }

  // False if interrupted.
  bool screen(int slot, int64_t first, int64_t count) {
    S* const roots = sketch_.root_bounds(query_means(slot), count);
    for (int64_t t = count; t < round_up(count, kCount); ++t) roots[t] = INFINITY;
    if (args_.excluded) {
      const int64_t own = args_.excluded[first_query_ + slot] - args_.first - first;
      if (own >= 0 && own < count) roots[own] = INFINITY;
    }
    if (limit(slot) == kLargest<S>) seed(slot, first, count, roots);
    Queue& queue = queues_[slot][kSketch];
    for (int64_t t = 0; t < count; t += kCount) {
      const V bounds = channel_cost<false>(load<V>(roots + t));
      unsigned lanes = lanes_at_most(bounds, splat<V>(limit(slot)));
      for (; lanes; lanes &= lanes - 1) {
        queue.push(first + t + __builtin_ctz(lanes), bounds[__builtin_ctz(lanes)]);
      }
      if (queue.size < kCount) continue;
      advance(slot, kSketch);
      if (interrupt_.requested(args_.size() * (args_.radius + 8))) return false;
    }
    return !interrupt_.requested(count * args_.channels);
  }

  // Starts with each lane's most promising candidate, which gives a tight limit early.
  void seed(int slot, int64_t first, int64_t count, S* roots) {
    V best = infinity<V>(), places{};
    for (int64_t t = 0; t < count; t += kCount) {
      const V root = load<V>(roots + t);
      places = root < best ? splat<V>(t / kCount) : places;
      best = lesser(root, best);
    }

    for (int lane = 0; lane < kCount; ++lane) {
      const int64_t t = int64_t(places[lane]) * kCount + lane;
      if (best[lane] < S(INFINITY)) queues_[slot][kRows].push(first + t, 0), roots[t] = INFINITY;
    }
    while (queues_[slot][kRows].size) advance(slot, kRows);
  }

  void advance(int slot, Stage passed) {
    args_.channels == 1 ? advance_pack<true>(slot, passed) : advance_pack<false>(slot, passed);
  }

  // Takes up to a pack of the candidates that have passed a stage through the rest. Where a later
  // stage leaves few, they wait for others, though the stages so far must then be done again.
  template <bool Single>
  __attribute__((noinline)) void advance_pack(int slot, Stage passed) {
    Queue& queue = queues_[slot][passed];
    const int count = lesser(queue.size, kCount);
    if (count == 0) return;
    const int64_t* const candidates = queue.candidates + (queue.size -= count);
    load_frames(count, [&](int64_t lane) { return candidates[lane]; });
    cells_ += kBoundCells * args_.time;
    Cascade<V, 1, Single> cascade(args_, query(slot), scratch_ + layout_.band_table, frames_);
    if (args_.normalize) cascade.standardize();

    const V limits = splat<V>(limit(slot));
    V bounds{};
    unsigned lanes = (1u << count) - 1;
    for (const Stage stage : {kColumns, kRows}) {
      bounds += stage == kColumns ? cascade.bound_by_columns() : cascade.bound_by_rows();
      if (!(lanes &= lanes_at_most(bounds, limits))) return;
      if (stage <= passed || __builtin_popcount(lanes) * 8 > kCount * (stage == kColumns ? 3 : 5))
        continue;
      Queue& waiting = queues_[slot][stage];
      for (; lanes; lanes &= lanes - 1)
        waiting.push(candidates[__builtin_ctz(lanes)], bounds[__builtin_ctz(lanes)]);
      if (waiting.size >= kCount) advance(slot, stage);
      return;
    }
    const V costs = cascade.cost(bounds <= limits ? limits : splat<V>(-1));
    cells_ += cascade.cells_computed();
    if (!(lanes &= lanes_at_most(costs, limits))) return;
    matches_.add(first_query_ + slot, costs, candidates, lanes);
    for (Queue& waiting : queues_[slot]) waiting.drop_above(limit(slot));
  }

  const DtwSearch& args_;
  const Layout<S>& layout_;
  Matches<S>& matches_;
  Interrupt& interrupt_;
  S* const scratch_;
  V* const frames_;
  Sketch<S> sketch_;
  int64_t first_query_ = 0;
  int64_t cells_ = 0;               // the work so far, in packs of cells
  Queue queues_[kLargestGroup][3];  // by the last stage that they passed
};

template <class S>
void run_tasks(const Device& device, const DtwSearch& args) {
  const double work = 1.0 * args.query_count * args.count * args.size();
  const int threads = clamp<double>(work / kWorkPerThread, 1, thread_count());
  const Layout<S> layout(args, threads);
  const int64_t groups = ceil_div(args.query_count, layout.group);
  const int64_t runs_wanted = threads == 1 ? 1 : ceil_div(8 * threads, groups);
  const int64_t run = round_up(ceil_div(args.count, runs_wanted), layout.shape.tile);
  const int64_t tasks = groups * ceil_div(args.count, run);
  const Allocation scratch(device, threads * layout.size * sizeof(S));

  // A trial takes at least one query and tile, which must be a small part of the whole.
  const int64_t pairs_each = args.query_count * args.count / threads;
  const int64_t trial = args.may_give_up && pairs_each >= 8 * lesser(args.count, layout.shape.tile)
                            ? ceil_div(pairs_each, 40)
                            : 0;
  Matches<S> matches(args);
  Interrupt interrupt;
  std::atomic<int64_t> next{0};
  parallel_for(threads, 1, [&](int64_t thread, int64_t) {
    Worker<S> worker(args, layout, matches, interrupt, scratch.as<S>() + thread * layout.size);
    for (int64_t task; (task = next++) < tasks && !matches.given_up && !interrupt.requested(0);) {
      const int64_t begin = task / groups * run;
      worker.run(task % groups * layout.group, begin, lesser(begin + run, args.count),
                 task ? 0 : trial);
    }
  });
  if (matches.given_up) args.found[0] = -1;
}

}  // namespace

void run(const Device& device, const DtwSearch& args) {
  with_compute_type(args.dtype, [&](auto scalar) { run_tasks<decltype(scalar)>(device, args); });
}

}  // namespace hk::HK_TARGET
