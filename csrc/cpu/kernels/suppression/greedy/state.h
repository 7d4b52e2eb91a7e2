// What the strategies of greedy NMS share: which boxes are alive, which are kept, and the exact
// test by which a kept box suppresses others.
//
// A box's *rank* is its position in the caller's list, best first. Its *slot* is where it now lies
// in the blocks, which changes when the living are compacted or indexed.
#pragma once

#include <numeric>

#include "cpu/kernels/interrupt.h"
#include "cpu/kernels/suppression/bitmap_filter.h"
#include "cpu/kernels/suppression/greedy.h"

namespace detops::cpu {
inline namespace CPU_CAPABILITY {

// kPlainIou promises IoU without an offset or keepers, which takes their tests out of inner loops.
template <typename GivenBoxes, bool kPlainIou>
class GreedyState {
 public:
  using Boxes = GivenBoxes;
  using T = typename Boxes::Number;
  using V = Vec<T>;
  static constexpr uint32_t kWidth = kLanes<T>;

  GreedyState(const Boxes& boxes, const GreedyRule& rule, const uint32_t* rows, uint32_t count,
              uint32_t* kept, uint32_t* keeper)
      : boxes(boxes),
        rows(rows),
        rule(rule),
        kept(kept),
        blocks(count),
        alive(divide_up(count, kWidth) + kSpareBlocks),
        rank_of(count),
        keeper_(keeper) {
    std::iota(rank_of.data(), rank_of + count, 0);
    revive(count);
  }

  // Puts the box of rank `ranks[i]` in slot i of `into`.
  DETOPS_INLINE void load(Blocks<T>& into, const uint32_t* ranks, uint32_t count) const {
    into.load(boxes, count, [rows = rows, ranks](size_t slot) { return rows[ranks[slot]]; });
  }

  // Fills the first `count` slots as `rank_of` says, and makes just those alive.
  void revive(uint32_t count) {
    alive_count = count;
    load(blocks, rank_of, count);
    std::fill_n(alive.data(), blocks.size(), LaneSet<T>(low_bits(kWidth)));
    std::fill_n(alive + count / kWidth, kSpareBlocks, 0);
    alive[count / kWidth] = LaneSet<T>(low_bits(count % kWidth));
  }

  // Moves the living to the first slots, in order.
  void compact() {
    const Buffer<uint32_t> slots(blocks.slots() + 2 * kWidth + kAppendSlack);
    uint32_t* end = slots;
    for (uint32_t block = 0, size = blocks.size(); block < size; ++block) {
      end = append_set_bits<kWidth>(end, alive[block], block * kWidth);
    }
    const uint32_t count = end - slots;
    for (uint32_t i = 0; i < count; ++i) rank_of[i] = rank_of[slots[i]];
    revive(count);
  }

  // Moves the box of rank `ranks[i]` to `slot_of[i]`, and makes just those alive.
  void rearrange(const uint32_t* ranks, const uint32_t* slot_of, uint32_t count) {
    for (uint32_t i = 0; i < count; ++i) rank_of[slot_of[i]] = ranks[i];
    revive(count);
  }

  // Whether a third or more of the `slots` that hold the living are empty.
  bool is_sparse(int64_t slots) const { return 2 * (slots - alive_count) > alive_count; }

  bool is_full() const { return kept_count >= rule.cap; }

  int64_t most_still_kept() const { return std::min<int64_t>(alive_count, rule.cap - kept_count); }

  DETOPS_INLINE uint32_t is_alive(uint32_t slot) const {
    return alive[slot / kWidth] >> slot % kWidth & 1;
  }

  DETOPS_INLINE void remove(uint32_t slot) { alive[slot / kWidth] &= ~(1u << slot % kWidth); }

  DETOPS_INLINE V threshold() const { return V(T(rule.threshold)); }

  // The lanes that `box` overlaps by more than the threshold. For rotated boxes, that it may.
  DETOPS_INLINE uint32_t overlapped_lanes(const Measured<V>& box, const Measured<V>& others,
                                          const V& threshold) const {
    if constexpr (kRotated) {
      return lane_bits(boxes.test.may_pass(box, others));
    } else {
      const Metric metric = kPlainIou ? Metric::iou : rule.metric;
      return lanes_above(overlap(box, others, metric, !kPlainIou && boxes.offset), threshold);
    }
  }

  // The exact test, of a pair from overlapped_lanes.
  DETOPS_INLINE bool is_confirmed(uint32_t better_rank, uint32_t worse_rank) const {
    if constexpr (kRotated) return rotated_match(better_rank, worse_rank);
    return true;
  }

  // How many exact tests of rotated boxes have failed since this was last asked.
  int64_t take_failed_tests() const { return kRotated ? std::exchange(failed_tests_, 0) : 0; }

  // Of the `lanes` of `ranks` that a kept box overlaps, returns those that go. Rotated boxes get
  // their exact test here, and keepers are recorded.
  DETOPS_INLINE uint32_t confirm(uint32_t kept_rank, const uint32_t* ranks, uint32_t lanes) {
    if (kPlainIou || !(kRotated || keeper_)) return lanes;
    for (uint32_t rest = lanes; rest; rest &= rest - 1) {
      const uint32_t lane = std::countr_zero(rest);
      if constexpr (kRotated) {
        lanes ^= uint32_t(!rotated_match(kept_rank, ranks[lane])) << lane;
      } else {
        keeper_[ranks[lane]] = kept_rank;
      }
    }
    return lanes;
  }

  // These two return how many boxes went, for the caller to take off `alive_count`.
  DETOPS_INLINE uint32_t suppress_block(const Measured<V>& box, uint32_t kept_rank, size_t block,
                                        const V& threshold) {
    const uint32_t overlapped = overlapped_lanes(box, blocks[block], threshold) & alive[block];
    const uint32_t suppressed = confirm(kept_rank, rank_of + block * kWidth, overlapped);
    alive[block] ^= suppressed;
    return std::popcount(suppressed);
  }

  DETOPS_INLINE uint32_t suppress_blocks(const Measured<T>& box, uint32_t kept_rank, size_t first,
                                         size_t end) {
    const Measured<V> in_every_lane = broadcast(box);
    const V limit = threshold();
    uint32_t suppressed = 0;
    for (size_t block = first; block < end; ++block)
      suppressed += suppress_block(in_every_lane, kept_rank, block, limit);
    return suppressed;
  }

  const Boxes boxes;
  const uint32_t* const rows;  // By rank.
  const GreedyRule rule;
  uint32_t* const kept;  // Ranks. A batch may take them past the cap.
  size_t kept_count = 0;
  int64_t alive_count = 0;
  Blocks<T> blocks;
  const Buffer<LaneSet<T>> alive;  // A bit per slot.
  const Buffer<uint32_t> rank_of;  // By slot.

 private:
  static constexpr bool kRotated = kIsRotated<Boxes>;
  // The bitmap filter reads `alive` in whole groups.
  static constexpr uint32_t kSpareBlocks = BitmapFilter<T>::kGroup;

  C10_NOINLINE bool rotated_match(uint32_t rank, uint32_t other_rank) const {
    const auto [better, worse] = std::minmax(rank, other_rank);  // Rounding may tell them apart.
    const bool passes = boxes.test.passes(boxes.data[rows[better]], boxes.data[rows[worse]]);
    failed_tests_ += !passes;
    return passes;
  }

  uint32_t* const keeper_;
  mutable int64_t failed_tests_ = 0;
};

}  // namespace CPU_CAPABILITY
}  // namespace detops::cpu
