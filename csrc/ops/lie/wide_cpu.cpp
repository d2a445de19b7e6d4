#include "core/broadcast/wide_cpu.h"

#include "ops/lie/wide.h"
