// Python runs a signal's handler only on its main thread, and only between bytecodes. So during a
// long call that thread now and then calls an op that is written in Python. If a handler raises,
// the exception passes through the kernels, and the threads that share the work stop too.
#include "cpu/threads.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <pthread.h>
#include <torch/library.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

namespace detops::cpu {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

std::atomic<int64_t> python_main_thread = 0;  // Stays 0 in a program without Python.

bool is_python_main_thread() {
  return int64_t(pthread_self()) == python_main_thread.load(std::memory_order_relaxed);
}

void run_signal_handlers_if_due() {
  constexpr auto kInterval = 100ms;  // Taking the GIL from a busy thread costs 5 ms.
  static Clock::time_point due;
  const Clock::time_point now = Clock::now();
  if (now < due) return;
  due = now + kInterval;
  torch::jit::Stack no_arguments;
  c10::Dispatcher::singleton()
      .findSchemaOrThrow("detops::_run_signal_handlers", "")
      .redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &no_arguments);
}

// The threads that share one list of items.
class Team {
 public:
  static inline thread_local const Team* of_this_thread = nullptr;

  void take_items(int64_t count, c10::function_ref<void(int64_t)> work) {
    of_this_thread = this, ++working_;
    unless_failed([&] {
      for (int64_t i; (i = next_++) < count; check_interrupt()) work(i);
    });
    --working_;
    if (is_python_main_thread()) unless_failed([&] { wait_for_others(); });
    of_this_thread = nullptr;
  }

  bool has_failed() const { return failed_.load(std::memory_order_relaxed); }

  void rethrow_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  template <typename Work>
  void unless_failed(const Work& work) {
    try {
      work();
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  // At OpenMP's own barrier, this thread would hear no signal.
  void wait_for_others() const {
    constexpr auto kSpin = 2ms, kNap = 1ms;
    for (const Clock::time_point start = Clock::now(); working_ > 0; check_interrupt())
      Clock::now() < start + kSpin ? std::this_thread::yield() : std::this_thread::sleep_for(kNap);
  }

  std::atomic<int64_t> next_ = 0, working_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

struct AnotherThreadFailed {};

}  // namespace

void check_interrupt() {
  if (Team::of_this_thread && Team::of_this_thread->has_failed()) throw AnotherThreadFailed();
  if (is_python_main_thread()) run_signal_handlers_if_due();
}

void share_items(int64_t count, c10::function_ref<void(int64_t)> work) {
  if (available_threads() == 1) {
    for (int64_t i = 0; i < count; ++i, check_interrupt()) work(i);
    return;
  }
  Team team;
  parallel_for(0, count, 1, [&](int64_t, int64_t) { team.take_items(count, work); });
  team.rethrow_failure();
}

TORCH_LIBRARY_FRAGMENT(detops, library) {
  library.def("_run_signal_handlers() -> ()");
  library.def("_set_main_thread(int identifier) -> ()",
              [](int64_t identifier) { python_main_thread = identifier; });
}

}  // namespace detops::cpu
