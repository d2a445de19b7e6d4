#pragma once

#include "ops/dtw/args.h"

namespace hk {

// The step of DBA for many short pairs: for each frame of x[i], the sum of the frames of y[i] that
// the best path pairs it with, and their number. Costs are squared, and only y has lengths.
struct DtwPathSums : DtwJob {
  double* sums;  // [count, x.time, channels + 1]; NaN for a pair whose cost is not finite
};

HK_KERNEL(DtwPathSums)

}  // namespace hk
