#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>

namespace detops::cpu {

// at::empty without a trip through the dispatcher, which small calls would notice.
inline at::Tensor new_tensor(at::IntArrayRef sizes, at::ScalarType type,
                             std::optional<at::MemoryFormat> format = std::nullopt) {
  return at::detail::empty_cpu(sizes, type, false, format);
}

}  // namespace detops::cpu
