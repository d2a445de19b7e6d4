#pragma once

#include <atomic>
#include <cstdint>
#include <thread>

namespace hk {

// Lets a long CPU kernel stop on Ctrl-C. The thread that called the op runs Python's signal
// handlers now and then. If one raises, every thread is told to stop, and Python raises that
// exception as soon as the op returns, so the unfinished output is never seen.
class Interrupt {
 public:
  Interrupt();
  Interrupt(const Interrupt&) = delete;
  ~Interrupt();

  // `work` is roughly the vector instructions that this thread ran since it last asked.
  bool requested(int64_t work);

 private:
  struct PythonError;

  std::thread::id caller_;
  int64_t work_since_clock_ = 0;
  int64_t next_check_ms_ = 0;
  PythonError* error_ = nullptr;
  alignas(64) std::atomic<bool> stop_{false};  // away from the counters that the caller writes
};

}  // namespace hk
