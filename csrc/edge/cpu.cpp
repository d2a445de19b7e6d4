// Concatenation and sums are bound by memory, box pairs by their 18 logarithms.
#include "map/cpu.h"
#include "graph/loops.h"

#include "edge/box_math.h"
#include "edge/math.h"
