// Include first. In a build for size, formulas then share their pieces, and take half the space.
#pragma once

#include "core/common/macros.h"

#ifdef __OPTIMIZE_SIZE__
#undef HK_FN
#define HK_FN inline
#endif
