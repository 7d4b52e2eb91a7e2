// How Soft-NMS lowers the score of a box that overlaps a picked one.
#pragma once

#include "core/math.h"

namespace detops {

enum class SoftMethod { naive, linear, gaussian };

struct Decay {
  SoftMethod method;
  double iou_threshold;
  double sigma;
};

// Exactly 1 for boxes that do not overlap, except for `naive` at threshold 0.
template <typename V>
DETOPS_INLINE V decay_weight(const V& iou, const Decay& decay) {
  using T = ScalarOf<V>;
  const V zero = constant(iou, 0), one = constant(iou, 1);
  if (decay.method == SoftMethod::gaussian) {
    const T sigma = at_least(T(decay.sigma), T(kSmallestNormal<T>));  // Rounding must not make 0/0.
    return Math<V>::exp(iou * iou / constant(iou, -sigma));
  }
  return select(iou >= constant(iou, T(decay.iou_threshold)),
                decay.method == SoftMethod::linear ? one - iou : zero, one);
}

}  // namespace detops
