#include "ops/pairwise.h"

#include "cpu/dispatch.h"
#include "cpu/kernels/geometry/pairwise.h"
#include "cpu/output.h"
#include "cpu/threads.h"

namespace detops::cpu {
namespace {

// Less work than this is done sooner than a thread wakes. An aligned pair has two boxes to itself.
constexpr int64_t kPairsPerThread = 32768, kAlignedPairsPerThread = 4096;

// Calls `work(tile)` for runs of aligned pairs.
template <typename Work>
void for_each_run(const PairwiseJob& job, const Work& work) {
  for_each_range(job.rows, kAlignedPairsPerThread, [&](int64_t first, int64_t end) {
    work(PairwiseTile{0, first, end - first, first, end - first});
  });
}

// Gives each thread the tallest tiles that it can have, since a tile prepares its columns anew.
template <typename Work>
void for_each_tall_tile(const PairwiseJob& job, const Work& work) {
  constexpr int64_t kMostColumns = 4096;  // Prepared, they fit in the second cache.
  constexpr int64_t kPairsPerRowSetUp = 16;
  const int64_t bands = divide_up(job.columns, kMostColumns), width = divide_up(job.columns, bands);
  // Work is counted in rows of bands, [batch, band, row], so that a few long rows are shared too.
  const int64_t grain = divide_up(kPairsPerThread, width + kPairsPerRowSetUp);
  for_each_range(job.batch * bands * job.rows, grain, [&](int64_t first, int64_t end) {
    while (first < end) {
      const int64_t row = first % job.rows, column = first / job.rows % bands * width;
      const PairwiseTile tile{first / (bands * job.rows), row,
                              std::min(end - first, job.rows - row), column,
                              std::clamp<int64_t>(job.columns - column, 0, width)};
      work(tile);
      first += tile.row_count;
    }
  });
}

struct PairwiseEngine {
  static at::Tensor compare(const Pairwise& task) {
    at::Tensor result = new_tensor(task.shape, task.result_type);
    if (result.numel() == 0) return result;
    const PairwiseJob job = task.job();
    void* out = result.mutable_data_ptr();
    const auto fill = [&](const PairwiseTile& tile) {
      with_precision(task.precision, [&]<typename T>(T) {
        DETOPS_KERNEL(compare_tile, T)(job, tile, out, task.result_type == at::kFloat);
      });
    };
    job.options.aligned ? for_each_run(job, fill) : for_each_tall_tile(job, fill);
    return result;
  }

  static TensorPair differentiate(const PairwiseBackward& task) {
    // The same for any number of threads. A tile's columns and their sums fit in the nearest cache,
    // and all the parts come to a 25th of the result.
    constexpr int64_t kTileRows = 128, kTileColumns = 512;
    const bool aligned = task.options.aligned;
    const int64_t down = aligned ? 1 : divide_up(task.rows.size(-2), kTileRows);
    const int64_t across = aligned ? 1 : divide_up(task.columns.size(-2), kTileColumns);
    const TensorPair parts = task.new_parts(
        down, across, [&](at::IntArrayRef sizes) { return new_tensor(sizes, task.precision); });
    const PairwiseBackwardJob job = task.job(parts);
    const auto sum = [&](const PairwiseTile& tile, int64_t i = 0, int64_t j = 0) {
      with_precision(task.precision,
                     [&]<typename T>(T) { DETOPS_KERNEL(differentiate_tile, T)(job, tile, i, j); });
    };
    if (aligned) {
      for_each_run(job, sum);
      return parts;
    }
    for_each_item(job.batch * down * across, task.upstream.numel() >= kPairsPerThread,
                  [&](int64_t item) {
                    const int64_t i = item / across % down, j = item % across;
                    const int64_t row = i * kTileRows, column = j * kTileColumns;
                    sum({item / across / down, row, std::min(kTileRows, job.rows - row), column,
                         std::min(kTileColumns, job.columns - column)},
                        i, j);
                  });
    return parts;
  }
};

}  // namespace

TORCH_LIBRARY_IMPL(detops, CPU, library) {
  PairwiseOps<PairwiseEngine>::implement(library);
  PairwiseBackwardOps<PairwiseEngine>::implement(library);
}

}  // namespace detops::cpu
