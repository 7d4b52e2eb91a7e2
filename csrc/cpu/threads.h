// Sharing work among ATen's threads, in pieces between which a call can be interrupted.
#pragma once

#include <c10/util/FunctionRef.h>

#include "cpu/kernels/interrupt.h"
#include "cpu/parallel.h"

namespace detops::cpu {

// One, where this thread is already sharing some work.
inline int64_t available_threads() {
  return at::in_parallel_region() ? 1 : at::get_num_threads();
}

// Calls `work(i)` for each i below `count`. Items differ in cost, so threads take them in turn.
void share_items(int64_t count, c10::function_ref<void(int64_t)> work);

// The same, or a plain loop for a job that is done sooner than a thread wakes.
template <typename Work>
void for_each_item(int64_t count, bool is_large, const Work& work) {
  if (is_large && count > 1) return share_items(count, work);
  for (int64_t i = 0; i < count; ++i) work(i);
}

// Calls `work(first, end)` for ranges that cover `count` items of equal cost. `grain` items are
// worth a thread.
template <typename Work>
void for_each_range(int64_t count, int64_t grain, const Work& work) {
  constexpr int64_t kGrainsPerCheck = 128;  // The slowest take two milliseconds each.
  const int64_t per_thread = kGrainsPerCheck * grain;
  const int64_t round = count <= per_thread ? count : per_thread * available_threads();
  for (int64_t first = 0; first < count; first += round) {
    if (first > 0) check_interrupt();
    parallel_for(first, std::min(first + round, count), grain, work);
  }
}

}  // namespace detops::cpu
