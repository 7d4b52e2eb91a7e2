// Fast NMS: a box goes when any better one overlaps it, kept or not. No box waits for another, so
// each searches for itself, and stops at the first that it finds.
#pragma once

#include "cpu/kernels/suppression/greedy/state.h"
#include "cpu/kernels/suppression/spatial_index.h"

namespace detops::cpu {
inline namespace CPU_CAPABILITY {

// The first block from `first` to `end` with a better box that overlaps the one in `slot`, or
// `end`.
template <typename State>
DETOPS_INLINE uint32_t find_outranking(const State& state, uint32_t slot, uint32_t first,
                                       uint32_t end) {
  const auto box = broadcast(state.blocks.box(slot));
  const uint32_t rank = state.rank_of[slot];
  for (uint32_t block = first; block < end; ++block) {
    // Every box is still alive, so this leaves out just the last block's spare lanes.
    uint32_t lanes =
        state.overlapped_lanes(box, state.blocks[block], state.threshold()) & state.alive[block];
    for (; lanes; lanes &= lanes - 1) {
      const uint32_t other = state.rank_of[block * State::kWidth + std::countr_zero(lanes)];
      if (other < rank && state.is_confirmed(other, rank)) return block;
    }
  }
  return end;
}

// Returns false if the index proved wasteful.
template <typename State>
bool find_outranked(const State& state, SpatialIndex<typename State::Boxes>& index, bool* gone) {
  constexpr uint32_t kWidth = State::kWidth;
  for (uint32_t block = 0; block < state.blocks.size(); ++block) {
    if (index.is_wasteful()) return false;
    const uint32_t* const ranks = state.rank_of + block * kWidth;
    const auto search_run = [&](uint32_t lane, uint32_t first, uint32_t length) {
      bool& is_gone = gone[ranks[lane]];
      if (is_gone) return false;
      const uint32_t found = find_outranking(state, block * kWidth + lane, first, first + length);
      index.charge(found - first + state.take_failed_tests());
      is_gone = found < first + length;
      return !is_gone;
    };
    uint32_t searching = 0;
    for (uint32_t lanes = state.alive[block]; lanes; lanes &= lanes - 1) {
      // A box's own block is the likeliest place.
      const uint32_t lane = std::countr_zero(lanes);
      searching |= uint32_t(search_run(lane, block, 1)) << lane;
    }
    index.for_runs_near(
        state.blocks[block], searching, [&](uint32_t lane) { return state.rows[ranks[lane]]; },
        search_run);
  }
  return true;
}

template <typename State>
void suppress_outranked(State& state) {
  using Index = SpatialIndex<typename State::Boxes>;
  // Testing half as many costs about what a query does.
  constexpr uint32_t kFewestIndexedBlocks = 48;
  const uint32_t count = state.blocks.slots();
  const Buffer<bool> gone(count);
  if (state.blocks.size() >= kFewestIndexedBlocks) {
    const Buffer<uint32_t> ranks(count), slot_of(count);
    std::iota(ranks.data(), ranks + count, 0);
    std::fill_n(gone.data(), count, false);
    // Within a cell the best come first, which ends most searches early.
    Index::search(
        state.boxes, state.rule, state.blocks, [&](uint32_t rank) { return state.rows[rank]; },
        slot_of,
        [&](Index& index) {
          state.rearrange(ranks, slot_of, count);
          return find_outranked(state, index, gone);
        });
  } else {
    for (uint32_t rank = 0; rank < count; ++rank) {
      const uint32_t end = divide_up(rank, State::kWidth);
      gone[rank] = find_outranking(state, rank, 0, end) < end;
    }
  }
  for (uint32_t rank = 0; rank < count; ++rank) {
    state.kept[state.kept_count] = rank, state.kept_count += !gone[rank];
  }
}

}  // namespace CPU_CAPABILITY
}  // namespace detops::cpu
