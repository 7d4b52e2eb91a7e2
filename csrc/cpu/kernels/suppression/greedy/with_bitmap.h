// Greedy NMS in which a bitmap filter says which blocks each kept box must test.
#pragma once

#include <optional>

#include "cpu/kernels/suppression/greedy/batch.h"
#include "cpu/kernels/suppression/greedy/costs.h"

namespace detops::cpu {
inline namespace CPU_CAPABILITY {

// Returns Filter::index if the bitmap lets too much through, or nothing if it has finished.
template <typename State>
std::optional<Filter> suppress_with_bitmap(State& state) {
  using T = typename State::T;
  constexpr uint32_t kWidth = State::kWidth, kBatchSize = Batch<State>::kSize;
  constexpr int64_t kBudgetsPerIndex = 16;  // It may lose this fraction of an index's price.

  if (state.blocks.size() > BitmapFilter<T>::kMostBlocks || state.is_sparse(state.blocks.slots()))
    state.compact();
  const BitmapFilter<T> filter(state.blocks, centre_bound(state.boxes, state.rule));
  const uint32_t end = state.blocks.size();
  Batch<State> batch;
  InterruptPoll poll;
  SwitchBudget budget(kIndexCosts.per_box * state.alive_count / kBudgetsPerIndex);
  for (uint32_t next = 0; state.alive_count > 0 && !state.is_full();) {
    // The batch is the living of as many whole blocks as fit.
    uint32_t slots[kBatchSize + kWidth + kAppendSlack], *taken = slots;
    for (; next < end && taken + std::popcount(state.alive[next]) <= slots + kBatchSize; ++next)
      taken = append_set_bits<kWidth>(taken, std::exchange(state.alive[next], 0), next * kWidth);
    const uint32_t size = taken - slots, alive_before = state.alive_count;
    state.alive_count -= size;
    for (uint32_t i = 0; i < size; ++i) batch.ranks[i] = state.rank_of[slots[i]];

    const uint32_t kept = batch.suppress_within(state, size), queries = std::popcount(kept);
    uint32_t tested = 0;
    ListedBlocks* listed = batch.list;
    for (uint32_t rest = kept; rest;) {
      const uint32_t member = std::countr_zero(rest);
      filter.for_groups_near(slots[member], next, state.alive, [&](uint32_t first, uint64_t near) {
        *listed = {near, first, member}, listed += near != 0;
      });
      rest &= rest - 1;
      if (!rest || batch.is_list_full(listed))
        tested += batch.suppress_listed_blocks(state, std::exchange(listed, batch.list));
    }
    poll.charge(tested);
    budget.charge(state, kIndexCosts, queries, alive_before - state.alive_count,
                  kListedBlockCost * tested + queries * bitmap_query_cost<T>(end - next));
    if (budget.should_switch()) return Filter::index;
  }
  return std::nullopt;
}

}  // namespace CPU_CAPABILITY
}  // namespace detops::cpu
