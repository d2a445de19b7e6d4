#include "core/common/for_size.h"

#include "core/broadcast/wide_cpu.h"

#include "ops/lie/wide.h"
