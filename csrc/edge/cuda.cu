// All of these are bound by memory bandwidth.
#include "graph/both_ends.cuh"
#include "map/cuda.cuh"

#include "edge/box_math.h"
#include "edge/math.h"
