// Small kernels with a fault that can be switched on, to show that the shim catches it.
#include <map>

#include "core/common/async_copy.cuh"
#include "core/common/half_product.h"
#include "core/common/launch.cuh"
#include "core/common/progress.cuh"
#include "core/common/warp.cuh"
#include "shim.h"

namespace hk::cuda::planted {

float* shared_floats() { return reinterpret_cast<float*>(shared_memory); }

__global__ void block_barrier(float* data, bool faulty) {
  shared_floats()[threadIdx.x] = threadIdx.x;
  faulty ? sync_warp() : __syncthreads();
  data[global_thread()] = shared_floats()[threadIdx.x ^ kWarp];
}

// The shuffle puts the read first in time, but does not order it.
__global__ void warp_barrier(float* data, bool faulty) {
  const float seen = from_previous_lane(data[global_thread() ^ 1]);
  if (!faulty) sync_warp();
  data[global_thread()] = seen;
}

__global__ void shared_output(float* data, bool faulty) {
  data[faulty ? threadIdx.x : global_thread()] = 1;
}

__global__ void early_publication(float* data, bool faulty) {
  const auto ticket = reinterpret_cast<unsigned long long*>(data);
  int* const progress = reinterpret_cast<int*>(data + 2);
  if (threadIdx.x > 0) return;
  if (atomicAdd(ticket, 1) > 0) return wait_for(progress, faulty ? 1 : 2), void(data[4] = data[3]);
  publish(progress, 1);
  data[3] = 1;
  publish(progress, 2);
}

__global__ void endless_wait(float* data, bool faulty) {
  wait_for(reinterpret_cast<int*>(data), faulty);
}

__global__ void divergent_barrier(float*, bool faulty) {
  if (!faulty || threadIdx.x % 2) __syncthreads();
}

__global__ void past_the_tensor(float* data, bool faulty) { data[global_thread() + faulty] = 1; }

__global__ void past_shared_memory(float*, bool faulty) {
  shared_floats()[threadIdx.x + faulty] = 1;
}

__global__ void unawaited_copy(float* data, bool faulty) {
  if (threadIdx.x > 0) return;
  copy_async(shared_memory, data + 4 * blockIdx.x);
  commit_copies();
  faulty ? wait_for_copies<1>() : wait_for_copies<0>();
  data[64 + blockIdx.x] = shared_floats()[0];
}

// Each warp of the first block notes how many came before it.
__global__ void warp_order(float* data, bool) {
  if (blockIdx.x == 0 && lane_index() == 0)
    data[2 + threadIdx.x / kWarp] = atomicAdd(reinterpret_cast<unsigned long long*>(data), 1);
}

__global__ void multiply_add(float* data, bool) {
  if (global_thread() == 0) data[0] = data[0] * data[1] + data[2];
}

// data[0] + 16 data[1] on the tensor cores.
__global__ void tile_product(float* data, bool) {
  const uint32_t value = Half(data[1]).x * 0x10001u, one = Half(1.0f).x * 0x10001u;
  float sums[4] = {data[0]};
  multiply_tiles(sums, {value, value, value, value}, {one, one});
  if (global_thread() == 0) data[2] = sums[0];
}

// Runs two blocks of two warps on 128 floats. Returns the shim's complaint, if any.
SHIM_CONTROL const char* shim_run_planted(const char* name, float* data, bool faulty,
                                          int shared_bytes) {
#define HK_NAMED(kernel) \
  {                      \
    #kernel, kernel      \
  }
  const std::map<std::string, void (*)(float*, bool)> kernels{
      HK_NAMED(block_barrier),     HK_NAMED(warp_barrier),       HK_NAMED(shared_output),
      HK_NAMED(early_publication), HK_NAMED(endless_wait),       HK_NAMED(divergent_barrier),
      HK_NAMED(past_the_tensor),   HK_NAMED(past_shared_memory), HK_NAMED(unawaited_copy),
      HK_NAMED(warp_order),        HK_NAMED(multiply_add),       HK_NAMED(tile_product)};
  try {
    launch(Device{}, kernels.at(name), {2, 2 * kWarp, shared_bytes}, data, faulty);
    return nullptr;
  } catch (const std::runtime_error& error) {
    return strdup(error.what());
  }
}

SHIM_CONTROL float shim_cublas_dot(const Half* a, const Half* b, int depth) {
  float sum;
  half_product(a, 1, b, 1, depth, &sum);
  return sum;
}

}  // namespace hk::cuda::planted
