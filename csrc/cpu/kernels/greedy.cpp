// Each kept box strikes out the later boxes that it overlaps. It finds them in the cheapest of
// three ways: by testing all that are left, through a sieve, or through a spatial index.
#include "cpu/kernels/greedy.h"

#include <numeric>
#include <optional>

#include "cpu/kernels/sieve.h"
#include "cpu/kernels/spatial_index.h"

namespace detops::cpu {
namespace {

// Rough costs in cycles, for choosing when to stop sweeping. No result depends on them.
constexpr int64_t kBlockCost = 7, kGroupCost = 11, kQueryCost = 200, kIndexCostPerBox = 32,
                  kIndexSetupCost = 2000;
constexpr uint32_t kFewestSievedBlocks = 12, kFewestToRepack = 600;

// kPlain promises IoU without an offset or keepers, which takes their tests out of the inner loops.
template <typename Boxes, bool kPlain>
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
        position_(count) {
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
    return std::min<size_t>(kept_count_, rule_.cap);
  }

 private:
  static constexpr uint32_t kBatch = 32, kMostQueries = 2 * kBatch;
  static constexpr uint32_t kAtOnce = 4, kLongRun = 16, kListed = 512;

  // The next few boxes that are alive, and the blocks that each must meet if it stays alive.
  struct Batch {
    Blocks<T> boxes{kMostQueries};
    uint32_t slots[kMostQueries], positions[kMostQueries];
    uint32_t blocks[kListed + kLongRun];
    uint8_t queries[kListed + kLongRun];
  };

  void load(uint32_t count) {
    const uint32_t *rows = rows_, *position = position_;
    blocks_.load(boxes_, count, [=](size_t slot) { return rows[position[slot]]; });
    std::fill_n(alive_.data(), blocks_.size(), uint16_t((1u << kWidth) - 1));
    if (count % kWidth) alive_[count / kWidth] = uint16_t((1u << count % kWidth) - 1);
  }

  uint32_t gather_survivors() {
    const Buffer<uint32_t> slots(blocks_.slots() + 2 * kWidth + 8);
    uint32_t* end = slots;
    for (uint32_t block = 0, size = blocks_.size(); block < size; ++block) {
      end = append_set_bits<kWidth>(end, alive_[block], block * kWidth);
    }
    const uint32_t count = end - slots;
    for (uint32_t i = 0; i < count; ++i) position_[i] = position_[slots[i]];
    return count;
  }

  DETOPS_INLINE uint32_t is_alive(uint32_t slot) const {
    return alive_[slot / kWidth] >> slot % kWidth & 1;
  }

  // The lanes of a block that `box` overlaps by more than the bar. For rotated boxes, that it may.
  DETOPS_INLINE uint32_t hits(const Measured<V>& box, uint32_t block, const V& bar) const {
    if constexpr (kRotated) {
      return lane_bits(may_exceed(box, blocks_[block], rule_.metric, rule_.bar));
    } else {
      const Metric metric = kPlain ? Metric::iou : rule_.metric;
      return lane_bits(overlap(box, blocks_[block], metric, !kPlain && boxes_.offset) > bar);
    }
  }

  // Strikes out the hits of the kept box in `slot`, and returns how many were alive.
  DETOPS_INLINE uint32_t strike(uint32_t slot, uint32_t block, uint32_t hits) {
    hits &= alive_[block];
    if (!kPlain && (kRotated || keeper_)) {
      for (uint32_t lanes = hits; lanes; lanes &= lanes - 1) {
        const uint32_t lane = std::countr_zero(lanes), position = position_[block * kWidth + lane];
        if constexpr (kRotated) {
          hits ^= uint32_t(!rotated_match(position_[slot], position)) << lane;
        } else {
          keeper_[position] = position_[slot];
        }
      }
    }
    alive_[block] ^= hits;
    return std::popcount(hits);
  }

