#include "ops/gpnn/cuda_loops.cuh"

// Written in terms of the header above.
#include "ops/gpnn/rounds.h"
