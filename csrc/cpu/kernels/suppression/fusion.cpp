// Each box joins the running fused box that it overlaps most. Fused boxes move as they grow, so
// they are found through a tree whose hulls widen to follow them. A cluster keeps the slot of its
// first box, and slots are in spatial order, so those hulls stay tight.
#include "cpu/kernels/suppression/fusion.h"

#include "cpu/kernels/suppression/blocks.h"
#include "cpu/kernels/suppression/index/hull_tree.h"

namespace detops::cpu {
namespace {

constexpr uint32_t kNoCluster = UINT32_MAX;

template <typename T>
class MovingBoxes {
 public:
  static constexpr uint32_t kWidth = kLanes<T>;

  MovingBoxes(uint32_t slots, T threshold)
      : threshold_(threshold),
        blocks_(divide_up(slots, kWidth)),
        tree_(slots, {threshold, Metric::iou}, false) {
    const auto nothing = broadcast(void_unless(false, Box<T>{}, T(0)));
    for (uint32_t i = 0; i < divide_up(slots, kWidth); ++i) blocks_[i].store(nothing);
  }

  DETOPS_INLINE void place(uint32_t slot, const Measured<T>& box) {
    blocks_[slot / kWidth].set(slot % kWidth, box);
    tree_.widen(slot, UprightHull<T>::of(box, false));
  }

  void prefetch(uint32_t slot) const {
    cpu::prefetch(blocks_ + slot / kWidth);
    tree_.prefetch(slot);
  }

  // Calls `use(slot, overlap)` for each box that `box` overlaps by more than the threshold.
  template <typename Use>
  DETOPS_INLINE void for_overlapped(const Measured<T>& box, const Use& use) {
    tree_.for_blocks_near(UprightHull<T>::of(box, false), [&](uint32_t block) DETOPS_INLINE_LAMBDA {
      const Vec<T> ratios = overlap(broadcast(box), blocks_[block].load(), Metric::iou, false);
      T overlaps[kWidth];
      ratios.store(overlaps);
      for (uint32_t lanes = lanes_above(ratios, Vec<T>(threshold_)); lanes; lanes &= lanes - 1)
        use(block * kWidth + std::countr_zero(lanes), overlaps[std::countr_zero(lanes)]);
      return true;
    });
  }

 private:
  const T threshold_;
  const Buffer<BoxBlock<T>> blocks_;
  HullTree<UprightHull, T> tree_;
};

template <typename T>
void assign_slots(const Box<T>* boxes, const uint32_t* rows, uint32_t count, uint32_t* slot_of) {
  constexpr uint32_t kMostUnordered = 8 * kLanes<T>;  // So few blocks are soon tested.
  if (count <= kMostUnordered) return std::iota(slot_of, slot_of + count, 0);
  const Buffer<UprightHull<T>> hulls(count);
  for_each_interruptibly(count, [&](size_t i) {
    hulls[i] = UprightHull<T>::of(measure(boxes[rows[i]], false), false);
  });
  const KdOrder<UprightHull, T> order(hulls, count);
  for_each_interruptibly(count, [&](size_t slot) { slot_of[order[slot]] = slot; });
}

}  // namespace

template <Isa, typename T>
void fuse(const Box<T>* boxes, const double* weights, T threshold, const uint32_t* rows,
          uint32_t count, uint32_t* cluster_of, Merger* sums) {
  const Buffer<uint32_t> slot_of(count), rank_at(count);
  assign_slots(boxes, rows, count, slot_of.data());
  MovingBoxes<T> clusters(count, threshold);
  for (uint32_t rank = 0; rank < count; ++rank) {
    constexpr uint32_t kAhead = 4;
    if (count > kMostCached / 4 && rank + kAhead < count) {
      const uint32_t later = rows[rank + kAhead], slot = slot_of[rank + kAhead];
      prefetch(boxes + later), prefetch(weights + later), prefetch(sums + later);
      prefetch(cluster_of + later), prefetch(rank_at + slot);
      clusters.prefetch(slot);
    }
    const uint32_t row = rows[rank];
    Measured<T> box = measure(boxes[row], false);
    uint32_t first = kNoCluster;  // The cluster's first rank. Of equal overlaps, the earlier wins.
    T most = threshold;
    clusters.for_overlapped(box, [&](uint32_t slot, T overlap) {
      if (overlap > most || (overlap == most && rank_at[slot] < first))
        first = rank_at[slot], most = overlap;
    });
    const bool joins = first != kNoCluster;
    if (!joins) first = rank_at[slot_of[rank]] = rank;
    Merger& sum = sums[cluster_of[row] = rows[first]];
    if (!joins) sum = Merger(box_as<double>(boxes[row]), MergeMode::weighted);
    sum.add(box_as<double>(boxes[row]), weights[row], MergeMode::weighted);
    if (joins) box = measure(box_as<T>(sum.result(MergeMode::weighted)), false);
    clusters.place(slot_of[first], box);
  }
}

#define DETOPS_INSTANTIATE(T)                                                                     \
  template void fuse<kIsa>(const Box<T>*, const double*, T, const uint32_t*, uint32_t, uint32_t*, \
                           Merger*);
DETOPS_INSTANTIATE(float)
DETOPS_INSTANTIATE(double)

}  // namespace detops::cpu
