// Finds the blocks that may hold a match for a box, without looking at the others.
//
// Hashed grids are quick to build and to ask, but some scenes defeat them: boxes that differ only
// in size, specks beside large boxes, slanted strips. A tree of hulls suits any scene, at several
// times the cost. So a search tries the grids, and starts again with the tree once they have wasted
// about what that will cost.
#pragma once

#include <optional>

#include "cpu/kernels/suppression/index/hashed_grids.h"
#include "cpu/kernels/suppression/index/hull_tree.h"
#include "cpu/kernels/suppression/index/usage.h"

namespace detops::cpu {
inline namespace CPU_CAPABILITY {

template <typename Boxes>
class SpatialIndex {
  using T = typename Boxes::Number;
  template <typename V>
  using Hull = std::conditional_t<kIsRotated<Boxes>, RotatedHull<V>, UprightHull<V>>;

 public:
  // Indexes `blocks`, whose slot i holds row `row_of(i)`, and sets `slot_of[i]` to the slot where
  // queries expect that box. `search(index)` moves the boxes there. It returns false if it gave up
  // because the index was wasteful, and is then called again.
  template <typename RowOf, typename Search>
  static DETOPS_INLINE void search(const Boxes& boxes, const MatchRule& rule,
                                   const Blocks<T>& blocks, const RowOf& row_of, uint32_t* slot_of,
                                   const Search& search) {
    for (const bool as_tree : {false, true}) {
      SpatialIndex index(boxes, blocks.slots());
      if (as_tree) {
        index.plant_tree(rule, blocks.slots(), row_of, slot_of);
      } else {
        index.grids_.emplace(blocks, centre_bound(boxes, rule), slot_of);
      }
      (as_tree ? boxes_in_trees : boxes_in_grids) += blocks.slots();
      if (search(index)) return;
    }
  }

  // Calls `emit(lane, first_block, block_count)` for the runs of blocks near each of the boxes
  // whose bit is set in `lanes`, lane after lane. Runs may be empty, and may overlap. `emit`
  // returns whether that lane still wants any. `row_of(lane)` is a box's row.
  template <typename RowOf, typename Emit>
  DETOPS_INLINE void for_runs_near(const Measured<Vec<T>>& boxes, uint32_t lanes,
                                   const RowOf& row_of, const Emit& emit) {
    if (grids_) [[likely]] {
      credit_ += kStepsPerTreeQuery * std::popcount(lanes);
      return charge(grids_->for_runs_near(boxes, lanes, emit));
    }
    for (; lanes; lanes &= lanes - 1) {
      const uint32_t lane = std::countr_zero(lanes);
      tree_->for_blocks_near(Hull<T>::of(boxes_, row_of(lane)),
                             [&](uint32_t block) { return emit(lane, block, 1); });
    }
  }

  // Accounts for the caller's steps. The tree would have listed `needed` blocks too.
  DETOPS_INLINE void charge(int64_t steps, int64_t needed = 0) {
    credit_ += kStepsPerTreeBlock * needed - steps;
    is_wasteful_ |= credit_ < 0 && grids_;
    poll_.charge(steps);
  }

  // Once true, it stays so.
  bool is_wasteful() const { return is_wasteful_; }

 private:
  // A step is a look-up of a row of cells, a test of a block, or a failed test of a rotated pair.
  // These are about what the tree takes to add a box, to answer a query, and to list a block.
  static constexpr int64_t kStepsPerTreeBox = 32, kStepsPerTreeQuery = 64, kStepsPerTreeBlock = 4;

  SpatialIndex(const Boxes& boxes, uint32_t count)
      : boxes_(boxes), credit_(kStepsPerTreeBox * count) {}

  template <typename RowOf>
  C10_NOINLINE void plant_tree(const MatchRule& rule, uint32_t count, const RowOf& row_of,
                               uint32_t* slot_of) {
    tree_.emplace(count, rule, boxes_.offset);
    const Buffer<Hull<T>> hulls(count);
    for_each_interruptibly(count, [&](size_t i) { hulls[i] = Hull<T>::of(boxes_, row_of(i)); });
    const KdOrder<Hull, T> order(hulls, count);
    for (uint32_t slot = 0; slot < count; ++slot) slot_of[order[slot]] = slot;
    tree_->fill(count, [&](uint32_t slot) { return hulls[order[slot]]; });
  }

  const Boxes boxes_;
  int64_t credit_;
  bool is_wasteful_ = false;
  InterruptPoll poll_;
  std::optional<HashedGrids<T>> grids_;
  std::optional<HullTree<Hull, T>> tree_;
};

}  // namespace CPU_CAPABILITY
}  // namespace detops::cpu
