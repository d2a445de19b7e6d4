#pragma once

#include "core/common/device.h"

namespace hk {

// Finds every candidate that may be among a query's k best, under hard DTW with squared costs.
// Queries and candidates have one length. All arrays of reals are in the compute type.
struct DtwSearch {
  DType dtype;
  const void* queries;     // [query_count, time, channels]
  const void* candidates;  // each [time, channels], and `step` values after the one before
  int64_t query_count, count, step;
  int time, channels;
  int radius;      // at most time - 1
  bool banded;     // whether a radius under `time` was given
  bool normalize;  // each channel of each candidate; only if they slide

  int64_t first;            // the index of candidate 0 in the whole search
  const int64_t* excluded;  // null, or for each query an index to leave out

  // See witnesses.h. Both are [query_count, k], and are carried from call to call.
  void* witness_costs;
  int64_t* witness_indices;
  int64_t k, spacing;

  // Each query's matches, in any order: [query_count, count], of which `found` are written.
  void* costs;
  int64_t* indices;
  int64_t* found;  // starts as zeros

  // Whether the caller would rather align every pair itself where the bounds prune little. Then
  // `found` may have a -1, and the rest means nothing.
  bool may_give_up;
  int64_t memory_limit;

  HK_FN int64_t size() const { return int64_t{time} * channels; }
  HK_FN bool slides() const { return step == channels; }
  HK_FN bool excludes(int64_t query, int64_t candidate) const {
    return excluded && excluded[query] == first + candidate;
  }
};

HK_KERNEL(DtwSearch)

}  // namespace hk
