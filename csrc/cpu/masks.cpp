#include "ops/masks.h"

#include "cpu/dispatch.h"
#include "cpu/kernels/masks/measures.h"
#include "cpu/kernels/masks/packing.h"
#include "cpu/kernels/suppression/sort.h"
#include "cpu/kernels/vector/scan.h"
#include "cpu/output.h"
#include "cpu/threads.h"

namespace detops::cpu {
namespace {

// Less than these take less time than waking a thread.
constexpr int64_t kBytesPerThread = 1 << 17, kFewestPairsForThreads = 512;

template <typename Work>
void for_each_mask(const PackedMasks& masks, const Work& work) {
  for_each_item(masks.count, masks.count * masks.mask_bytes() >= 2 * kBytesPerThread, work);
}

std::vector<TiledMask> tiled(const PackedMasks& masks) {
  std::vector<TiledMask> result(masks.count);
  for_each_mask(masks, [&](int64_t i) { result[i] = DETOPS_KERNEL(cut_into_tiles)(masks, i); });
  return result;
}

float overlap_of(const TiledMask& a, const TiledMask& b, MaskMetric metric) {
  return mask_overlap(DETOPS_KERNEL(count_shared_pixels)(a, b), a.area, b.area, metric);
}

std::vector<uint32_t> best_first(const at::Tensor& scores) {
  const size_t count = scores.size(0);
  const View view = view_of(scores, 1);
  std::vector<uint32_t> order(count);
  with_precision(compute_type(scores), [&]<typename S>(S) {
    const Buffer<S> spare(count);
    const Line line{view, 0, view.stride[0], int64_t(count)};
    DETOPS_KERNEL(order_scores)(DETOPS_KERNEL(read_line)(line, spare.data()), count, order.data());
  });
  return order;
}

struct MaskEngine {
  static at::Tensor pack(const at::Tensor& dense) {
    const int32_t height = dense.size(1), width = dense.size(2);
    at::Tensor result = new_large_tensor({dense.size(0), height, packed_bytes(width)}, at::kByte);
    if (result.numel() == 0) return result;
    const View view = view_of(dense, 3);
    uint8_t* bits = result.mutable_data_ptr<uint8_t>();
    const int64_t grain = divide_up(kBytesPerThread, width * dense.element_size());
    for_each_range(dense.size(0) * height, grain, [&](int64_t first, int64_t end) {
      DETOPS_KERNEL(pack_rows)(view, height, width, first, end, bits);
    });
    return result;
  }

  static at::Tensor unpack(const MaskBatch& batch) {
    const PackedMasks masks = batch.packed();
    at::Tensor result = new_large_tensor({masks.count, masks.height, masks.width}, at::kBool);
    if (result.numel() == 0) return result;
    bool* dense = result.mutable_data_ptr<bool>();
    for_each_range(
        masks.count * masks.height, divide_up(kBytesPerThread, masks.width),
        [&](int64_t first, int64_t end) { DETOPS_KERNEL(unpack_rows)(masks, first, end, dense); });
    return result;
  }

  static at::Tensor areas(const MaskBatch& batch) {
    const PackedMasks masks = batch.packed();
    at::Tensor result = new_tensor({masks.count}, at::kLong);
    int64_t* areas = result.mutable_data_ptr<int64_t>();
    for_each_mask(masks, [&](int64_t i) { areas[i] = DETOPS_KERNEL(count_pixels)(masks, i); });
    return result;
  }

  static at::Tensor boxes(const MaskBatch& batch) {
    const PackedMasks masks = batch.packed();
    at::Tensor result = new_tensor({masks.count, 4}, at::kFloat);
    auto* boxes = static_cast<Box<float>*>(result.mutable_data_ptr());
    for_each_mask(masks, [&](int64_t i) { boxes[i] = DETOPS_KERNEL(find_box)(masks, i); });
    return result;
  }

  static at::Tensor overlaps(const MaskBatch& first, const MaskBatch& second, MaskMetric metric) {
    at::Tensor result = new_tensor({first.count, second.count}, at::kFloat);
    if (result.numel() == 0) return result;
    float* out = result.mutable_data_ptr<float>();
    const bool same = first.bits.is_same(second.bits);
    const std::vector<TiledMask> rows = tiled(first.packed());
    const std::vector<TiledMask> others = same ? std::vector<TiledMask>() : tiled(second.packed());
    const std::vector<TiledMask>& columns = same ? rows : others;
    for_each_item(first.count, result.numel() >= kFewestPairsForThreads, [&](int64_t row) {
      for (int64_t column = 0; column < second.count; ++column)
        out[row * second.count + column] = overlap_of(rows[row], columns[column], metric);
    });
    return result;
  }

  static at::Tensor suppress(const MaskSuppression& task) {
    const std::vector<TiledMask> masks = tiled(task.masks.packed());
    const View classes = view_of(task.classes, 1);
    std::unordered_map<uint64_t, std::vector<const TiledMask*>> kept_by_class;
    std::vector<int64_t> keep;
    InterruptPoll poll;
    for (const uint32_t index : best_first(task.scores)) {
      if (std::ssize(keep) == task.max_output) break;
      const TiledMask& mask = masks[index];
      uint64_t key = 0;
      classes.typed([&](const auto* ids) { key = class_key(ids[index * classes.stride[0]]); });
      std::vector<const TiledMask*>& rivals = kept_by_class[key];
      const bool suppressed = std::ranges::any_of(rivals, [&](const TiledMask* rival) {
        poll.charge(1 + mask.partial_tiles.size());
        return masks_may_exceed(rival->area, mask.area, task.metric, task.iou_threshold) &&
               overlap_of(*rival, mask, task.metric) > task.iou_threshold;
      });
      if (suppressed) continue;
      keep.push_back(index);
      if (mask.area > 0) rivals.push_back(&mask);
    }
    at::Tensor result = new_tensor({std::ssize(keep)}, at::kLong);
    std::ranges::copy(keep, result.mutable_data_ptr<int64_t>());
    return result;
  }
};

}  // namespace

TORCH_LIBRARY_IMPL(detops, CPU, library) {
  MaskOps<MaskEngine>::implement(library);
}

}  // namespace detops::cpu
