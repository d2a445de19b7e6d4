// Concatenation and sums are bound by memory, box pairs by their 18 logarithms.
#include "core/broadcast/wide_cpu.h"
#include "core/graph/loops.h"

#include "ops/edge/box_math.h"
#include "ops/edge/math.h"