  C10_NOINLINE bool rotated_match(uint32_t kept, uint32_t other) const {
    if (other < kept) return false;  // That pair has been tested the other way round.
    const double ratio = rotated_overlap<double>(
        boxes_.data[rows_[kept]], boxes_.data[rows_[other]], rule_.metric, rule_.bar);
    return (boxes_.round_to_float ? float(ratio) : ratio) > rule_.bar;
  }

  Reach<T> reach() const {
    return {!kRotated && rule_.metric == Metric::iou ? rule_.bar : 0, boxes_.offset};
  }

  struct Toll {
    uint32_t blocks, boxes;
  };

  // Takes the box in `slot` out, and lets it strike the blocks that `for_blocks(visit)` names.
  template <typename ForBlocks>
  DETOPS_INLINE Toll strike_blocks(uint32_t slot, const ForBlocks& for_blocks) {
    alive_[slot / kWidth] &= ~(1u << slot % kWidth);
    const Measured<V> box = broadcast(blocks_.box(slot));
    const V bar(T(rule_.bar));
    Toll toll{};
    for_blocks([&](uint32_t block) __attribute__((always_inline)) {
      ++toll.blocks;
      toll.boxes += strike(slot, block, hits(box, block, bar));
    });
    return toll;
  }

  DETOPS_INLINE Toll strike_run(uint32_t slot, uint32_t first, uint32_t end) {
    return strike_blocks(slot, [=](const auto& visit) __attribute__((always_inline)) {
      for (uint32_t block = first; block < end; ++block) visit(block);
    });
  }

  // Returns false when done, and true when the survivors should be packed closer or indexed.
  bool sweep(int64_t& credit) {
    const uint32_t size = blocks_.size();
    std::optional<Sieve<T>> sieve;
    int64_t left = blocks_.slots();
    for (uint32_t first = 0; first < size; ++first) {
      while (alive_[first]) {
        const uint32_t slot = first * kWidth + std::countr_zero(alive_[first]),
                       ahead = size - first;
        kept_[kept_count_++] = position_[slot];
        if (kept_count_ == rule_.cap) return false;
        const auto sieved = [&](const auto& visit) __attribute__((always_inline)) {
          sieve->for_blocks_near(slot, visit);
        };
        const Toll toll = sieve ? strike_blocks(slot, sieved) : strike_run(slot, first, size);
        const int64_t removed = toll.boxes;
        const int64_t cost =
            kBlockCost * toll.blocks + (sieve ? kGroupCost * (ahead / Sieve<T>::kGroup) : 0);
        left -= removed + 1;
        if (ahead < kFewestSievedBlocks) continue;

        const int64_t gone = ahead * kWidth - left;
        if (2 * gone > left && (!sieve || gone > kFewestToRepack)) return true;
        if (!sieve && size <= Sieve<T>::kMostBlocks) {
          sieve.emplace(blocks_, reach());
        } else if (const int64_t index_cost = kIndexSetupCost + kIndexCostPerBox * left;
                   std::min<int64_t>(left, rule_.cap - kept_count_) * (cost - kQueryCost) >
                   index_cost) {
          credit = std::min(credit + kQueryCost + kIndexCostPerBox * (removed + 1) - cost,
                            index_cost / 2);
          if (credit < 0) return true;
        }
      }
    }
    return false;
  }

  // From here on kept boxes stay alive. Overlap is symmetric, so no later survivor can strike them.
  void search() {
    const uint32_t count = blocks_.slots();
    const Buffer<uint32_t> slot_of(count);
    const SpatialIndex<T> index(blocks_, reach(), slot_of);
    const Buffer<uint32_t> ranked(count);
    std::copy_n(position_.data(), count, ranked.data());
    for (uint32_t i = 0; i < count; ++i) position_[slot_of[i]] = ranked[i];
    load(count);

    Batch batch;
    for (uint32_t next = 0; next < count && kept_count_ < rule_.cap;) {
      uint32_t size = 0;
      while (size < kBatch && next < count) {
        for (const uint32_t end = std::min(count, next + kBatch); next < end; ++next) {
          batch.slots[size] = slot_of[next], batch.positions[size] = ranked[next];
          size += is_alive(slot_of[next]);
        }
      }
      settle(index, batch, size);
      for (uint32_t i = 0; i < size; ++i) {
        kept_[kept_count_] = batch.positions[i];
        kept_count_ += is_alive(batch.slots[i]);
      }
    }
  }

