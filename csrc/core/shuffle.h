// The sizes of a pixel shuffle. Its deep side is [batch, channels * factor^2, height, width] and
// its wide side [batch, channels, height * factor, width * factor].
#pragma once

#include <cstdint>

namespace detops {

struct ShuffleShape {
  int64_t batch, channels, height, width, factor;
  bool widen;  // From the deep side to the wide one: a shuffle rather than an unshuffle.
};

}  // namespace detops
