#include "core/broadcast/tangent_cuda.cuh"

#include "ops/lie/tangents.h"
