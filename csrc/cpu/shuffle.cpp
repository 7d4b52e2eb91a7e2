#include "ops/shuffle.h"

#include "core/math.h"
#include "cpu/dispatch.h"
#include "cpu/kernels/shuffle/shuffle.h"
#include "cpu/output.h"
#include "cpu/threads.h"

namespace detops::cpu {
namespace {

constexpr int64_t kBytesPerThread = 1 << 17;

struct ShuffleEngine {
  static at::Tensor shuffle(const Shuffle& task) {
    const bool channels_last = task.input.numel() > 0 &&
                               task.input.suggest_memory_format() == at::MemoryFormat::ChannelsLast;
    const auto format =
        channels_last ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous;
    at::Tensor result = new_tensor(task.sizes, task.input.scalar_type(), format);
    if (result.numel() == 0) return result;
    if (task.shape.factor == 1) return result.copy_(task.input);

    const auto input = task.input.expect_contiguous(format);
    void *from = const_cast<void*>(input->const_data_ptr()), *to = result.mutable_data_ptr();
    const bool upscale = task.shape.upscale;
    const ShuffleJob job{task.shape, channels_last, result.element_size(), upscale ? from : to,
                         upscale ? to : from};
    const int64_t grain = divide_up(kBytesPerThread, result.nbytes() / job.strips());
    for_each_range(job.strips(), grain, [&](int64_t first, int64_t end) {
      DETOPS_KERNEL(shuffle_strips)(job, first, end);
    });
    return result;
  }
};

}  // namespace

TORCH_LIBRARY_IMPL(detops, CPU, library) {
  ShuffleOps<ShuffleEngine>::implement(library);
}

}  // namespace detops::cpu
