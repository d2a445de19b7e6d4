#include "core/broadcast/cuda.cuh"

#include "ops/lie/math.h"
