// The boxes that suppression kernels choose from, by row.
#pragma once

#include "core/centre_bound.h"
#include "core/rotated_test.h"

namespace detops::cpu {

template <typename T>
struct UprightBoxes {
  using Number = T;
  const T* data;
  int64_t row_stride = 4, field_stride = 1;
  bool offset = false;
  bool either_diagonal = false;

  const T* address(int64_t row) const { return data + row * row_stride; }
};

struct RotatedBoxes {
  using Number = double;
  static constexpr bool offset = false;
  const RotatedBox* data;
  RotatedTest test;

  const RotatedBox* address(int64_t row) const { return data + row; }
};

template <typename Boxes>
inline constexpr bool kIsRotated = std::is_same_v<Boxes, RotatedBoxes>;

// Two boxes match when their overlap is above the threshold, in the boxes' precision.
struct MatchRule {
  double threshold;
  Metric metric;

  // Whether every pair matches, or none.
  bool is_trivial() const { return threshold < 0 || threshold >= 1; }
};

// Only upright IoU rules out boxes that intersect.
template <typename Boxes>
DETOPS_INLINE CentreBound<typename Boxes::Number> centre_bound(const Boxes& boxes,
                                                               const MatchRule& rule) {
  return {!kIsRotated<Boxes> && rule.metric == Metric::iou ? rule.threshold : 0, boxes.offset};
}

}  // namespace detops::cpu
