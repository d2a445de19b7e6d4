// How CPU threads share one pair: each takes the next few strips, and follows the thread above it
// along the seam. Tasks are drawn in order, so a thread waits only for one that has begun.
#pragma once

#include <chrono>
#include <thread>

#include "core/common/interrupt.h"

namespace hk::HK_TARGET {

// One thread's part in that.
class Relay {
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::microseconds kMoment{50};

 public:
  static constexpr int kLeg = 32;  // blocks between reports of progress

  explicit Relay(Interrupt& interrupt) : interrupt(interrupt) {}

  static void publish(int* progress, int value) {
    __atomic_store_n(progress, value, __ATOMIC_RELEASE);
  }

  // Returns once at least `value` is published, or after an interrupt.
  void wait_for(const int* progress, int value) {
    const auto behind = [&] { return __atomic_load_n(progress, __ATOMIC_ACQUIRE) < value; };
    if (!behind()) return;
    const auto start = Clock::now();
    while (behind() && !interrupt.requested(100)) {
      if (Clock::now() - start > kMoment) std::this_thread::yield();
    }
    waited_ += Clock::now() - start;
  }

  // On a busy machine, each handover could wait for the scheduler. So a thread that waited longer
  // than it worked stands aside for a while between tasks, and the others go on without it.
  template <class Task, class AnyLeft>
  void take_turn(const Task& task, const AnyLeft& any_left) {
    const auto start = Clock::now();
    waited_ = {};
    task();
    const auto end = Clock::now(), resume = end + 4 * (waited_ - (end - start - waited_));
    while (Clock::now() < resume && any_left()) std::this_thread::sleep_for(kMoment);
  }

  Interrupt& interrupt;

 private:
  Clock::duration waited_{};
};

}  // namespace hk::HK_TARGET
