#include "core/broadcast/wide_cuda.cuh"

#include "ops/lie/wide.h"
