// The sums run on cpu_rows.h, or as matrix products. Normalisation takes a receiver at a
// time, with lanes across its heads, its edges, or both.
#include "ops/aggregate/cpu_rows.h"

#include <functional>

#include "ops/aggregate/cpu_dense.h"
#include "ops/aggregate/cpu_dots.h"
#include "ops/aggregate/extremes.h"
#include "ops/aggregate/math.h"
#include "ops/aggregate/normalize.h"

namespace hk::HK_TARGET {
namespace {

template <class Lanes>
struct AcrossHeads {
  using V = Lanes;

  template <class Body>
  HK_FN void each(const Star& star, int head, int heads, const Body& body) const {
    for (int64_t k = 0; k < star.degree; ++k) body(Adjacent<V>{star[k].id * heads + head});
  }
  V sum(V value) const { return value; }
  V max(V value) const { return value; }
};

// The last heads, which are too few for a vector. The lanes past them repeat the last.
template <class Lanes>
struct AcrossLastHeads : AcrossHeads<Lanes> {
  using V = Lanes;

  struct Place {
    int64_t first;
    int last_lane;

    HK_FN V read(const Scalar<V>* values) const {
      return from_lanes<V>([&](int lane) { return values[first + lesser(lane, last_lane)]; });
    }
    HK_FN void write(Scalar<V>* values, V value) const {
      HK_UNROLL
      for (int lane = 0; lane < kLanes<V> - 1; ++lane)
        values[first + lesser(lane, last_lane)] = value[lane];
    }
    HK_FN V once(V value) const { return value; }
  };

  template <class Body>
  HK_FN void each(const Star& star, int head, int heads, const Body& body) const {
    for (int64_t k = 0; k < star.degree; ++k)
      body(Place{star[k].id * heads + head, heads - head - 1});
  }
};

template <class Lanes>
struct AcrossEdges {
  using V = Lanes;
  using S = Scalar<V>;
  static constexpr int rank = 0, size = 1;

  // Lanes past the last edge repeat it.
  struct Scattered {
    int64_t indices[kLanes<V>];
    S count;

    HK_FN Scattered(const Star& star, int64_t first, int head, int heads)
        : count(star.degree - first) {
      HK_UNROLL
      for (int lane = 0; lane < kLanes<V>; ++lane)
        indices[lane] = star[lesser(first + lane, star.degree - 1)].id * heads + head;
    }
    HK_FN V read(const S* values) const {
      return from_lanes<V>([&](int lane) { return values[indices[lane]]; });
    }
    HK_FN void write(S* values, V value) const {
      HK_UNROLL
      for (int lane = 0; lane < kLanes<V>; ++lane) values[indices[lane]] = value[lane];
    }
    HK_FN V once(V value) const { return counting_from<V>(0) < count ? value : V{}; }
  };

  template <class Body>
  HK_FN void each(const Star& star, int head, int heads, const Body& body) const {
    for (int64_t k = 0; k < star.degree; k += kLanes<V>) {
      const int64_t last = k + kLanes<V> - 1;
      if (heads == 1 && last < star.degree && star[last].id - star[k].id == last - k) {
        body(Adjacent<V>{star[k].id});
      } else {
        body(Scattered(star, k, head, heads));
      }
    }
  }
  template <class Value>
  S sum(Value value) const {
    return sum_lanes(value);
  }
  S max(S value) const { return value; }
  S max(V value) const {
    S top = value[0];
    HK_UNROLL
    for (int lane = 1; lane < kLanes<V>; ++lane) top = greater(value[lane], top);
    return top;
  }
};

// All heads at once, if their number divides the lanes and the star's weights lie together.
template <class Lanes>
struct AcrossEdgesAndHeads {
  using V = Lanes;
  int heads;

  static bool suits(const Star& star, int heads) {
    return kLanes<V> % heads == 0 && star.degree * heads >= kLanes<V> &&
           star[star.degree - 1].id - star[0].id == star.degree - 1;
  }

  // The last vector overlaps the one before, in lanes that it leaves as they are.
  struct Last : Adjacent<V> {
    Scalar<V> overlap;

    HK_FN V once(V value, V old = V{}) const { return counting_from<V>(0) < overlap ? old : value; }
    HK_FN void write(Scalar<V>* values, V value) const {
      Adjacent<V>::write(values, once(value, this->read(values)));
    }
  };

