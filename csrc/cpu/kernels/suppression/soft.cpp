// Soft-NMS. Each pick lowers the scores of the blocks near it. A tournament over the blocks finds
// the next pick. Scores only fall, so a block's entry is refreshed only when a stale one wins.
#include "cpu/kernels/suppression/soft.h"

#include <numeric>

#include "cpu/kernels/suppression/spatial_index.h"
#include "cpu/kernels/vector/exp_log.h"

namespace detops::cpu {
namespace {

// For so few boxes, lowering every block takes no longer than asking an index.
constexpr uint32_t kMostUnindexed = 96;

template <typename T, typename S>
class SoftSuppressor {
  using V = Vec<T>;
  using Key = RankKey<S>;
  using Index = SpatialIndex<UprightBoxes<T>>;
  static constexpr uint32_t kWidth = kLanes<T>;
  static constexpr S kRemoved = -kInfinity<S>;

 public:
  SoftSuppressor(const UprightBoxes<T>& boxes, const SoftRule& rule, uint32_t count)
      : boxes_(boxes),
        rule_(rule),
        count_(count),
        block_count_(divide_up(count, kWidth)),
        blocks_(count),
        slot_of_(count),
        position_(block_count_ * kWidth),
        scores_(block_count_ * kWidth),
        last_pick_(block_count_),
        touched_(block_count_ + 1),
        tournament_(2 * block_count_) {}

  uint32_t run(const S* scores, const uint32_t* rows, Key* picks) {
    const auto row_of = [=](uint32_t position) { return rows[position]; };
    blocks_.load(boxes_, count_, row_of);
    if (count_ <= kMostUnindexed) {
      std::iota(slot_of_.data(), slot_of_ + count_, 0);
      pick_all(scores, rows, nullptr, picks);
    } else {
      const bool gaussian = rule_.decay.method == SoftMethod::gaussian;
      const T threshold = gaussian ? 0 : T(rule_.decay.iou_threshold);
      const MatchRule lowers{positive_part(strict_threshold(threshold)), Metric::iou};
      Index::search(boxes_, lowers, blocks_, row_of, slot_of_,
                    [&](Index& index) { return pick_all(scores, rows, &index, picks); });
    }
    return picked_;
  }

 private:
  // Returns false if the index proved wasteful.
  bool pick_all(const S* scores, const uint32_t* rows, Index* index, Key* picks) {
    std::fill(scores_ + count_, scores_ + block_count_ * kWidth, kRemoved);
    std::fill(position_ + count_, position_ + block_count_ * kWidth, 0);
    for_each_interruptibly(count_, [&](size_t i) {
      position_[slot_of_[i]] = i;
      scores_[slot_of_[i]] = scores[rows[i]];
    });
    const uint32_t* position = position_;
    if (index) blocks_.load(boxes_, count_, [=](uint32_t slot) { return rows[position[slot]]; });
    std::fill_n(last_pick_.data(), block_count_, 0);
    for (uint32_t block = 0; block < block_count_; ++block)
      tournament_[block_count_ + block] = best_in(block);
    for (uint32_t node = block_count_ - 1; node > 0; --node)
      tournament_[node] = std::min(tournament_[2 * node], tournament_[2 * node + 1]);

    const Decay decay = rule_.decay;
    // At threshold 0, the first naive pick zeroes even the boxes that it does not touch.
    const bool zeroes_all = decay.method == SoftMethod::naive && T(decay.iou_threshold) == 0;
    uint32_t picked = 0;
    for (Key best = tournament_[1]; picked < rule_.cap && score_of<S>(best) != kRemoved;) {
      const uint32_t slot = slot_of_[index_of(best)];
      if (scores_[slot] == score_of<S>(best)) {
        picks[picked++] = rank_key(scores_[slot], rows[index_of(best)]);
        scores_[slot] = kRemoved;
        const Measured<V> box = broadcast(blocks_.box(slot));
        if (!index || (zeroes_all && picked == 1)) {
          for (uint32_t block = 0; block < block_count_; ++block) lower(box, block, decay);
        } else {
          lower_near(*index, box, rows[index_of(best)], picked, decay);
          if (index->is_wasteful()) return false;
        }
      }
      best = refresh(slot / kWidth);
    }
    picked_ = picked;
    return true;
  }

