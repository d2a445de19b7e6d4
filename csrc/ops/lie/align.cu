#include "core/broadcast/cuda.cuh"

#include "ops/lie/align.h"
