#include "core/broadcast/wide_cuda.cuh"

namespace hk::cuda {
constexpr bool kWideAtPoints = true;  // which takes a fraction of the code
}

#include "ops/lie/align.h"
