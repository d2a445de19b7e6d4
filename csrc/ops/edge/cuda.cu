// All of these are bound by memory bandwidth.
#include "core/broadcast/wide_cuda.cuh"
#include "core/graph/both_ends.cuh"

#include "ops/edge/box_math.h"
#include "ops/edge/math.h"