  void settle(const SpatialIndex<T>& index, Batch& batch, uint32_t size) {
    batch.boxes.load(boxes_, size, [&](size_t i) { return rows_[batch.positions[i]]; });
    uint32_t listed = 0;
    for (uint32_t base = 0; base < size; base += kWidth) {
      const auto add_run = [&](uint32_t lane, uint32_t first,
                               uint32_t length) __attribute__((always_inline)) {
        if (length > kLongRun || listed > kListed) [[unlikely]] {
          meet(batch, std::exchange(listed, 0));
          return meet_run(batch.slots[base + lane], first, length);
        }
        if (blocks_.slots() > kMostCached) blocks_.prefetch(first, 2);
        uint32_t at = 0;
        do {
          for (uint32_t i = at; i < at + kAtOnce; ++i) batch.blocks[listed + i] = first + i;
          std::fill_n(batch.queries + listed + at, kAtOnce, uint8_t(base + lane));
        } while ((at += kAtOnce) < length);
        listed += length;
      };
      index.for_runs_near(batch.boxes[base / kWidth], std::min(kWidth, size - base), add_run);
    }
    meet(batch, listed);
  }

  // Tests all the listed pairs at once, then lets the queries that are still alive strike, in
  // order.
  C10_NOINLINE void meet(Batch& batch, uint32_t listed) {
    uint16_t found[kListed + kLongRun];
    uint32_t count = 0;
    const V bar(T(rule_.bar));
    for (uint32_t i = 0; i < listed; ++i) {
      const uint32_t query = batch.queries[i], block = batch.blocks[i], slot = batch.slots[query];
      const uint32_t itself = uint32_t(slot / kWidth == block) << slot % kWidth;
      const uint32_t lanes =
          hits(broadcast(batch.boxes.box(query)), block, bar) & alive_[block] & ~itself;
      batch.queries[count] = query, batch.blocks[count] = block, found[count] = lanes;
      count += lanes != 0;
    }
    for (uint32_t i = 0; i < count; ++i) {
      const uint32_t slot = batch.slots[batch.queries[i]];
      strike(slot, batch.blocks[i], found[i] & -is_alive(slot));
    }
  }

  C10_NOINLINE void meet_run(uint32_t slot, uint32_t first, uint32_t length) {
    if (!is_alive(slot)) return;
    strike_run(slot, first, first + length);
    alive_[slot / kWidth] |= 1u << slot % kWidth;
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
  for (uint32_t i = 0; keeper && i < count; ++i) keeper[i] = rule.bar < 0 ? 0 : i;
  if (count <= 1 || rule.cap == 0 || rule.bar >= 1 || rule.bar < 0) {
    // No pair matches, or every pair does.
    const uint32_t kept_count = std::min({count, rule.cap, rule.bar < 0 ? 1 : count});
    std::iota(kept, kept + kept_count, 0);
    return kept_count;
  }
  if constexpr (std::is_same_v<Boxes, UprightBoxes<float>>) {
    if (rule.metric == Metric::iou && !boxes.offset && !keeper) {
      return Greedy<Boxes, true>(boxes, rule, rows, count, kept, keeper).run();
    }
  }
  return Greedy<Boxes, false>(boxes, rule, rows, count, kept, keeper).run();
}

#define DETOPS_INSTANTIATE(Boxes)                                                            \
  template uint32_t greedy<kIsa>(const Boxes&, const GreedyRule&, const uint32_t*, uint32_t, \
                                 uint32_t*, uint32_t*);
DETOPS_INSTANTIATE(UprightBoxes<float>)
DETOPS_INSTANTIATE(UprightBoxes<double>)
DETOPS_INSTANTIATE(RotatedBoxes)

}  // namespace detops::cpu
