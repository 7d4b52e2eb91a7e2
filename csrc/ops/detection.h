// multiclass_nms and the whole heads as fronts over a device's engine, which is a struct with:
//
//   static DetectionTensors detect(const Detection&);  // boxes and scores in compute types
#pragma once

#include <torch/library.h>

#include "ops/checks.h"
#include "ops/tensors.h"

namespace detops {

// boxes [B, K, 4], scores [B, K], labels [B, K], indices [B, K], counts [B]
using DetectionTensors = std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor, at::Tensor>;

// Checked inputs. The tensors from `image_size` on may be on the CPU whatever the device.
struct Detection {
  // `options` with views of the tensors, and their sizes.
  Head head() const;

  at::Tensor regression, scores, anchors, score_factors;
  at::Tensor image_size, valid_counts, class_thresholds, level_sizes, letterbox;
  Head options;
  at::ScalarType box_precision, score_precision;
};

using Detector = DetectionTensors (*)(const Detection&);

DetectionTensors multiclass_nms(Detector engine, const at::Tensor& boxes, const at::Tensor& scores,
                                double iou_threshold, std::optional<double> score_threshold,
                                int64_t max_output, bool class_agnostic, bool multi_label,
                                std::optional<int64_t> pre_nms_top_k,
                                std::optional<int64_t> max_per_class,
                                const OptionalTensor& class_thresholds);

DetectionTensors detect(Detector engine, const at::Tensor& regression, const at::Tensor& scores,
                        double iou_threshold, std::optional<double> score_threshold,
                        int64_t max_output, const OptionalTensor& anchors,
                        const OptionalTensor& image_size, const OptionalTensor& valid_counts,
                        const OptionalTensor& score_factors, const OptionalTensor& class_thresholds,
                        const OptionalTensor& level_sizes, const OptionalTensor& letterbox,
                        std::string_view activation, bool geometric_mean,
                        std::optional<int64_t> background, bool multi_label,
                        std::optional<int64_t> top_k, std::string_view top_k_per,
                        std::string_view coding, at::ArrayRef<double> weights,
                        double bbox_xform_clip, std::optional<double> min_size,
                        std::string_view suppress_by, std::string_view method, double sigma,
                        std::optional<int64_t> max_per_class);

template <typename Engine>
class DetectionOps {
  template <typename... Arguments>
  static auto bound(DetectionTensors (*front)(Detector, Arguments...)) {
    return [front](Arguments... arguments) { return front(&Engine::detect, arguments...); };
  }

 public:
  static void implement(torch::Library& library) {
    library.impl("multiclass_nms", bound(&multiclass_nms));
    library.impl("detect", bound(&detect));
  }
};

}  // namespace detops
