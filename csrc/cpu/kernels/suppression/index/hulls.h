// A hull stands for a set of boxes, and can tell that none of them matches another box.
//
// Each kind has the same members. A hull of vectors is a hull in each lane, and `of` gives the hull
// of a single box.
#pragma once

#include <span>

#include "core/centre_bound.h"
#include "cpu/kernels/suppression/boxes.h"
#include "cpu/kernels/vector/simd.h"

namespace detops::cpu {
inline namespace CPU_CAPABILITY {

template <typename V>
struct UprightHull {
  V x1, y1, x2, y2, widest, tallest, least_area;

  static UprightHull empty() {
    return {kInfinity<V>, kInfinity<V>, -kInfinity<V>, -kInfinity<V>, 0, 0, kLargest<V>};
  }

  static DETOPS_INLINE UprightHull of(const Measured<V>& box, bool offset) {
    if (is_void(box)) return empty();
    const auto& [x1, y1, x2, y2, area] = box;
    return {x1, y1, x2, y2, extent(x1, x2, offset), extent(y1, y2, offset), area};
  }

  static DETOPS_INLINE UprightHull of(const UprightBoxes<V>& boxes, int64_t row) {
    const auto field = [&](int i) { return boxes.address(row)[i * boxes.field_stride]; };
    const Box<V> box{field(0), field(1), field(2), field(3)};
    return of(measure(boxes.either_diagonal ? with_ordered_corners(box) : box, boxes.offset),
              boxes.offset);
  }

  static DETOPS_INLINE UprightHull around(std::span<const UprightHull> parts) {
    UprightHull all = empty();
    for (const UprightHull& part : parts) {
      all = {lesser(all.x1, part.x1),
             lesser(all.y1, part.y1),
             greater(all.x2, part.x2),
             greater(all.y2, part.y2),
             greater(all.widest, part.widest),
             greater(all.tallest, part.tallest),
             lesser(all.least_area, part.least_area)};
    }
    return all;
  }

  bool is_empty() const { return widest == 0; }

  // Of a single box, along the axes of another.
  DETOPS_INLINE CentreAndSize<V> seen_from(const UprightHull&) const {
    return {half_of(x1) + half_of(x2), half_of(y1) + half_of(y2), widest, tallest};
  }

  // This is the exact formula on operands that are no less favourable than any member's. Rounding
  // keeps their order, so it needs no margin.
  template <typename T>
  DETOPS_INLINE uint32_t lanes_matching(const UprightHull<T>& box, const MatchRule& rule,
                                        bool offset) const {
    const V width = extent(greater(x1, V(box.x1)), lesser(x2, V(box.x2)), offset);
    const V height = extent(greater(y1, V(box.y1)), lesser(y2, V(box.y2)), offset);
    const V shared = positive_part(lesser(width, widest)) * positive_part(lesser(height, tallest));
    return lanes_above(overlap_ratio(shared, V(box.least_area), least_area, rule.metric),
                       V(T(rule.threshold)));
  }
};

// A rotated rectangle, so that parallel strips are told apart at any angle.
template <typename V>
struct RotatedHull {
  V cx, cy, half_width, half_height, cos, sin, least_area, most_area;

  static RotatedHull empty() { return {0, 0, 0, 0, 1, 0, kLargest<V>, 0}; }

  static RotatedHull of(const RotatedBoxes& boxes, int64_t row) {
    const RotatedBox& box = *boxes.address(row);
    if (!(box.area > 0)) return empty();
    const double reach = boxes.test.reach();
    return {box.cx,   box.cy,  reach * box.half_width, reach * box.half_height, box.cos, box.sin,
            box.area, box.area};
  }

  // It lies along the longest part.
  static RotatedHull around(std::span<const RotatedHull> parts) {
    const RotatedHull& frame = *std::ranges::max_element(parts, {}, [](const RotatedHull& part) {
      return greater(part.half_width, part.half_height);
    });
    RotatedHull all = frame;
    Box<V> span{0, 0, 0, 0};
    for (const RotatedHull& part : parts) {
      if (part.is_empty()) continue;
      const auto [x, y, width, height] = part.seen_from(frame);
      span = {lesser(span.x1, x - half_of(width)), lesser(span.y1, y - half_of(height)),
              greater(span.x2, x + half_of(width)), greater(span.y2, y + half_of(height))};
      all.least_area = lesser(all.least_area, part.least_area);
      all.most_area = greater(all.most_area, part.most_area);
    }
    const V x = half_of(span.x1 + span.x2), y = half_of(span.y1 + span.y2);
    const V width = span.x2 - span.x1, height = span.y2 - span.y1;
    const V slack = kRounding * (std::fabs(frame.cx) + std::fabs(frame.cy) + width + height);
    all.cx += x * frame.cos + y * frame.sin, all.cy += y * frame.cos - x * frame.sin;
    all.half_width = half_of(width) + slack, all.half_height = half_of(height) + slack;
    return all;
  }

  bool is_empty() const { return most_area == 0; }

  DETOPS_INLINE CentreAndSize<V> seen_from(const RotatedHull& frame) const {
    const V dx = cx - frame.cx, dy = cy - frame.cy, two = constant(cx, 2);
    const V along = two * Math<V>::abs(cos * frame.cos + sin * frame.sin);
    const V across = two * Math<V>::abs(sin * frame.cos - cos * frame.sin);
    return {dx * frame.cos - dy * frame.sin, dx * frame.sin + dy * frame.cos,
            half_width * along + half_height * across, half_width * across + half_height * along};
  }

  DETOPS_INLINE uint32_t lanes_matching(const RotatedHull<double>& one, const MatchRule& rule,
                                        bool) const {
    const RotatedHull box{one.cx,  one.cy,  one.half_width, one.half_height,
                          one.cos, one.sin, one.least_area, one.most_area};
    const V slack = V(kRounding) * ((cx - box.cx).abs() + (cy - box.cy).abs() + half_width +
                                    half_height + box.half_width + box.half_height);
    const V shared = lesser(most_shared_with(box, slack), box.most_shared_with(*this, slack));
    const V most = lesser(shared, lesser(most_area, box.most_area));
    if (rule.metric == Metric::probiou) return lanes_above(most, V(0));
    return lanes_above(overlap_ratio(most, box.least_area, least_area, rule.metric),
                       V(rule.threshold * kBoundMargin));
  }

 private:
  // Several times what turning a length into another frame can lose, here or in the exact test.
  static constexpr double kRounding = 64 * kEpsilon<double>;

  // The part of this rectangle that is within the other's extent along both of its axes.
  DETOPS_INLINE V most_shared_with(const RotatedHull& other, const V& slack) const {
    const auto common = [&](const V& centre, const V& length, const V& half) {
      const V low = greater(centre - half_of(length), half.neg());
      return positive_part(lesser(centre + half_of(length), half) - low + slack);
    };
    const CentreAndSize<V> seen = other.seen_from(*this);
    return common(seen.cx, seen.width, half_width) * common(seen.cy, seen.height, half_height);
  }
};

}  // namespace CPU_CAPABILITY
}  // namespace detops::cpu
