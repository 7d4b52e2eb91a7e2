#include "ops/fusion.h"

#include <numeric>

#include "cpu/class_groups.h"
#include "cpu/kernels/suppression/fusion.h"
#include "cpu/output.h"

namespace detops::cpu {
namespace {

// Multiplies each score by its model's weight, and returns the sum of the weights.
double weigh_scores(const Fusion& task, double* weighted) {
  const View scores = view_of(task.scores, 1);
  for (int64_t row = 0; row < task.count(); ++row) weighted[row] = scores.at<double>(row);
  if (!task.weights.defined()) return 1;
  const int64_t models = task.weights.size(0);
  const Buffer<double> weights(models);
  for (int64_t i = 0; i < models; ++i) weights[i] = view_of(task.weights, 1).at<double>(i);
  const View sources = view_of(task.sources, 1);
  for (int64_t row = 0; row < task.count(); ++row) {
    const double source = sources.at<double>(row);
    task.check.require(source >= 0 && source < models && source == int64_t(source), "sources",
                       source, "be whole numbers in [0, ", models, ")");
    weighted[row] *= weights[int64_t(source)];
  }
  return std::accumulate(weights.data(), weights + models, 0.0);
}

template <typename T>
void find_clusters(const Fusion& task, const double* weighted, const uint32_t* rows,
                   uint32_t* cluster_of, Merger* sums) {
  const uint32_t count = task.count();
  const Buffer<Box<T>> boxes(count);
  const View view = view_of(task.boxes, 2);
  for_each_interruptibly(count, [&](size_t row) { boxes[row] = view.box<T>(row); });
  const auto fuse_rows = [&](const uint32_t* some, uint32_t size) {
    DETOPS_KERNEL(fuse)(boxes.data(), weighted, T(task.iou_threshold), some, size, cluster_of,
                        sums);
  };
  if (!task.classes.defined()) return fuse_rows(rows, count);
  const ClassKeys classes(task.classes, rows, count);
  const Groups groups(rows, classes, count);
  groups.for_each([&](uint32_t first, uint32_t size) { fuse_rows(groups.rows + first, size); });
}

FusedTensors fuse_boxes(const Fusion& task) {
  const uint32_t count = task.count();
  const Buffer<double> weighted(count);
  const double total_weight = weigh_scores(task, weighted);
  const Buffer<uint32_t> rows(count), cluster_of(count), members(count);
  const Buffer<Merger> sums(count);
  order_on_threads(weighted.data(), count, rows);
  with_precision(compute_type(task.boxes), [&]<typename T>(T) {
    if (count > 0) find_clusters<T>(task, weighted, rows, cluster_of, sums);
  });

  std::fill_n(members.data(), count, 0);
  for (uint32_t row = 0; row < count; ++row) ++members[cluster_of[row]];
  const int64_t models = task.weights.defined() ? task.weights.size(0) : 1;
  const Buffer<uint32_t> clusters(count), order(count), position(count);
  const Buffer<double> cluster_scores(count);
  uint32_t size = 0;
  for_each_interruptibly(count, [&](size_t rank) {
    const uint32_t row = rows[rank];
    if (members[row] == 0) return;
    const double agreement = std::min<int64_t>(models, members[row]) / total_weight;
    clusters[size] = row, cluster_scores[size++] = sums[row].weight / members[row] * agreement;
  });
  order_on_threads(cluster_scores.data(), size, order);

  at::Tensor fused = new_tensor({size, 4}, at::kDouble), scores = new_tensor({size}, at::kDouble);
  at::Tensor group = new_tensor({count}, at::kLong);
  auto* const boxes_out = static_cast<Box<double>*>(fused.mutable_data_ptr());
  double* const scores_out = scores.mutable_data_ptr<double>();
  for_each_interruptibly(size, [&](size_t i) {
    const uint32_t cluster = clusters[order[i]];
    boxes_out[i] = sums[cluster].result(MergeMode::weighted);
    scores_out[i] = cluster_scores[order[i]], position[cluster] = i;
  });
  std::transform(cluster_of.data(), cluster_of + count, group.mutable_data_ptr<int64_t>(),
                 [&](uint32_t cluster) { return position[cluster]; });
  return task.results(fused, scores, group);
}

}  // namespace

TORCH_LIBRARY_IMPL(detops, CPU, library) {
  implement_fusion<&fuse_boxes>(library);
}

}  // namespace detops::cpu
