#include "cpu/classes.h"

#include "cpu/class_groups.h"
#include "cpu/tiles.h"

namespace detops::cpu {
namespace {

template <typename Boxes>
uint32_t greedy_in_class(const Boxes& boxes, const GreedyRule& rule, const uint32_t* rows,
                         uint32_t count, uint32_t* kept, uint32_t* keeper) {
  return is_worth_tiles(count, rule.cap)
             ? greedy_in_tiles(boxes, rule, rows, count, kept, keeper)
             : DETOPS_KERNEL(greedy)(boxes, rule, rows, count, kept, keeper);
}

}  // namespace

template <typename Boxes>
uint32_t greedy_by_class(const Boxes& boxes, const GreedyRule& rule, const uint32_t* rows,
                         const uint64_t* classes, uint32_t count, uint32_t* kept,
                         uint32_t* keeper) {
  if (!classes) return greedy_in_class(boxes, rule, rows, count, kept, keeper);
  const Groups groups(rows, classes, count);
  const Buffer<uint32_t> group_keeper(keeper ? count : 0);
  // Each class's kept positions, then as many of `count` as fill its place.
  const auto suppress_class = [&](uint32_t first, uint32_t size) {
    const uint32_t* positions = groups.positions + first;
    uint32_t* keepers = keeper ? group_keeper + first : nullptr;
    const uint32_t found =
        greedy_in_class(boxes, rule, groups.rows + first, size, kept + first, keepers);
    for (uint32_t i = first; i < first + found; ++i) kept[i] = positions[kept[i]];
    std::fill(kept + first + found, kept + first + size, count);
    for (uint32_t i = 0; keeper && i < size; ++i) keeper[positions[i]] = positions[keepers[i]];
  };
  groups.for_each(suppress_class, [&](uint32_t size) { return is_worth_tiles(size, rule.cap); });

  const Buffer<bool> is_kept(count + 1);
  std::fill_n(is_kept.data(), count, false);
  for (uint32_t i = 0; i < count; ++i) is_kept[kept[i]] = true;
  uint32_t total = 0;
  for (uint32_t i = 0; i < count; ++i) {
    kept[total] = i;
    total += is_kept[i];
  }
  return total;
}

// A class's picks come in rank order of their final scores, so sorting merges the classes.
template <typename T, typename S>
uint32_t soft_by_class(const UprightBoxes<T>& boxes, const S* scores, const SoftRule& rule,
                       const uint32_t* rows, const uint64_t* classes, uint32_t count,
                       RankKey<S>* picks) {
  if (!classes) return DETOPS_KERNEL(soft_suppress)(boxes, scores, rule, rows, count, picks);
  const Groups groups(rows, classes, count);
  std::fill_n(picks, count, kNoKey<S>);
  groups.for_each([&](uint32_t first, uint32_t size) {
    DETOPS_KERNEL(soft_suppress)(boxes, scores, rule, groups.rows + first, size, picks + first);
  });
  const size_t total = std::remove(picks, picks + count, kNoKey<S>) - picks;
  sort_on_threads(picks, total);
  return total;
}

#define DETOPS_GREEDY(Boxes)                                                          \
  template uint32_t greedy_by_class(const Boxes&, const GreedyRule&, const uint32_t*, \
                                    const uint64_t*, uint32_t, uint32_t*, uint32_t*);
#define DETOPS_SOFT(T, S)                                                            \
  template uint32_t soft_by_class(const UprightBoxes<T>&, const S*, const SoftRule&, \
                                  const uint32_t*, const uint64_t*, uint32_t, RankKey<S>*);
DETOPS_GREEDY(UprightBoxes<float>)
DETOPS_GREEDY(UprightBoxes<double>)
DETOPS_GREEDY(RotatedBoxes)
DETOPS_SOFT(float, float)
DETOPS_SOFT(float, double)
DETOPS_SOFT(double, float)
DETOPS_SOFT(double, double)

}  // namespace detops::cpu
