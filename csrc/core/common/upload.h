// Brings a few values, such as lengths, from the host to a GPU.
#pragma once

#include "core/common/device.h"

namespace hk {

struct Upload {
  const void* source;  // on the host; read before the call returns
  void* target;
  int64_t bytes;
};

namespace cuda {
__attribute__((weak)) void run(const Device&, const Upload&);
}

}  // namespace hk
