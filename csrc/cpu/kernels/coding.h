#pragma once

#include "core/coding.h"
#include "core/view.h"
#include "cpu/kernels/isa.h"

namespace detops::cpu {

// `values` and `result` are contiguous [images, copies, anchors, classes, 4].
struct CodingJob {
  View boxes;  // [anchors, 4]
  View values;
  View image_size;  // [images, 2], or absent
  void* result;
  c10::ScalarType result_type;
  int64_t anchors, classes, boxes_per_image;
  bool encode;
  Coding coding;
  bool quantized;
  Quantization box_steps, delta_steps;
};

// Works out the result's boxes from `first` up to `end`, in T.
template <Isa, typename T>
void code_boxes(const CodingJob& job, int64_t first, int64_t end);

}  // namespace detops::cpu
