#include "cpu/dispatch.h"

#include <ATen/Version.h>
#include <torch/library.h>

namespace detops::cpu {

Isa active_isa() {
  static const Isa isa = [] {
    const std::string name = at::get_cpu_capability();
    return name == "AVX512" ? Isa::AVX512 : name == "AVX2" ? Isa::AVX2 : Isa::DEFAULT;
  }();
  return isa;
}

TORCH_LIBRARY_FRAGMENT(detops, library) {
  library.def("_instruction_set() -> str", []() -> std::string {
#ifdef __aarch64__
    return "NEON";
#else
    return active_isa() == Isa::AVX512 ? "AVX-512" : active_isa() == Isa::AVX2 ? "AVX2" : "baseline";
#endif
  });
}

}  // namespace detops::cpu
