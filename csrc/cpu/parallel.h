// at::parallel_for is a template that needs OpenMP in its caller, and from the same runtime as
// torch's: Clang's is not GCC's, and Apple ships none. This one runs the loop inside libtorch.
#pragma once

#include <ATen/Parallel.h>
#include <torch/csrc/stable/c/shim.h>

#include <atomic>
#include <exception>

namespace detops::cpu {

// Calls `work(first, end)` on parts of the range, with a thread for each `grain` items at most.
template <typename Work>
void parallel_for(int64_t first, int64_t end, int64_t grain, const Work& work) {
  if (end - first <= grain) {
    if (first < end) work(first, end);
    return;
  }
  // The C interface would turn an exception into a bare error code.
  struct Loop {
    const Work& work;
    std::atomic<bool> failed = false;
    std::exception_ptr error = nullptr;
  } loop{work};
  const auto run_part = [](int64_t part_first, int64_t part_end, void* context) {
    Loop& shared = *static_cast<Loop*>(context);
    try {
      shared.work(part_first, part_end);
    } catch (...) {
      if (!shared.failed.exchange(true)) shared.error = std::current_exception();
    }
  };
  const AOTITorchError status = torch_parallel_for(first, end, grain, run_part, &loop);
  if (loop.error) std::rethrow_exception(loop.error);
  TORCH_CHECK(status == AOTI_TORCH_SUCCESS, "torch could not run a parallel loop");
}

}  // namespace detops::cpu
