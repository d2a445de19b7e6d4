// Checks every memory access of a kernel. The kernels are compiled with -fsanitize=thread, and the
// callbacks are ours. Bounds come from AddressSanitizer's allocator. Two accesses to one byte, of
// which one writes, are a race unless one thread makes both, or a barrier or a published counter
// lies between them. A shuffle orders nothing, as on a GPU.
#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "shim.h"

namespace shim {
namespace {

// Advances at every event that orders accesses.
using Time = uint64_t;

struct Access {
  Time time : 50;
  uint64_t thread : 10;
  uint64_t bytes : 4;  // a bit for each byte of the word
  uint32_t block;
  int32_t code;  // the instruction, relative to this file's data
};

// A write to each half, the last read, and the read furthest from that in the grid.
struct Word {
  Access writes[2], reads[2];
};

// The accesses of one block that a thread knows to be over.
struct Knowledge {
  uint32_t block, thread;
  Time of_thread, of_warp, of_block;

  bool covers(const Access& access) const {
    if (access.block != block) return false;
    if (access.thread == thread) return access.time < of_thread;
    return access.time < of_block ||
           (access.thread / kWarp == thread / kWarp && access.time < of_warp);
  }
};

// What a published counter passes on: the publisher's own knowledge, and all that it had acquired.
struct Release;
using Acquired = std::map<const int*, std::shared_ptr<const Release>>;
struct Release {
  Knowledge own;
  Acquired acquired;
};

bool covers(const Acquired& acquired, const Access& access) {
  for (const auto& [counter, release] : acquired) {
    if (release->own.covers(access) || covers(release->acquired, access)) return true;
  }
  return false;
}

struct Copy {
  void* target;
  const void* source;
  const void* code;
  int group, bytes;
};

struct Thread {
  Acquired acquired;
  std::deque<Copy> copies;
  int committed;
};

constexpr uintptr_t kPageWords = 256;
using Page = std::array<Word, kPageWords>;

bool running;
Time now = 1, grid_began, block_began, block_barrier, warp_barriers[kMaxThreads / kWarp];
Thread threads[kMaxThreads];
std::map<const int*, std::map<int, std::shared_ptr<const Release>>> published;
// Pages serve other addresses in later grids, where what they hold is too old to matter.
std::vector<std::unique_ptr<Page>> pages;
std::unordered_map<uintptr_t, Page*> pages_in_use;
std::pair<uintptr_t, Page*> recent_pages[1024];

Word& history_of(uintptr_t word) {
  const uintptr_t number = word / kPageWords;
  auto& [recent, page] = recent_pages[number % std::size(recent_pages)];
  if (recent != number) {
    Page*& used = pages_in_use[number];
    if (pages.size() < pages_in_use.size()) pages.push_back(std::make_unique<Page>());
    if (!used) used = pages[pages_in_use.size() - 1].get();
    recent = number, page = used;
  }
  return (*page)[word % kPageWords];
}

Knowledge own_knowledge() {
  return {blockIdx.x, threadIdx.x, now + 1, warp_barriers[threadIdx.x / kWarp], block_barrier};
}

std::string source_line(int32_t code) {
  char text[1024];
  __sanitizer_symbolize_pc(reinterpret_cast<char*>(&now) + code - 1, "%L", text, sizeof(text));
  return text;
}

std::string describe(const char* verb, const Access& access) {
  return "thread " + std::to_string(access.thread) + " of block " + std::to_string(access.block) +
         verb + " at " + source_line(access.code);
}

inline bool is_unordered(const Access& earlier, Time began) {
  if (earlier.time < began || own_knowledge().covers(earlier)) return false;
  return !covers(threads[threadIdx.x].acquired, earlier);
}

inline int distance(const Access& a, const Access& b) {
  return a.block != b.block ? 3 : a.thread / kWarp != b.thread / kWarp ? 2 : a.thread != b.thread;
}

inline void check_word(Word& word, const Access& access, bool writes, Time began) {
  const auto check = [&](const Access& earlier, const char* verb) {
    if (earlier.bytes & access.bytes && is_unordered(earlier, began))
      fail([=] {
        return "race: " + describe(verb, earlier) + ", and " +
               describe(writes ? " writes" : " reads", access);
      });
  };
  for (const Access& earlier : word.writes) check(earlier, " wrote");
  if (writes) {
    for (Access& earlier : word.reads) check(earlier, " read"), earlier.bytes &= ~access.bytes;
    if (access.bytes & 3) word.writes[0] = access;
    if (access.bytes & 12) word.writes[1] = access;
    return;
  }
  auto& [last, furthest] = word.reads;
  if (distance(last, access) > 0 && is_unordered(last, began) &&
      (!is_unordered(furthest, began) || distance(last, access) >= distance(furthest, access)))
    furthest = last;
  last = access;
}

template <class Object>
inline bool is_within(const void* address, const Object& object) {
  return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(&object) <
         sizeof(object);
}

void check_access(const void* address, size_t bytes, bool writes, const void* code) {
  Access access{
      now, threadIdx.x, 0, blockIdx.x,
      static_cast<int32_t>(static_cast<const char*>(code) - reinterpret_cast<char*>(&now))};
  if (__asan_region_is_poisoned(const_cast<void*>(address), bytes))
    fail([=] { return "out of bounds: " + describe(writes ? " writes" : " reads", access); });
  const Time began = is_within(address, hk::cuda::shared_memory) ? block_began : grid_began;
  const uintptr_t begin = reinterpret_cast<uintptr_t>(address), end = begin + bytes;
  for (uintptr_t at = begin; at < end; at = (at | 3) + 1) {
    access.bytes = ((1 << (std::min(end, (at | 3) + 1) - at)) - 1) << at % 4;
    check_word(history_of(at / 4), access, writes, began);
  }
}

inline void touch(const void* address, size_t bytes, bool writes, const void* code) {
  if (running && !is_within(address, stacks) && !is_within(address, builtins))
    check_access(address, bytes, writes, code);
}

}  // namespace

void begin_grid() {
  grid_began = ++now;
  running = true;
}

void begin_block() {
  block_began = ++now;
  for (unsigned thread = 0; thread < blockDim.x; ++thread) {
    threads[thread].acquired.clear();
    threads[thread].copies.clear();
  }
}

void end_thread() { wait_for_copies(-1); }

void end_grid() {
  running = false;
  published.clear();
  pages_in_use = {};
  std::fill_n(recent_pages, std::size(recent_pages), std::pair<uintptr_t, Page*>{});
}

void pass_block_barrier() { block_barrier = ++now; }
void pass_warp_barrier() { warp_barriers[threadIdx.x / kWarp] = ++now; }

void publish(int* progress, int value) {
  *progress = value;
  published[progress][value] =
      std::make_shared<Release>(Release{own_knowledge(), threads[threadIdx.x].acquired});
  ++now;
}

// Blocks run to their end, so the counter is usually far ahead. Only the first value that would
// have ended the wait counts.
void wait_for(const int* progress, int value) {
  const auto first = published[progress].lower_bound(value);
  if (first != published[progress].end()) {
    threads[threadIdx.x].acquired[progress] = first->second;
  } else if (*progress < value) {
    fail([] { return "deadlock: a block waits for one that may never have been started"; });
  }
}

// The target holds NaN until the thread waits for the copy.
void copy_async(void* target, const void* source, int bytes) {
  const void* code = __builtin_return_address(0);
  if ((reinterpret_cast<uintptr_t>(target) | reinterpret_cast<uintptr_t>(source)) % bytes != 0 ||
      !is_within(target, hk::cuda::shared_memory))
    fail([] { return "an asynchronous copy is misaligned, or not into shared memory"; });
  touch(source, bytes, false, code);
  touch(target, bytes, true, code);
  memset(target, 0xff, bytes);
  Thread& thread = threads[threadIdx.x];
  thread.copies.push_back({target, source, code, thread.committed, bytes});
}

void commit_copies() { ++threads[threadIdx.x].committed; }

void wait_for_copies(int pending) {
  Thread& thread = threads[threadIdx.x];
  for (auto& copies = thread.copies;
       !copies.empty() && copies.front().group < thread.committed - pending; copies.pop_front()) {
    const Copy& copy = copies.front();
    touch(copy.source, copy.bytes, false, copy.code);
    touch(copy.target, copy.bytes, true, copy.code);
    memcpy(copy.target, copy.source, copy.bytes);
  }
}

}  // namespace shim

