// The argument checks, which the real library does not export. It has defined the schemas already.
#include <torch/library.h>

#undef TORCH_LIBRARY_FRAGMENT
#define TORCH_LIBRARY_FRAGMENT(space, library) \
  [[maybe_unused]] static void C10_CONCATENATE(schemas_, __COUNTER__)(torch::Library & library)

#include "ops/checks.cpp"
#include "ops/coding.cpp"
#include "ops/detection.cpp"
#include "ops/pairwise.cpp"
#include "ops/shuffle.cpp"
#include "ops/suppression.cpp"
