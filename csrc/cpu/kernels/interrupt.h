// Lets Ctrl-C stop a long call.
#pragma once

#include <algorithm>
#include <cstdint>

namespace detops::cpu {

// Throws if the call is to stop. It reads a clock, so loops call it through an InterruptPoll.
// It is defined with the engines' threads, and is the one thing there that kernels call.
void check_interrupt();

class InterruptPoll {
 public:
  // A step is a test of one block of boxes, or anything else of 2 to 500 nanoseconds.
  void charge(int64_t steps) {
    if ((steps_left_ -= steps) > 0) [[likely]]
      return;
    steps_left_ = kStepsPerCheck;
    check_interrupt();
  }

 private:
  static constexpr int64_t kStepsPerCheck = 1 << 16;

  int64_t steps_left_ = kStepsPerCheck;
};

// A loop over items that take a trip to memory each, at worst.
template <typename Work>
[[gnu::always_inline]] inline void for_each_interruptibly(size_t count, const Work& work) {
  constexpr size_t kItemsPerCheck = 1 << 18;
  for (size_t i = 0; i < count;) {
    if (i > 0) check_interrupt();
    for (const size_t end = std::min(count, i + kItemsPerCheck); i < end; ++i) work(i);
  }
}

}  // namespace detops::cpu
