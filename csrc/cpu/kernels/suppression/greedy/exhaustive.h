// Greedy NMS in which each kept box tests every block that is left. That is quickest for a few
// boxes, and for any number while each kept box removes many.
#pragma once

#include <optional>

#include "cpu/kernels/suppression/greedy/costs.h"
#include "cpu/kernels/suppression/greedy/state.h"

namespace detops::cpu {
inline namespace CPU_CAPABILITY {

// The bitmap filter is cheaper to build, but its queries take longer the more boxes there are.
template <typename T>
DETOPS_INLINE Filter better_filter(int64_t boxes, uint32_t blocks, int64_t removed_per_query) {
  const uint32_t mean_blocks_left = blocks / 2;
  const bool fits = boxes <= BitmapFilter<T>::kMostBlocks * kLanes<T>;
  return fits && bitmap_query_cost<T>(mean_blocks_left) <
                     kIndexCosts.per_query + kIndexCosts.per_box * removed_per_query
             ? Filter::bitmap
             : Filter::index;
}

// Returns the filter to go on with, or nothing if it has finished.
template <typename State>
std::optional<Filter> suppress_exhaustively(State& state) {
  constexpr uint32_t kWidth = State::kWidth;
  constexpr uint32_t kFewestFilteredBlocks = 16;  // Fewer take no longer than a query.
  constexpr int64_t kMostFailedTests = 256;       // Those take as long as indexing 100 boxes.
  constexpr int64_t kFirstBudget = 400;           // A few kept boxes' worth of evidence.

  SwitchBudget budget(kFirstBudget);
  InterruptPoll poll;
  for (uint32_t first = 0, end = state.blocks.size(); first < end; ++first) {
    while (state.alive[first]) {
      const uint32_t slot = first * kWidth + std::countr_zero(state.alive[first]);
      const uint32_t rank = state.rank_of[slot], blocks_left = end - first;
      state.kept[state.kept_count++] = rank;
      if (state.is_full()) return std::nullopt;
      state.remove(slot);
      const int64_t removed = 1 + state.suppress_blocks(state.blocks.box(slot), rank, first, end);
      state.alive_count -= removed;
      if (blocks_left < kFewestFilteredBlocks) continue;

      poll.charge(blocks_left);
      // The bitmap, like this loop, sees only the upright bounds of rotated boxes.
      if (state.take_failed_tests() > kMostFailedTests) return Filter::index;
      const Filter filter =
          better_filter<typename State::T>(state.alive_count, blocks_left, removed);
      budget.charge(state, filter == Filter::bitmap ? kBitmapCosts : kIndexCosts, 1, removed,
                    exhaustive_cost(blocks_left));
      if (budget.should_switch()) return filter;
      if (state.is_sparse(blocks_left * kWidth)) {
        state.compact();
        first = 0, end = state.blocks.size();
      }
    }
  }
  return std::nullopt;
}

}  // namespace CPU_CAPABILITY
}  // namespace detops::cpu