  template <class Body>
  HK_FN void each(const Star& star, int, int, const Body& body) const {
    int64_t k = star[0].id * heads;
    const int64_t last = k + star.degree * heads - kLanes<V>;
    for (; k < last; k += kLanes<V>) body(Adjacent<V>{k});
    body(Last{{last}, Scalar<V>(k - last)});
  }
  V sum(V value) const { return joined(value, std::plus{}); }
  V max(V value) const { return joined(value, greater<V>); }

 private:
  // Gives each lane the total of its head.
  template <size_t Apart = kLanes<V> / 2, class Join>
  HK_FN V joined(V value, Join join) const {
    if constexpr (Apart > 0) {
      constexpr auto kEveryLane = std::make_index_sequence<kLanes<V>>{};
      if (heads <= int{Apart})
        return joined<Apart / 2>(join(value, swapped<Apart>(value, kEveryLane)), join);
    }
    return value;
  }
  template <size_t Apart, size_t... Lane>
  static HK_FN V swapped(V value, std::index_sequence<Lane...>) {
    return shuffled<(Lane ^ Apart)...>(value, value);
  }
};

template <class Team>
__attribute__((flatten, noinline)) void normalize_step(const NormalizeWeights& args,
                                                       const Star& star, int head, Team team = {}) {
  const StarWeights<Team> weights{args, star, head, team};
  weights.finish(weights.summarize().total);
}

// Does heads from `head` on while a whole step of them is left, and returns the next.
template <class Team>
int normalize_heads(const NormalizeWeights& args, const Star& star, int head) {
  constexpr int kStep = kLanes<typename StarWeights<Team>::Total>;
  for (; head + kStep <= args.heads; head += kStep) normalize_step<Team>(args, star, head);
  return head;
}

template <class S>
void normalize(const Device& device, const NormalizeWeights& args) {
  using OneHead = StarWeights<AcrossEdges<Pack<S>>>;
  const Hubs hubs = hubs_of(args.edges, Side::receiver);
  const PieceScratch<WeightSummary<S>> scratch(device, hubs, args.heads);
  WeightSummary<S>* summaries = scratch.data();
  parallel_for_stars(
      hubs, 4 * args.heads,
      [&](const Star& star) {
        using Together = AcrossEdgesAndHeads<Pack<S>>;
        if (Together::suits(star, args.heads))
          return normalize_step(args, star, 0, Together{args.heads});
        int head = 0;
        if (args.heads >= kLanes<Pack<S>>)
          head = normalize_heads<AcrossHeads<Pack<S>>>(args, star, head);
        if (args.heads >= head + kLanes<Part<S>>)
          head = normalize_heads<AcrossHeads<Part<S>>>(args, star, head);
        if (args.heads == head) return;
        if (args.heads > head + 1)
          return normalize_step<AcrossLastHeads<Part<S>>>(args, star, head);
        star.degree < kLanes<Pack<S>> ? normalize_step<AcrossHeads<S>>(args, star, head)
                                      : normalize_step<AcrossEdges<Pack<S>>>(args, star, head);
      },
      [&](const Star& star, int64_t piece) {
        for (int head = 0; head < args.heads; ++head)
          summaries[piece * args.heads + head] = OneHead{args, star, head}.summarize();
      });
  parallel_for_pieces(hubs, [&](const Star& star, int64_t piece) {
    for (int head = 0; head < args.heads; ++head)
      OneHead{args, star, head}.finish_piece(hubs, piece, summaries);
  });
}

}  // namespace

void run(const Device& device, const NormalizeWeights& args) {
  with_compute_type(args.dtype, [&](auto scalar) { normalize<decltype(scalar)>(device, args); });
}

void run(const Device& device, const WeightedSum& args) {
  if (!args.weights || !suits_products(args)) return sum_by_edges(device, args);
  with_storage_type(args.dtype,
                    [&](auto stored) { sum_by_products<decltype(stored)>(device, args); });
}

void run(const Device& device, const WeightedSumGrad& args) {
  if (!suits_products(args) && !suits_dots(args)) return gradients_by_edges(device, args);
  with_storage_type(args.dtype, [&](auto stored) {
    using T = decltype(stored);
    args.edges.packed ? weights_grad_by_dots<T>(args) : weights_grad_by_products<T>(device, args);
  });
}

}  // namespace hk::HK_TARGET
