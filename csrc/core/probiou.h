// ProbIoU, which sees a rotated box as a Gaussian with variances of a twelfth of its squared sides:
// 1 - sqrt(1 - exp(-D) + eps), where D is the two Gaussians' Bhattacharyya distance.
//
// A `Rotated` is a RotatedBox, or a struct with the same members of another value type.
#pragma once

#include "core/rotated.h"

namespace detops::probiou {

inline constexpr double kEps = 1e-7, kLeastDistance = 1e-7, kMostDistance = 100;

// One box of a pair, in its own frame: its variances, and the offset of its centre from the
// other's.
template <typename V>
struct Gaussian {
  template <typename Rotated>
  DETOPS_INLINE Gaussian(const Rotated& box, const Rotated& other, const V& per_area)
      : across(box.half_width * per_area * box.half_width / constant(per_area, 3)),
        down(box.half_height * per_area * box.half_height / constant(per_area, 3)),
        x((box.cx - other.cx) * box.cos - (box.cy - other.cy) * box.sin),
        y((box.cx - other.cx) * box.sin + (box.cy - other.cy) * box.cos) {}

  V across, down, x, y;
};

// The steps on the way to D. They are sums of positive terms, so thin boxes lose no digits, and are
// in units of the first box's area, so large ones do not overflow.
template <typename V>
struct Terms {
  template <typename Rotated>
  DETOPS_INLINE Terms(const Rotated& first, const Rotated& second)
      : per_area(constant(first.area, 1) / first.area),
        a(first, second, per_area),
        b(second, first, per_area),
        cos(first.cos * second.cos + first.sin * second.sin),
        sin(first.sin * second.cos - first.cos * second.sin),
        determinant(a.across * a.down + b.across * b.down +
                    (a.across * b.down + b.across * a.down) * (cos * cos) +
                    (a.across * b.across + a.down * b.down) * (sin * sin)),
        separation((offset_term(a) + offset_term(b)) / determinant),
        // A covariance's determinant is the square of a twelfth of the box's area.
        distance(half_of(
            half_of(separation) +
            Math<V>::log(constant(cos, 12 * 12 / 4) * determinant / (second.area * per_area)))) {}

  DETOPS_INLINE V offset_term(const Gaussian<V>& box) const {
    return box.down * (box.x * per_area * box.x) + box.across * (box.y * per_area * box.y);
  }

  DETOPS_INLINE V hellinger_distance() const {
    const V clamped =
        at_most(at_least(distance, constant(cos, kLeastDistance)), constant(cos, kMostDistance));
    return Math<V>::sqrt(constant(cos, 1) - Math<V>::exp(constant(cos, 0) - clamped) +
                         constant(cos, kEps));
  }

  V per_area;
  Gaussian<V> a, b;
  V cos, sin;     // Of the angle between them.
  V determinant;  // Of the sum of their covariances.
  V separation;   // The centres' squared Mahalanobis distance under that sum.
  V distance;
};

// In [0, 1], and never NaN. For boxes far apart the formula gives -eps / 2, which becomes 0.
DETOPS_INLINE double overlap(const RotatedBox& a, const RotatedBox& b) {
  if (!(a.area > 0 && b.area > 0)) return 0;
  return at_least(0.0, 1 - Terms<double>(a, b).hellinger_distance());
}

// The D under which ProbIoU is above `threshold`, with room for rounding.
DETOPS_INLINE double distance_limit(double threshold) {
  const double gap = at_most(1 - threshold + 1e-6, 1.0);
  return 1.001 * -std::log(1 - gap * gap + kEps) + 2 * kLeastDistance;
}

// D is at least dx^2 / 4 (var_a + var_b) along any axis. So for it to be under `limit`, ellipses of
// 2 sqrt(limit) standard deviations must meet. Their axes are this many times the boxes' sides.
DETOPS_INLINE double reach(double limit) {
  return std::sqrt(4 * limit / 3);
}

// Of that ellipse.
DETOPS_INLINE Measured<double> bounds(const RotatedBox& box, double limit) {
  const double per_length = reach(limit);
  return bounds_around(
      box, per_length * std::hypot(box.half_width * box.cos, box.half_height * box.sin),
      per_length * std::hypot(box.half_width * box.sin, box.half_height * box.cos));
}

}  // namespace detops::probiou
