// Lets Ctrl-C stop a long call.
#pragma once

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

}  // namespace detops::cpu
