// Going along the strips of a channels-last shuffle.
#pragma once

#include "cpu/kernels/buffer.h"
#include "cpu/kernels/shuffle/shuffle.h"
#include "cpu/kernels/vector/simd.h"

namespace detops::cpu {
inline namespace CPU_CAPABILITY {

// Calls `move(low_res, high_res)` with the start of each of the low-res side's pixels, and of its
// square.
template <typename T, typename Move>
DETOPS_INLINE void for_each_pixel(const ShuffleJob& job, int64_t first, int64_t end,
                                  const Move& move) {
  const int64_t r = job.shape.factor, across = r * job.shape.channels, width = job.shape.width;
  T* low_res = static_cast<T*>(job.low_res) + first * width * r * across;
  for (int64_t strip = first; strip < end; ++strip) {
    T* high_res = static_cast<T*>(job.high_res) + strip * width * r * across;
    for (int64_t x = 0; x < width; ++x, low_res += r * across, high_res += across)
      move(low_res, high_res);
  }
}

// Calls `move(low_res, high_res)` with the start of each run of kStep of the low-res side's pixels,
// and of their squares. A strip's last run overlaps the one before.
template <typename T, int64_t r, int64_t kStep, typename Move>
DETOPS_INLINE void for_each_rgb_run(const ShuffleJob& job, int64_t first, int64_t end,
                                    const Move& move) {
  const int64_t width = job.shape.width;
  for (int64_t strip = first; strip < end; ++strip) {
    T* low_res = static_cast<T*>(job.low_res) + strip * width * 3 * r * r;
    T* high_res = static_cast<T*>(job.high_res) + strip * width * 3 * r * r;
    for (int64_t next = 0; next < width; next += kStep) {
      const int64_t x = std::min(next, width - kStep);
      // Hardware prefetching stops at each page, and starts afresh in each of the r rows.
      constexpr int64_t kAhead = divide_up<int64_t>(6144, 3 * r * r * sizeof(T));
      const int64_t later = x + kAhead, next_strip = later < width ? 0 : (r - 1) * width;
      prefetch(low_res + later * 3 * r * r, kStep * 3 * r * r);
      for (int64_t i = 0; i < r; ++i)
        prefetch(high_res + (next_strip + i * width + later) * 3 * r, kStep * 3 * r);
      move(low_res + x * 3 * r * r, high_res + x * 3 * r);
    }
  }
}

}  // namespace CPU_CAPABILITY
}  // namespace detops::cpu
