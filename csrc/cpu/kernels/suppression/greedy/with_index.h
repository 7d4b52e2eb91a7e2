// Greedy NMS in which a spatial index says which blocks each kept box must test. The boxes move to
// the index's order, so that neighbours share blocks.
#pragma once

#include "cpu/kernels/suppression/greedy/batch.h"
#include "cpu/kernels/suppression/spatial_index.h"

namespace detops::cpu {
inline namespace CPU_CAPABILITY {

template <typename State>
using IndexOf = SpatialIndex<typename State::Boxes>;

// `kept` has a bit for each member of the batch that is to suppress its neighbours. It may leave
// some out if the index proves wasteful.
template <typename State>
void suppress_neighbours(State& state, IndexOf<State>& index, Batch<State>& batch, uint32_t kept) {
  constexpr uint32_t kWidth = State::kWidth;
  constexpr uint32_t kPrefetchedBlocks = 2;  // Most runs are no longer.
  ListedBlocks* listed = batch.list;
  const auto work_off_list = [&] {
    const int64_t tested = batch.suppress_listed_blocks(state, std::exchange(listed, batch.list));
    index.charge(tested + state.take_failed_tests());
  };
  for (uint32_t base = 0; base < batch.boxes.slots(); base += kWidth) {
    const auto row_of = [&](uint32_t lane) { return state.rows[batch.ranks[base + lane]]; };
    const auto add_run = [&](uint32_t lane, uint32_t first, uint32_t length) DETOPS_INLINE_LAMBDA {
      if (length >= ListedBlocks::kSpan || batch.is_list_full(listed)) [[unlikely]] {
        if (index.is_wasteful()) return false;
        work_off_list();  // So that each box's keeper is the best that matches it.
        batch.suppress_run(state, base + lane, first, first + length);
        index.charge(length + state.take_failed_tests());
        return true;
      }
      if (state.blocks.slots() > kMostCached) state.blocks.prefetch(first, kPrefetchedBlocks);
      *listed = {low_bits(length), first, base + lane}, listed += length != 0;
      return true;
    };
    index.for_runs_near(batch.boxes[base / kWidth], kept >> base & low_bits(kWidth), row_of,
                        add_run);
  }
  work_off_list();
}

// Marks the worse boxes that the one in `slot` matches. Returns how many blocks it tested.
template <typename State>
C10_NOINLINE int64_t spread_doubt(const State& state, IndexOf<State>& index, uint32_t slot,
                                  bool* doubtful) {
  const auto box = broadcast(state.blocks.box(slot));
  const uint32_t rank = state.rank_of[slot];
  int64_t tested = 0;
  const auto mark_run = [&](uint32_t, uint32_t first, uint32_t length) DETOPS_INLINE_LAMBDA {
    for (uint32_t block = first; block < first + length; ++block) {
      uint32_t lanes =
          state.overlapped_lanes(box, state.blocks[block], state.threshold()) & state.alive[block];
      for (; lanes; lanes &= lanes - 1) {
        const uint32_t other = state.rank_of[block * State::kWidth + std::countr_zero(lanes)];
        doubtful[other] |= other > rank && state.is_confirmed(rank, other);
      }
    }
    tested += length;
    return true;
  };
  index.for_runs_near(box, 1, [&](uint32_t) { return state.rows[rank]; }, mark_run);
  index.charge(tested);
  return tested;
}

// `ranks` and `slot_of` list the boxes best first. Returns false if the index proved wasteful.
template <typename State>
bool suppress_in_order(State& state, IndexOf<State>& index, const uint32_t* ranks,
                       const uint32_t* slot_of, bool* doubtful) {
  const uint32_t count = state.blocks.slots();
  // A pile of doubtful boxes takes quadratic time here, and no time once its best is kept. So
  // after this many blocks, all that is alive is left in doubt.
  int64_t blocks_for_doubt = 4 * int64_t(count);
  Batch<State> batch;
  for (uint32_t next = 0; next < count && !state.is_full() && blocks_for_doubt > 0;) {
    uint32_t size = 0;
    for (; size < batch.kSize && next < count && blocks_for_doubt > 0; ++next) {
      const uint32_t slot = slot_of[next];
      // A doubtful box stays alive, since a better one in this batch may yet suppress it.
      if (doubtful && doubtful[ranks[next]]) [[unlikely]] {
        if (state.is_alive(slot)) blocks_for_doubt -= spread_doubt(state, index, slot, doubtful);
        continue;
      }
      batch.ranks[size] = ranks[next];
      size += state.is_alive(slot);
      state.remove(slot);
    }
    suppress_neighbours(state, index, batch, batch.suppress_within(state, size));
    if (index.is_wasteful()) return false;
  }
  return true;
}

// `doubtful` is null, or as for greedy_in_tile.
template <typename State>
void suppress_with_index(State& state, bool* doubtful) {
  if (state.alive_count < state.blocks.slots()) state.compact();
  const uint32_t count = state.blocks.slots();
  const size_t kept_before = state.kept_count;
  const Buffer<uint32_t> ranks(count), slot_of(count);
  std::copy_n(state.rank_of.data(), count, ranks.data());
  IndexOf<State>::search(
      state.boxes, state.rule, state.blocks, [&](uint32_t i) { return state.rows[ranks[i]]; },
      slot_of,
      [&](IndexOf<State>& index) {
        state.kept_count = kept_before;
        state.take_failed_tests();  // Those were not the index's.
        state.rearrange(ranks, slot_of, count);
        return suppress_in_order(state, index, ranks, slot_of, doubtful);
      });
  if (!doubtful) return;
  state.compact();
  for (uint32_t slot = 0; slot < state.alive_count; ++slot)
    doubtful[state.kept[state.kept_count++] = state.rank_of[slot]] = true;
}

}  // namespace CPU_CAPABILITY
}  // namespace detops::cpu
