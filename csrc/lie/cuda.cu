#include "map/cuda.cuh"

#include "lie/math.h"
