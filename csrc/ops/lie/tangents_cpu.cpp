#include "core/broadcast/tangent_cpu.h"

#include "ops/lie/tangents.h"
