#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>

#include "cpu/kernels/buffer.h"

namespace detops::cpu {

// at::empty without a trip through the dispatcher, which small calls would notice.
inline at::Tensor new_tensor(at::IntArrayRef sizes, at::ScalarType type,
                             std::optional<at::MemoryFormat> format = std::nullopt) {
  return at::detail::empty_cpu(sizes, type, false, format);
}

// For results that may be many megabytes, and take little more than writing them.
inline at::Tensor new_large_tensor(at::IntArrayRef sizes, at::ScalarType type) {
  at::Tensor tensor = new_tensor(sizes, type);
  prefer_huge_pages(tensor.mutable_data_ptr(), tensor.nbytes());
  return tensor;
}

// A result that is mostly zeros, and whether it holds them already.
struct SparseResult {
  at::Tensor tensor;
  bool is_zeroed;
};

// The system's fresh pages are zero, and cost nothing until they are touched. malloc would take a
// result of this size from the system too, but could not say so.
inline SparseResult new_sparse_result(at::IntArrayRef sizes, at::ScalarType type) {
  constexpr size_t kFewestMappedBytes = size_t(32) << 20;
  const size_t bytes = at::detail::computeStorageNbytesContiguous(sizes, c10::elementSize(type));
  if (bytes < kFewestMappedBytes) return {new_large_tensor(sizes, type), false};
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  TORCH_CHECK_WITH(OutOfMemoryError, pages != MAP_FAILED, "torchops could not allocate ", bytes,
                   " bytes");
  prefer_huge_pages(pages, bytes);
  const auto unmap = [bytes](void* memory) { munmap(memory, bytes); };
  at::Tensor tensor = new_tensor({0}, type);
  tensor.storage().set_data_ptr_noswap(
      c10::InefficientStdFunctionContext::makeDataPtr(pages, unmap, at::kCPU));
  tensor.storage().set_nbytes(bytes);
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
  return {tensor, true};
}

}  // namespace detops::cpu
