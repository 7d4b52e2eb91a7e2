// Whether two rotated boxes overlap by more than a threshold, in any metric: first by their upright
// bounds, which suits vectors and spatial indexes, and then exactly.
#pragma once

#include "core/probiou.h"

namespace detops {

class RotatedTest {
 public:
  // With `round_to_float`, overlaps are compared in float32.
  DETOPS_INLINE RotatedTest(Metric metric, double threshold, bool round_to_float)
      : metric_(metric),
        threshold_(threshold),
        distance_limit_(metric == Metric::probiou ? probiou::distance_limit(threshold) : 0),
        round_to_float_(round_to_float) {}

  // Those of boxes that pass intersect.
  DETOPS_INLINE Measured<double> bounds(const RotatedBox& box) const {
    return metric_ == Metric::probiou ? probiou::bounds(box, distance_limit_) : upright_bounds(box);
  }

  // Boxes that pass intersect once their sides are this many times as long.
  DETOPS_INLINE double reach() const {
    return metric_ == Metric::probiou ? probiou::reach(distance_limit_) : 1;
  }

  // Of two boxes' bounds.
  template <typename V>
  DETOPS_INLINE auto may_pass(const Measured<V>& a, const Measured<V>& b) const {
    const V shared = intersection(a, b, false);
    if (metric_ == Metric::probiou) return shared > constant(shared, 0);
    const V most = lesser(lesser(a.area, b.area), shared);
    return overlap_ratio(most, a.area, b.area, metric_) > constant(most, threshold_ * kBoundMargin);
  }

  DETOPS_INLINE bool passes(const RotatedBox& better, const RotatedBox& worse) const {
    const double ratio = metric_ == Metric::probiou
                             ? probiou::overlap(better, worse)
                             : rotated_overlap<double>(better, worse, metric_, threshold_);
    return (round_to_float_ ? float(ratio) : ratio) > threshold_;
  }

 private:
  Metric metric_;
  double threshold_, distance_limit_;
  bool round_to_float_;
};

}  // namespace detops
