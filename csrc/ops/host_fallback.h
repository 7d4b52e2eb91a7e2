// Running an op on the CPU for tensors that live elsewhere.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace detops {

// The kernel of every op on every device that has none of its own. Warns once per process.
void host_fallback(const c10::OperatorHandle& op, torch::jit::Stack* stack);

// An overlap threshold on an accelerator is clamped rather than refused. NaN suppresses nothing.
at::Tensor overlap_threshold_on_host(const at::Tensor& threshold);

}  // namespace detops
