#include "core/common/interrupt.h"
#include "core/simd/block_product.h"
#include "ops/gpnn/cpu_rows.h"

// Written in terms of the headers above.
#include "ops/gpnn/rounds.h"
