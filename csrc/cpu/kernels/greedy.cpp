// Each kept box strikes out the later boxes that it overlaps. While that removes enough of them, it
// sweeps all that are left. When sweeping stops paying, the rest go into a spatial index.
#include "cpu/kernels/greedy.h"

#include <numeric>

#include "cpu/kernels/spatial_index.h"

namespace detops::cpu {
namespace {

// Rough costs in cycles, for choosing when to stop sweeping. No result depends on them.
constexpr int64_t kBlockCost = 5, kQueryCost = 100, kIndexCostPerBox = 24, kIndexSetupCost = 1000;

template <typename Boxes>
class Greedy {
  using T = typename Boxes::Number;
  using V = Vec<T>;
  static constexpr uint32_t kWidth = kLanes<T>;
  static constexpr bool kRotated = std::is_same_v<Boxes, RotatedBoxes>;

 public:
  Greedy(const Boxes& boxes, const GreedyRule& rule, const uint32_t* rows, uint32_t count,
         uint32_t* kept, uint32_t* keeper)
      : boxes_(boxes),
        rule_(rule),
        rows_(rows),
        kept_(kept),
        keeper_(keeper),
        blocks_(count),
        alive_(divide_up(count, kWidth)),
        position_(count + 8) {
    std::iota(position_.data(), position_ + count, 0);
    load(count);
  }

  uint32_t run() {
    int64_t credit = kIndexSetupCost + blocks_.slots();
    while (blocks_.slots() > 0 && sweep(credit)) {
      load(gather_survivors());
      if (credit < 0) {
        search();
        break;
      }
    }
    return kept_count_;
  }

 private:
  // Holds copies of what the inner loops read, so that the compiler keeps them in registers.
  struct Striker {
    Measured<V> box;
    V bar;
    Metric metric;
    bool offset;
    uint32_t position;
  };

  void load(uint32_t count) {
    const uint32_t *rows = rows_, *position = position_;
    blocks_.load(boxes_, count, [=](uint32_t slot) { return rows[position[slot]]; });
    std::fill_n(alive_.data(), blocks_.size(), uint16_t((1u << kWidth) - 1));
    if (count % kWidth) alive_[count / kWidth] = uint16_t((1u << count % kWidth) - 1);
  }

  uint32_t gather_survivors() {
    const Buffer<uint32_t> slots(blocks_.slots() + 8);
    uint32_t* end = slots;
    for (uint32_t block = 0, size = blocks_.size(); block < size; ++block) {
      end = append_set_bits<kWidth>(end, alive_[block], block * kWidth);
    }
    const uint32_t count = end - slots;
    for (uint32_t i = 0; i < count; ++i) position_[i] = position_[slots[i]];
    return count;
  }

  DETOPS_INLINE bool is_alive(uint32_t slot) const {
    return alive_[slot / kWidth] >> slot % kWidth & 1;
  }

  DETOPS_INLINE Striker keep(uint32_t slot, uint32_t position) {
    alive_[slot / kWidth] &= ~(1u << slot % kWidth);
    kept_[kept_count_++] = position;
    if (keeper_) keeper_[position] = position;
    return {broadcast(blocks_.box(slot)), V(T(rule_.bar)), rule_.metric, boxes_.offset, position};
  }

  // Returns how many boxes of the block went.
  DETOPS_INLINE uint32_t strike(const Striker& striker, uint32_t block) {
    uint32_t hits = alive_[block];
    if constexpr (kRotated) {
      hits &= lane_bits(may_exceed(striker.box, blocks_[block], striker.metric, rule_.bar));
      for (uint32_t lanes = hits; lanes; lanes &= lanes - 1) {
        const uint32_t lane = std::countr_zero(lanes);
        hits ^= uint32_t(!rotated_match(striker.position, position_[block * kWidth + lane]))
                << lane;
      }
    } else {
      hits &= lane_bits(overlap(striker.box, blocks_[block], striker.metric, striker.offset) >
                        striker.bar);
    }
    alive_[block] ^= hits;
    if (keeper_) {
      for (uint32_t lanes = hits; lanes; lanes &= lanes - 1) {
        keeper_[position_[block * kWidth + std::countr_zero(lanes)]] = striker.position;
      }
    }
    return std::popcount(hits);
  }

