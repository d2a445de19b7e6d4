// Runs a grid a block at a time, with one fiber per thread. A fiber runs until it meets a barrier
// or a shuffle. Launches alternate between rising and falling thread order, which exposes most
// missing barriers, and shared memory starts as NaN.
#include <sanitizer/asan_interface.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>

#include "common/dtype.h"
#include "cuda_runtime.h"

namespace hk::cuda {
alignas(16) unsigned char shared_memory[48 * 1024];
}

namespace shim {
namespace {

constexpr size_t kStackBytes = 128 * 1024;
constexpr unsigned kMaxThreads = 1024, kWarp = 32;

// Switching by jump buffer avoids the system call that swapcontext makes each time.
struct Fiber {
  void* resume[5];
  bool started, done;
  alignas(64) char stack[kStackBytes];
};

struct Barrier {
  unsigned waiting, generation;
  uint64_t offers[2][kWarp];
  float tiles[2][24][16];  // the rows of a, then the columns of b
};

Fiber fibers[kMaxThreads];
Barrier block_barrier, warp_barriers[kMaxThreads / kWarp];
void* scheduler[5];
const std::function<void()>* kernel;
bool progressed, falling;

[[noreturn]] __attribute__((noinline)) void jump(void** buffer) { __builtin_longjmp(buffer, 1); }

__attribute__((noinline)) void yield() {
  if (!__builtin_setjmp(fibers[threadIdx.x].resume)) jump(scheduler);
}

// A fiber is started once, and then runs its thread of every later block.
void fiber_main() {
  for (;;) {
    (*kernel)();
    fibers[threadIdx.x].done = progressed = true;
    yield();
  }
}

__attribute__((noinline)) void resume(Fiber& fiber) {
  if (__builtin_setjmp(scheduler)) return;
  if (fiber.started) jump(fiber.resume);
  fiber.started = true;
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {fiber.stack, 0, kStackBytes};
  makecontext(&start, fiber_main, 0);
  setcontext(&start);
}

void wait(Barrier& barrier, unsigned members) {
  progressed = true;
  const unsigned generation = barrier.generation;
  if (++barrier.waiting == members) barrier.waiting = 0, ++barrier.generation;
  do yield();
  while (barrier.generation == generation);
  progressed = true;
}

void run_block() {
  for (unsigned thread = 0; thread < blockDim.x; ++thread) fibers[thread].done = false;
  for (unsigned running = blockDim.x; running > 0;) {
    progressed = false;
    for (unsigned turn = 0; turn < blockDim.x; ++turn) {
      threadIdx.x = falling ? blockDim.x - 1 - turn : turn;
      Fiber& fiber = fibers[threadIdx.x];
      if (fiber.done) continue;
      resume(fiber);
      running -= fiber.done;
    }
    if (!progressed) {
      fputs("CUDA shim: some threads never reached a barrier or shuffle that others wait at\n",
            stderr);
      abort();
    }
  }
}

}  // namespace

void wait_for_block() { wait(block_barrier, blockDim.x); }

uint64_t exchange(uint64_t value, int source) {
  Barrier& barrier = warp_barriers[threadIdx.x / kWarp];
  uint64_t* offers = barrier.offers[barrier.generation % 2];
  offers[lane()] = value;
  wait(barrier, kWarp);
  return offers[source];
}

// The fragment layout of PTX's mma.m16n8k16.
void multiply_tiles(float (&sums)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  Barrier& barrier = warp_barriers[threadIdx.x / kWarp];
  auto& tiles = barrier.tiles[barrier.generation % 2];
  const int group = lane() / 4, column = lane() % 4 * 2;
  const auto unpack = [](uint32_t word, float* values) {
    for (int k = 0; k < 2; ++k) values[k] = hk::Half(word >> 16 * k, hk::Half::from_bits());
  };
  for (int word = 0; word < 4; ++word)
    unpack(a[word], &tiles[group + word % 2 * 8][column + word / 2 * 8]);
  for (int word = 0; word < 2; ++word) unpack(b[word], &tiles[16 + group][column + word * 8]);
  wait(barrier, kWarp);
  for (int k = 0; k < 4; ++k) {
    double sum = sums[k];
    for (int depth = 0; depth < 16; ++depth)
      sum += tiles[group + k / 2 * 8][depth] * tiles[16 + column + k % 2][depth];
    sums[k] = sum;
  }
}

cudaError_t run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  auto& shared = hk::cuda::shared_memory;
  if (config.gridDim.x == 0 || config.blockDim.x % kWarp != 0 || config.blockDim.x > kMaxThreads ||
      config.dynamicSmemBytes > sizeof(shared)) {
    return cudaErrorInvalidConfiguration;
  }
  __asan_poison_memory_region(shared, sizeof(shared));
  __asan_unpoison_memory_region(shared, config.dynamicSmemBytes);
  kernel = &thread;
  blockDim = config.blockDim;
  falling = !falling;
  for (blockIdx.x = 0; blockIdx.x < config.gridDim.x; ++blockIdx.x) {
    memset(shared, 0xff, config.dynamicSmemBytes);
    run_block();
  }
  return cudaSuccess;
}

}  // namespace shim
