#include "ops/coding.h"

#include "cpu/dispatch.h"
#include "cpu/kernels/geometry/coding.h"
#include "cpu/output.h"
#include "cpu/threads.h"

namespace detops::cpu {
namespace {

// Fewer boxes than this are coded sooner than a thread wakes.
constexpr int64_t kBoxesPerThread = 8192;

struct CodingEngine {
  static at::Tensor code(const BoxCoding& task) {
    at::Tensor result = new_tensor(task.values.sizes(), task.result_type);
    const int64_t count = result.numel() / 4;
    if (count == 0) return result;
    const auto values = task.values.expect_contiguous();
    const CodingJob job = task.job(*values, result);
    for_each_range(count, kBoxesPerThread, [&](int64_t first, int64_t end) {
      with_precision(task.precision,
                     [&]<typename T>(T) { DETOPS_KERNEL(code_boxes, T)(job, first, end); });
    });
    return result;
  }

  static void differentiate(const CodingBackward& task) {
    const CodingBackwardJob job = task.job();
    for_each_range(task.values.numel() / 4, kBoxesPerThread, [&](int64_t first, int64_t end) {
      with_precision(task.precision, [&]<typename T>(T) {
        DETOPS_KERNEL(differentiate_coding, T)(job, first, end);
      });
    });
  }
};

}  // namespace

TORCH_LIBRARY_IMPL(detops, CPU, library) {
  CodingOps<CodingEngine>::implement(library);
  CodingBackwardOps<CodingEngine>::implement(library);
}

}  // namespace detops::cpu
