// Why a search may drop a candidate. A query's witnesses are k candidates whose indices lie at
// least `spacing` apart, so far that no match can overlap two of them. Each of the first k - 1
// matches then rules out one at most, and the k-th match costs no more than the worst witness.
#pragma once

#include "core/simd/lanes.h"
#include "ops/dtw_search/args.h"

namespace hk::HK_TARGET {

template <class S>
class Witnesses {
 public:
  HK_FN Witnesses(const DtwSearch& args, int64_t query)
      : costs_(static_cast<S*>(args.witness_costs) + query * args.k),
        indices_(args.witness_indices + query * args.k),
        k_(args.k),
        spacing_(args.spacing) {}

  // Infinite until there are k. The worst is kept first.
  HK_FN S bound() const { return costs_[0]; }

  HK_FN void offer(S cost, int64_t index) {
    if (!(cost < bound())) return;
    int64_t place = 0, near = 0;
    HK_ROLLED
    for (int64_t i = 0; i < k_; ++i) {
      const int64_t gap = indices_[i] - index;
      if (costs_[i] < S(INFINITY) && gap < spacing_ && -gap < spacing_) place = i, ++near;
    }
    if (near > 1 || !(cost < costs_[place])) return;
    for (; place + 1 < k_ && costs_[place + 1] > cost; ++place) {
      costs_[place] = costs_[place + 1];
      indices_[place] = indices_[place + 1];
    }
    costs_[place] = cost;
    indices_[place] = index;
  }

 private:
  S* costs_;
  int64_t* indices_;
  int64_t k_, spacing_;
};

}  // namespace hk::HK_TARGET
