#include "core/common/for_size.h"

#include "core/broadcast/cpu.h"

#include "ops/lie/align.h"
