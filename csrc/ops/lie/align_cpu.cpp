#include "core/broadcast/cpu.h"

#include "ops/lie/align.h"
