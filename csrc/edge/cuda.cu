// All of these are bound by memory bandwidth.
#include "graph/loops.cuh"
#include "map/cuda.cuh"

#include "edge/box_math.h"
#include "edge/math.h"
