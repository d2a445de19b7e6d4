#include "core/common/macros.h"
#ifdef __OPTIMIZE_SIZE__  // then the formulas share their pieces, and take half the space
#undef HK_FN
#define HK_FN inline
#endif

#include "core/broadcast/wide_cpu.h"

#include "ops/lie/wide.h"
