// The CUDA sources, unchanged, as the kernels of CPU tensors for as long as the tests ask.
#include <ATen/ops/pixel_shuffle_native.h>
#include <ATen/ops/pixel_unshuffle_native.h>
#include <torch/library.h>

#include <list>

#include "fibers.h"

namespace {

std::vector<void (*)(torch::Library&)> families;
std::list<torch::Library> registrations;

torch::Library& cpu_kernels_of(const char* space) {
  return registrations.emplace_back(torch::Library::IMPL, space, c10::DispatchKey::CPU, __FILE__,
                                    __LINE__);
}

}  // namespace

#undef TORCH_LIBRARY_IMPL
#define TORCH_LIBRARY_IMPL(space, key, library) \
  FAMILY(C10_CONCATENATE(family_, __COUNTER__), library)
#define FAMILY(name, library)                                                      \
  static void name(torch::Library&);                                               \
  static const auto C10_CONCATENATE(name, _listed) = families.emplace_back(&name); \
  static void name(torch::Library& library)

#include "cuda/coding.cu"
#include "cuda/detection.cu"
#include "cuda/pairwise.cu"
#include "cuda/shuffle.cu"
#include "cuda/suppression.cu"

extern "C" C10_EXPORT emulator::Controls* emulator_controls() {
  return &emulator::controls;
}

// The dispatcher uses the latest kernel, and goes back to the one before when that is withdrawn.
extern "C" C10_EXPORT void emulator_take_over(bool active) {
  struct : c10::WarningHandler {
    void process(const c10::Warning&) override {}
  } overriding_is_intended;
  const c10::WarningUtils::WarningHandlerGuard guard(&overriding_is_intended);
  registrations.clear();
  if (!active) return;
  for (const auto implement : families) implement(cpu_kernels_of("detops"));
  // torch's own shuffles have other strides on CUDA, where they run these.
  cpu_kernels_of("aten")
      .impl("pixel_shuffle", TORCH_FN(at::native::math_pixel_shuffle))
      .impl("pixel_unshuffle", TORCH_FN(at::native::math_pixel_unshuffle));
}
