// Choosing the instruction set, and sharing work among threads.
#pragma once

#include <atomic>

#include "cpu/kernels/isa.h"
#include "cpu/parallel.h"

namespace detops::cpu {

// The one that ATen uses, so ATEN_CPU_CAPABILITY applies.
Isa active_isa();

// The active instruction set's build of a function from cpu/kernels, to be called at once:
// DETOPS_KERNEL(greedy)(boxes, ...). Further arguments are template arguments after the Isa.
#define DETOPS_KERNEL_FOR(isa, name, ...) name<Isa::isa __VA_OPT__(, ) __VA_ARGS__>(arguments...)
#ifdef __x86_64__
#define DETOPS_KERNEL(...)                                                 \
  [](auto&&... arguments) {                                                \
    const Isa isa = active_isa();                                          \
    if (isa == Isa::AVX512) return DETOPS_KERNEL_FOR(AVX512, __VA_ARGS__); \
    if (isa == Isa::AVX2) return DETOPS_KERNEL_FOR(AVX2, __VA_ARGS__);     \
    return DETOPS_KERNEL_FOR(DEFAULT, __VA_ARGS__);                        \
  }
#else
#define DETOPS_KERNEL(...) \
  [](auto&&... arguments) { return DETOPS_KERNEL_FOR(DEFAULT, __VA_ARGS__); }
#endif

// Calls `work(i)` for each i below `count`. Items differ in cost, so threads take them in turn.
template <typename Work>
void for_each_item(int64_t count, bool use_threads, const Work& work) {
  if (!use_threads || count < 2) {
    for (int64_t i = 0; i < count; ++i) work(i);
    return;
  }
  std::atomic<int64_t> next = 0;
  parallel_for(0, count, 1, [&](int64_t, int64_t) {
    for (int64_t i; (i = next.fetch_add(1, std::memory_order_relaxed)) < count;) work(i);
  });
}

}  // namespace detops::cpu
