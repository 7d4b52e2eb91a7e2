#include "ops/resampling.h"

#include "cpu/dispatch.h"
#include "cpu/kernels/masks/keypoints.h"
#include "cpu/kernels/masks/resampling.h"
#include "cpu/output.h"
#include "cpu/threads.h"

namespace detops::cpu {
namespace {

// Less than this, read and written, takes less time than waking a thread.
constexpr int64_t kBytesPerThread = 1 << 17;
// Masks differ in cost, so each thread gets several tiles.
constexpr int64_t kTilesPerThread = 8;
// A call can be interrupted only between tiles.
constexpr int64_t kMostBytesPerTile = 1 << 24;
// Every mask reads the prototypes, so they go in bands that the second-level cache holds.
constexpr int64_t kPrototypeBandBytes = 1 << 19;
// Each band loads one source row again, and works out its taps.
constexpr int64_t kFewestBandRows = 32;

// Calls `work(tile)` for tiles that cover `result`, band after band.
template <typename Work>
void for_each_tile(const Resampling& task, const SparseResult& result, const Work& work) {
  const int64_t count = task.options.count, height = task.options.height;
  const int64_t source_bytes = task.values.numel() * c10::elementSize(task.precision);
  const int64_t bytes = source_bytes + result.tensor.nbytes(), threads = available_threads();
  const int64_t shares =
      threads > 1 ? std::min(bytes / kBytesPerThread, kTilesPerThread * threads) : 0;
  const int64_t tiles = std::max(shares, 1 + bytes / kMostBytesPerTile);
  const bool shares_source = task.options.source == MaskSource::prototypes && count > 1;
  const int64_t wanted_bands = std::max(
      divide_up(tiles, count), shares_source ? divide_up(source_bytes, kPrototypeBandBytes) : 1);
  const int64_t band_rows = std::max(divide_up(height, wanted_bands), kFewestBandRows);
  const int64_t bands = divide_up(height, band_rows);
  const int64_t groups = std::min(divide_up(tiles, bands), count);
  for_each_item(bands * groups, tiles > 1, [&](int64_t tile) {
    const int64_t group = tile % groups, top = tile / groups * band_rows;
    work(MaskTile{count * group / groups,
                  count * (group + 1) / groups,
                  {int32_t(top), int32_t(std::min(top + band_rows, height))},
                  result.is_zeroed});
  });
}

template <typename T, typename Stored>
void resample_as(const Resampling& task, const SparseResult& result) {
  const ResamplingJob job = task.job();
  Stored* values = result.tensor.mutable_data_ptr<Stored>();
  for_each_tile(task, result, [&](const MaskTile& tile) {
    DETOPS_KERNEL(resample_to_values, T)(job, tile, values);
  });
}

struct ResamplingEngine {
  static at::Tensor threshold(Resampling task) {
    const SparseResult result = new_sparse_result(task.packed_shape(), at::kByte);
    if (result.tensor.numel() == 0) return result.tensor;
    if (task.options.source == MaskSource::prototypes) {
      task.coefficients = as_type(task.coefficients, task.precision).contiguous();
      task.values = as_type(task.values, task.precision).contiguous();
    }
    const ResamplingJob job = task.job();
    uint8_t* bits = result.tensor.mutable_data_ptr<uint8_t>();
    for_each_tile(task, result, [&](const MaskTile& tile) {
      with_precision(task.precision,
                     [&]<typename T>(T) { DETOPS_KERNEL(resample_to_bits, T)(job, tile, bits); });
    });
    return result.tensor;
  }

  static at::Tensor resample(const Resampling& task) {
    const SparseResult result = new_sparse_result(task.value_shape(), task.value_type());
    if (result.tensor.numel() > 0) {
      task.with_value_type(
          [&]<typename T, typename Stored>(T, Stored) { resample_as<T, Stored>(task, result); });
    }
    return result.tensor;
  }

  static std::tuple<at::Tensor, at::Tensor> find_keypoints(const Heatmaps& task) {
    const int64_t boxes = task.maps.size(0), keypoints = task.maps.size(1);
    const at::Tensor points = new_tensor({boxes, keypoints, 3}, at::kFloat);
    const at::Tensor scores = new_tensor({boxes, keypoints}, at::kFloat);
    const KeypointJob job = task.job(points, scores);
    for_each_item(boxes * keypoints, /*use_threads=*/true, [&](int64_t map) {
      with_precision(compute_type(task.maps),
                     [&]<typename T>(T) { DETOPS_KERNEL(find_keypoint, T)(job, map); });
    });
    return {points, scores};
  }
};

}  // namespace

TORCH_LIBRARY_IMPL(detops, CPU, library) {
  ResamplingOps<ResamplingEngine>::implement(library);
}

}  // namespace detops::cpu