unsigned long long atomicAdd(unsigned long long* counter, unsigned long long step) {
  return (*counter += step) - step;
}

int atomicOr(int* word, int bits) {
  const int before = *word;
  *word |= bits;
  return before;
}

#define SHIM_CALLBACK(name, parameters, bytes, writes)           \
  extern "C" void __tsan_##name parameters {                     \
    shim::touch(at, bytes, writes, __builtin_return_address(0)); \
  }
#define SHIM_CALLBACKS(bytes)                                    \
  SHIM_CALLBACK(read##bytes, (void* at), bytes, false)           \
  SHIM_CALLBACK(write##bytes, (void* at), bytes, true)           \
  SHIM_CALLBACK(unaligned_read##bytes, (void* at), bytes, false) \
  SHIM_CALLBACK(unaligned_write##bytes, (void* at), bytes, true)
SHIM_CALLBACKS(1)
SHIM_CALLBACKS(2)
SHIM_CALLBACKS(4)
SHIM_CALLBACKS(8)
SHIM_CALLBACKS(16)
SHIM_CALLBACK(read_range, (void* at, size_t bytes), bytes, false)
SHIM_CALLBACK(write_range, (void* at, size_t bytes), bytes, true)
extern "C" void __tsan_init() {}
extern "C" void __tsan_vptr_update(void*, void*) {}
