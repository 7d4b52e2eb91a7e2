// Choosing the instruction set.
#pragma once

#include "cpu/kernels/isa.h"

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

}  // namespace detops::cpu
