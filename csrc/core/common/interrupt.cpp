#include "core/common/interrupt.h"

#include <chrono>

// From Python's stable ABI. Weak, so the library links to no Python and also loads without one.
extern "C" {
#define HK_WEAK __attribute__((weak, visibility("default")))
HK_WEAK int PyGILState_Ensure();
HK_WEAK void PyGILState_Release(int);
HK_WEAK int PyErr_CheckSignals();
HK_WEAK void PyErr_Fetch(void**, void**, void**);
HK_WEAK void PyErr_Restore(void*, void*, void*);
HK_WEAK int Py_AddPendingCall(int (*)(void*), void*);
}

namespace hk {
namespace {

constexpr int64_t kWorkBetweenClockReads = 1 << 22;
constexpr int64_t kMillisecondsBetweenChecks = 100;

int64_t now_ms() {
  using namespace std::chrono;
  return duration_cast<milliseconds>(steady_clock::now().time_since_epoch()).count();
}

}  // namespace

struct Interrupt::PythonError {
  void *type, *value, *traceback;

  static int raise(void* pointer) {
    const auto* error = static_cast<PythonError*>(pointer);
    PyErr_Restore(error->type, error->value, error->traceback);
    delete error;
    return -1;
  }
};

Interrupt::Interrupt()
    : caller_(std::this_thread::get_id()), next_check_ms_(now_ms() + kMillisecondsBetweenChecks) {}

Interrupt::~Interrupt() {
  if (error_) Py_AddPendingCall(PythonError::raise, error_);
}

bool Interrupt::requested(int64_t work) {
  if (stop_.load(std::memory_order_relaxed)) return true;
  if (!PyErr_CheckSignals || std::this_thread::get_id() != caller_) return false;
  if ((work_since_clock_ += work) < kWorkBetweenClockReads) return false;
  work_since_clock_ = 0;
  if (now_ms() < next_check_ms_) return false;

  const int gil = PyGILState_Ensure();
  if (PyErr_CheckSignals() != 0) {
    error_ = new PythonError;
    PyErr_Fetch(&error_->type, &error_->value, &error_->traceback);
    stop_ = true;
  }
  PyGILState_Release(gil);
  next_check_ms_ = now_ms() + kMillisecondsBetweenChecks;
  return stop_;
}

}  // namespace hk
