// The bytes travel as a kernel's argument, and a thread stores each. A copy from pageable memory
// may wait for the stream, and a CUDA graph would keep only its address; arguments it keeps whole.
// Launches bound the rate, so this is for lengths and sizes, and not for bulk data.
#include <cstring>

#include "core/common/launch.cuh"
#include "core/common/upload.h"

namespace hk::cuda {
namespace {

constexpr int kParcelBytes = 4064;  // a launch takes 4,096 bytes of arguments

struct Parcel {
  unsigned char* target;
  int count;
  unsigned char bytes[kParcelBytes];
};

__global__ void unpack(const __grid_constant__ Parcel parcel) {
  const int64_t place = global_thread();
  if (place < parcel.count) parcel.target[place] = parcel.bytes[place];
}

}  // namespace

void run(const Device& device, const Upload& args) {
  Parcel parcel{};
  for (int64_t done = 0; done < args.bytes; done += kParcelBytes) {
    parcel.target = static_cast<unsigned char*>(args.target) + done;
    parcel.count = lesser<int64_t>(args.bytes - done, kParcelBytes);
    std::memcpy(parcel.bytes, static_cast<const unsigned char*>(args.source) + done, parcel.count);
    launch(device, unpack, grid_covering(parcel.count), parcel);
  }
}

}  // namespace hk::cuda
