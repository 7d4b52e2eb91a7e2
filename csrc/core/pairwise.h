// IoU and its generalized, distance and complete variants.
#pragma once

#include "core/overlap.h"

namespace detops {

enum class IouKind { plain, generalized, distance, complete };

// Calls `use` with `kind` as a compile-time constant.
template <typename Use>
decltype(auto) with_iou_kind(IouKind kind, const Use& use) {
  if (kind == IouKind::plain) return use(std::integral_constant<IouKind, IouKind::plain>());
  if (kind == IouKind::generalized)
    return use(std::integral_constant<IouKind, IouKind::generalized>());
  if (kind == IouKind::distance) return use(std::integral_constant<IouKind, IouKind::distance>());
  return use(std::integral_constant<IouKind, IouKind::complete>());
}

// What is worked out once per box rather than once per pair.
template <typename V>
struct PairwiseBox {
  Measured<V> measured;
  Box<V> given;
  V area, cx, cy;
  V aspect;      // atan(width / height)
  V has_aspect;  // 1, or 0 where that is 0/0.
};

// 0/0 is 0, with a finite gradient.
template <typename V>
DETOPS_INLINE V penalty_ratio(const V& top, const V& bottom) {
  const V zero = constant(top, 0);
  return top / select((top == zero) & (bottom == zero), constant(top, 1), bottom);
}

template <IouKind kKind, typename V>
DETOPS_INLINE PairwiseBox<V> pairwise_box(const Box<V>& box) {
  PairwiseBox<V> result{};
  result.measured = measure(box, false);
  if constexpr (kKind != IouKind::plain) result.given = box;
  if constexpr (kKind == IouKind::generalized) result.area = (box.x2 - box.x1) * (box.y2 - box.y1);
  if constexpr (kKind >= IouKind::distance) {
    result.cx = half_of(box.x1 + box.x2);
    result.cy = half_of(box.y1 + box.y2);
  }
  if constexpr (kKind == IouKind::complete) {
    const V width = box.x2 - box.x1, height = box.y2 - box.y1;
    const V zero = constant(width, 0), one = constant(width, 1), right = constant(width, kPi / 2);
    // A flat box's angle is given outright: the gradient through width / 0 would be NaN.
    result.aspect = select(height == zero, select(width < zero, zero - right, right),
                           Math<V>::atan(width / select(height == zero, one, height)));
    result.has_aspect = select((width == zero) & (height == zero), zero, one);
  }
  return result;
}

template <IouKind kKind, typename V>
DETOPS_INLINE V pairwise_iou(const PairwiseBox<V>& a, const PairwiseBox<V>& b, ScalarOf<V> eps) {
  const V shared = intersection(a.measured, b.measured, false);
  const V iou = overlap_ratio(shared, a.measured.area, b.measured.area, Metric::iou);
  if constexpr (kKind == IouKind::plain) {
    return iou;
  } else {
    const Box<V>&p = a.given, &q = b.given;
    const V hull_width = positive_part(greater(p.x2, q.x2) - lesser(p.x1, q.x1));
    const V hull_height = positive_part(greater(p.y2, q.y2) - lesser(p.y1, q.y1));
    if constexpr (kKind == IouKind::generalized) {
      const V hull = hull_width * hull_height;
      return iou - penalty_ratio(hull - (a.area + b.area - shared), hull);
    } else {
      const V dx = a.cx - b.cx, dy = a.cy - b.cy;
      const V diagonal = hull_width * hull_width + hull_height * hull_height + constant(iou, eps);
      const V distance_iou = iou - penalty_ratio(dx * dx + dy * dy, diagonal);
      if constexpr (kKind == IouKind::distance) {
        return distance_iou;
      } else {
        const V turn = (a.aspect - b.aspect) * (a.has_aspect * b.has_aspect);
        const V mismatch = constant(iou, 4 / (kPi * kPi)) * (turn * turn);
        const V total = constant(iou, 1) - iou + mismatch + constant(iou, eps);
        return distance_iou - penalty_ratio(mismatch, total) * mismatch;
      }
    }
  }
}

}  // namespace detops
