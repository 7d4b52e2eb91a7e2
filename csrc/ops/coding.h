// The box coders as fronts over a device's engine, which is a struct with:
//
//   static at::Tensor code(const BoxCoding&);  // contiguous, shaped like `values`
#pragma once

#include <torch/library.h>

#include "core/coding_job.h"
#include "ops/checks.h"
#include "ops/tensors.h"

namespace detops {

// Checked inputs.
struct BoxCoding {
  // Decoding, or encoding if `values` are targets.
  BoxCoding(const char* op, const at::Tensor& boxes, const at::Tensor& values, bool encode,
            at::ArrayRef<double> weights, double bbox_xform_clip, const OptionalTensor& image_size);

  BoxCoding& as_arm(double scale, bool apply_scale, bool correct_transform_coords);
  BoxCoding& as_quantized(double boxes_scale, int64_t boxes_zero_point, double deltas_scale,
                          int64_t deltas_zero_point);

  // `dense_values` are `values`, contiguous. `result` is not empty.
  CodingJob job(const at::Tensor& dense_values, const at::Tensor& result) const;

  const Checker check;
  const at::Tensor& boxes;   // [N, 4]
  const at::Tensor& values;  // [..., N, 4K]
  const at::Tensor
      image_size;  // Undefined, [2], or [B, 2] for the first dimension. May be on the CPU.
  const bool encode;
  Coding coding;
  at::ScalarType precision, result_type;
  bool quantized = false;
  Quantization box_steps = {}, delta_steps = {};
};

template <typename Engine>
struct CodingOps {
  static at::Tensor decode_boxes(const at::Tensor& boxes, const at::Tensor& deltas,
                                 at::ArrayRef<double> weights, double bbox_xform_clip,
                                 const OptionalTensor& image_size) {
    return Engine::code(
        {"decode_boxes", boxes, deltas, false, weights, bbox_xform_clip, image_size});
  }

  static at::Tensor encode_boxes(const at::Tensor& boxes, const at::Tensor& targets,
                                 at::ArrayRef<double> weights) {
    return Engine::code({"encode_boxes", boxes, targets, true, weights, 0, std::nullopt});
  }

  static at::Tensor bbox_transform(const at::Tensor& boxes, const at::Tensor& deltas,
                                   const at::Tensor& image_size, double scale, bool apply_scale,
                                   at::ArrayRef<double> weights, bool correct_transform_coords,
                                   double bbox_xform_clip) {
    BoxCoding task("bbox_transform", boxes, deltas, false, weights, bbox_xform_clip, image_size);
    return Engine::code(task.as_arm(scale, apply_scale, correct_transform_coords));
  }

  static at::Tensor bbox_transform_quantized(const at::Tensor& boxes, const at::Tensor& deltas,
                                             double boxes_scale, int64_t boxes_zero_point,
                                             double deltas_scale, int64_t deltas_zero_point,
                                             const at::Tensor& image_size, double scale,
                                             bool apply_scale, at::ArrayRef<double> weights,
                                             bool correct_transform_coords,
                                             double bbox_xform_clip) {
    BoxCoding task("bbox_transform_quantized", boxes, deltas, false, weights, bbox_xform_clip,
                   image_size);
    task.as_quantized(boxes_scale, boxes_zero_point, deltas_scale, deltas_zero_point);
    return Engine::code(task.as_arm(scale, apply_scale, correct_transform_coords));
  }

  static void implement(torch::Library& library) {
    library.impl("decode_boxes", TORCH_FN(decode_boxes));
    library.impl("encode_boxes", TORCH_FN(encode_boxes));
    library.impl("bbox_transform", TORCH_FN(bbox_transform));
    library.impl("bbox_transform_quantized", TORCH_FN(bbox_transform_quantized));
  }
};

}  // namespace detops
