// Runs a grid a block at a time, with one fiber per thread. A fiber runs until it meets a barrier
// or a shuffle. Blocks, warps and lanes take their turns in a seeded random order, in which a warp
// may get far ahead of the others. Shared memory starts as NaN.
#include <sanitizer/asan_interface.h>
#include <ucontext.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <stdexcept>
#include <vector>

#include "core/common/dtype.h"
#include "shim.h"

namespace hk::cuda {
alignas(16) unsigned char shared_memory[shim::kMostSharedBytes];
}

namespace shim {

alignas(64) char stacks[kMaxThreads][kStackBytes];

namespace {

// Switching by jump buffer avoids the system call that swapcontext makes each time.
struct Fiber {
  void* resume[5];
  bool started, done;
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
bool progressed;
Fault fault;
std::mt19937 chance;

// noipa: callers must not count on any register that these seem to leave alone.
[[noreturn]] __attribute__((noipa)) void jump(void** buffer) { __builtin_longjmp(buffer, 1); }

__attribute__((noipa)) void yield() {
  if (!__builtin_setjmp(fibers[threadIdx.x].resume)) jump(scheduler);
}

// A fiber is started once, and then runs its thread of every later block.
void fiber_main() {
  for (;;) {
    (*kernel)();
    end_thread();
    fibers[threadIdx.x].done = progressed = true;
    yield();
  }
}

__attribute__((noipa)) void resume(Fiber& fiber) {
  if (__builtin_setjmp(scheduler)) return;
  if (fiber.started) jump(fiber.resume);
  fiber.started = true;
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {stacks[threadIdx.x], 0, kStackBytes};
  makecontext(&start, fiber_main, 0);
  setcontext(&start);
}

// The last thread to arrive calls `passed`.
void wait(Barrier& barrier, unsigned members, void (*passed)() = [] {}) {
  progressed = true;
  const unsigned generation = barrier.generation;
  if (++barrier.waiting == members) barrier.waiting = 0, ++barrier.generation, passed();
  do yield();
  while (barrier.generation == generation);
  progressed = true;
}

// Gives each lane one turn, and returns whether any got further.
bool run_warp(unsigned warp) {
  progressed = false;
  const unsigned order = chance() % kWarp;
  for (unsigned turn = 0; turn < kWarp && !fault; ++turn) {
    builtins.thread.x = warp * kWarp + (turn ^ order);
    if (!fibers[threadIdx.x].done) resume(fibers[threadIdx.x]);
  }
  return progressed;
}

void run_block() {
  for (unsigned thread = 0; thread < blockDim.x; ++thread) fibers[thread].done = false;
  std::vector<unsigned> warps(blockDim.x / kWarp);
  std::iota(warps.begin(), warps.end(), 0);
  for (bool moving = true; moving && !fault;) {
    moving = false;
    std::shuffle(warps.begin(), warps.end(), chance);
    for (unsigned warp : warps) {
      for (int turns = 1 << chance() % 8; turns > 0 && run_warp(warp); --turns) moving = true;
    }
  }
  const auto is_done = [](const Fiber& fiber) { return fiber.done; };
  if (!fault && !std::all_of(fibers, fibers + blockDim.x, is_done))
    fault = [] { return "some threads never reached a barrier or shuffle that others wait at"; };
}

// Abandons the threads where they stand.
void reset() {
  std::fill_n(fibers, kMaxThreads, Fiber{});
  block_barrier.waiting = 0;
  for (Barrier& barrier : warp_barriers) barrier.waiting = 0;
}

}  // namespace

void fail(const Fault& found) {
  fault = found;
  jump(scheduler);
}

void wait_for_block() { wait(block_barrier, blockDim.x, pass_block_barrier); }
void wait_for_warp() { wait(warp_barriers[threadIdx.x / kWarp], kWarp, pass_warp_barrier); }

const uint64_t* exchange(uint64_t value) {
  Barrier& barrier = warp_barriers[threadIdx.x / kWarp];
  uint64_t* offers = barrier.offers[barrier.generation % 2];
  offers[lane()] = value;
  wait(barrier, kWarp);
  return offers;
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
  for (int k = 0; k < 4; ++k)
    sums[k] = tensor_core_dot(sums[k], tiles[group + k / 2 * 8], tiles[16 + column + k % 2], 16);
}

void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  auto& shared = hk::cuda::shared_memory;
  __asan_poison_memory_region(shared, sizeof(shared));
  __asan_unpoison_memory_region(shared, config.dynamicSmemBytes);
  kernel = &thread;
  builtins.block_size = config.blockDim;
  builtins.grid_size = config.gridDim;
  std::vector<unsigned> blocks(gridDim.x);
  std::iota(blocks.begin(), blocks.end(), 0);
  std::shuffle(blocks.begin(), blocks.end(), chance);
  fault = nullptr;
  begin_grid();
  for (size_t turn = 0; turn < blocks.size() && !fault; ++turn) {
    builtins.block.x = blocks[turn];
    memset(shared, 0xff, config.dynamicSmemBytes);
    begin_block();
    run_block();
  }
  end_grid();
  if (!fault) return;
  reset();
  throw std::runtime_error("CUDA shim: " + fault());
}

SHIM_CONTROL void shim_seed(unsigned seed) { chance.seed(seed); }

}  // namespace shim

unsigned __ballot_sync(unsigned, bool vote) {
  const uint64_t* votes = shim::exchange(vote);
  unsigned mask = 0;
  for (unsigned lane = 0; lane < shim::kWarp; ++lane) mask |= votes[lane] << lane;
  return mask;
}