  // Weights are costly, so it first lists the blocks that the box really touches.
  DETOPS_INLINE void lower_near(Index& index, const Measured<V>& box, uint32_t row, uint32_t pick,
                                const Decay& decay) {
    uint32_t *const touched = touched_, *const last_pick = last_pick_, count = 0;
    int64_t tested = 0;
    const auto list_run = [&](uint32_t, uint32_t first, uint32_t length) DETOPS_INLINE_LAMBDA {
      for (uint32_t block = first; block < first + length; ++block) {
        uint32_t shared = lanes_above(intersection(box, blocks_[block], boxes_.offset), V(0));
        if constexpr (std::is_same_v<T, S>)
          shared &= lanes_above(V::loadu(scores_ + block * kWidth), V(kRemoved));
        touched[count] = block;
        count += (shared != 0) & (std::exchange(last_pick[block], pick) != pick);
      }
      tested += length;
      return true;
    };
    index.for_runs_near(box, 1, [=](uint32_t) { return row; }, list_run);
    // Touching is enough to lower a score only in the gaussian method.
    index.charge(tested, decay.method == SoftMethod::gaussian ? count : 0);
    for (uint32_t i = 0; i < count; ++i) lower(box, touched[i], decay);
  }

  DETOPS_INLINE void lower(const Measured<V>& picked, uint32_t block, const Decay& decay) {
    const V weight =
        decay_weight(overlap(picked, blocks_[block], Metric::iou, boxes_.offset), decay);
    const auto lowered = [&](const auto& score, const auto& by) {
      const auto product = score * by;
      return select(product >= constant(score, S(rule_.min_score)), product,
                    constant(score, kRemoved));
    };
    S* scores = scores_ + block * kWidth;
    if constexpr (std::is_same_v<T, S>) {
      lowered(V::loadu(scores), weight).store(scores);
    } else {
      T weights[kWidth];
      weight.store(weights);
      for (uint32_t i = 0; i < kWidth; ++i) scores[i] = lowered(scores[i], S(weights[i]));
    }
  }

  // The top score, and the first position that has it.
  DETOPS_INLINE Key best_in(uint32_t block) const {
    const S* scores = scores_ + block * kWidth;
    const uint32_t* position = position_ + block * kWidth;
    S top = scores[0];
    for (uint32_t i = 1; i < kWidth; ++i) top = greater(top, scores[i]);
    uint32_t first = UINT32_MAX;
#pragma omp simd reduction(min : first)
    for (uint32_t i = 0; i < kWidth; ++i)
      first = std::min(first, position[i] | all_if<uint32_t>(scores[i] != top));
    return rank_key(top, first);
  }

  // Returns the new winner.
  DETOPS_INLINE Key refresh(uint32_t block) {
    Key best = best_in(block);
    for (uint32_t node = block_count_ + block; node > 1; node /= 2) {
      tournament_[node] = best;
      best = lesser(best, tournament_[node ^ 1]);
    }
    return best;
  }

  const UprightBoxes<T> boxes_;
  const SoftRule rule_;
  const uint32_t count_, block_count_;
  Blocks<T> blocks_;
  const Buffer<uint32_t> slot_of_, position_;  // Between slots and places in `rows`.
  const Buffer<S> scores_;
  const Buffer<uint32_t> last_pick_;  // The latest pick to come near each block.
  const Buffer<uint32_t> touched_;
  // Node i is the better of 2i and 2i + 1. The leaves are the blocks.
  const Buffer<Key> tournament_;
  uint32_t picked_ = 0;
};

}  // namespace

template <Isa, typename T, typename S>
uint32_t soft_suppress(const UprightBoxes<T>& boxes, const S* scores, const SoftRule& rule,
                       const uint32_t* rows, uint32_t count, RankKey<S>* picks) {
  if (count == 0) return 0;
  return SoftSuppressor<T, S>(boxes, rule, count).run(scores, rows, picks);
}

#define DETOPS_INSTANTIATE(T, S)                                                           \
  template uint32_t soft_suppress<kIsa>(const UprightBoxes<T>&, const S*, const SoftRule&, \
                                        const uint32_t*, uint32_t, RankKey<S>*);
DETOPS_INSTANTIATE(float, float)
DETOPS_INSTANTIATE(float, double)
DETOPS_INSTANTIATE(double, float)
DETOPS_INSTANTIATE(double, double)

}  // namespace detops::cpu