  C10_NOINLINE bool rotated_match(uint32_t a, uint32_t b) const {
    const double ratio = rotated_overlap<double>(boxes_.data[rows_[a]], boxes_.data[rows_[b]],
                                                 rule_.metric, rule_.bar);
    return (boxes_.round_to_float ? float(ratio) : ratio) > rule_.bar;
  }

  // Returns false when done, and true when the survivors should be packed closer or indexed.
  bool sweep(int64_t& credit) {
    const uint32_t size = blocks_.size();
    int64_t left = blocks_.slots();
    for (uint32_t first = 0; first < size; ++first) {
      while (alive_[first]) {
        const uint32_t slot = first * kWidth + std::countr_zero(alive_[first]);
        const Striker striker = keep(slot, position_[slot]);
        if (kept_count_ == rule_.cap) return false;
        int64_t removed = 0;
        for (uint32_t block = first; block < size; ++block) removed += strike(striker, block);

        left -= removed + 1;
        const int64_t swept = size - first, index_cost = kIndexSetupCost + kIndexCostPerBox * left;
        credit += kQueryCost + kIndexCostPerBox * removed - kBlockCost * swept;
        credit = std::min(credit, index_cost / 2);
        const int64_t most_to_come = std::min<int64_t>(left, rule_.cap - kept_count_);
        if (most_to_come * (kBlockCost * swept - kQueryCost) < index_cost)
          credit = std::max<int64_t>(credit, 0);
        if (credit < 0 || (swept > 8 && 2 * left < swept * kWidth)) return true;
      }
    }
    return false;
  }

  void search() {
    const uint32_t count = blocks_.slots();
    const Buffer<uint32_t> slot_of(count), ranked(count);
    const bool bounded = !kRotated && rule_.metric == Metric::iou;
    const SpatialIndex<T> index(blocks_, bounded ? rule_.bar : 0, boxes_.offset, slot_of);
    std::copy_n(position_.data(), count, ranked.data());
    for (uint32_t i = 0; i < count; ++i) position_[slot_of[i]] = ranked[i];
    load(count);

    // Dropping a batch's dead boxes without branches leaves a test that is easy to predict.
    constexpr uint32_t kBatch = 64;
    for (uint32_t first = 0; first < count; first += kBatch) {
      uint32_t batch[kBatch], waiting = 0;
      for (uint32_t i = first, end = std::min(count, first + kBatch); i < end; ++i) {
        batch[waiting] = i;
        waiting += is_alive(slot_of[i]);
      }
      for (uint32_t i = 0; i < waiting; ++i) {
        const uint32_t slot = slot_of[batch[i]];
        if (!is_alive(slot)) continue;
        const Striker striker = keep(slot, ranked[batch[i]]);
        if (kept_count_ == rule_.cap) return;
        index.for_blocks_near(blocks_.box(slot),
                              [&](uint32_t block)
                                  __attribute__((always_inline)) { strike(striker, block); });
      }
    }
  }

  const Boxes boxes_;
  const GreedyRule rule_;
  const uint32_t* const rows_;
  uint32_t* const kept_;
  uint32_t* const keeper_;
  size_t kept_count_ = 0;
  Blocks<T> blocks_;
  const Buffer<uint16_t> alive_;     // A bit per slot.
  const Buffer<uint32_t> position_;  // Each slot's place in rows_.
};

}  // namespace

template <Isa, typename Boxes>
uint32_t greedy(const Boxes& boxes, const GreedyRule& rule, const uint32_t* rows, uint32_t count,
                uint32_t* kept, uint32_t* keeper) {
  if (count <= 1 || rule.cap == 0 || rule.bar >= 1 || rule.bar < 0) {
    // No pair matches, or every pair does.
    const uint32_t kept_count = std::min({count, rule.cap, rule.bar < 0 ? 1 : count});
    std::iota(kept, kept + kept_count, 0);
    for (uint32_t i = 0; keeper && i < count; ++i) keeper[i] = rule.bar < 0 ? 0 : i;
    return kept_count;
  }
  return Greedy<Boxes>(boxes, rule, rows, count, kept, keeper).run();
}

#define DETOPS_INSTANTIATE(Boxes)                                                            \
  template uint32_t greedy<kIsa>(const Boxes&, const GreedyRule&, const uint32_t*, uint32_t, \
                                 uint32_t*, uint32_t*);
DETOPS_INSTANTIATE(UprightBoxes<float>)
DETOPS_INSTANTIATE(UprightBoxes<double>)
DETOPS_INSTANTIATE(RotatedBoxes)

}  // namespace detops::cpu
