// One box from a group of matched boxes.
#pragma once

#include "core/overlap.h"

namespace detops {

enum class MergeMode { weighted, hull };

// Sums are float64 and relative to the keeper, so a box that is alone comes back unchanged.
// The members are added in ascending index on every device.
struct Merger {
  Box<double> keeper, state;
  double weight;

  DETOPS_INLINE Merger(const Box<double>& keeper, MergeMode mode)
      : keeper(keeper), state(mode == MergeMode::hull ? keeper : Box<double>{}), weight(0) {}

  DETOPS_INLINE void add(const Box<double>& box, double score, MergeMode mode) {
    if (mode == MergeMode::hull) {
      state = {lesser(state.x1, box.x1), lesser(state.y1, box.y1), greater(state.x2, box.x2),
               greater(state.y2, box.y2)};
      return;
    }
    const auto moment = [&](double value, double origin) {
      return value == origin ? 0 : score * (value - origin);  // Infinite corners may be equal.
    };
    state = {state.x1 + moment(box.x1, keeper.x1), state.y1 + moment(box.y1, keeper.y1),
             state.x2 + moment(box.x2, keeper.x2), state.y2 + moment(box.y2, keeper.y2)};
    weight += score;
  }

  DETOPS_INLINE Box<double> result(MergeMode mode) const {
    if (mode == MergeMode::hull) return state;
    if (!(weight > 0 && weight <= DBL_MAX)) return keeper;
    return {keeper.x1 + state.x1 / weight, keeper.y1 + state.y1 / weight,
            keeper.x2 + state.x2 / weight, keeper.y2 + state.y2 / weight};
  }
};

}  // namespace detops
