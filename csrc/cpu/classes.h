// Suppression class by class.
#pragma once

#include "cpu/kernels/buffer.h"
#include "cpu/kernels/suppression/greedy.h"
#include "cpu/kernels/suppression/soft.h"

namespace detops::cpu {

// In both, `classes` holds a class_key for each of the `count` rows, or is null for one class.
// The cap is for each class.

// As `greedy`, within each class.
template <typename Boxes>
uint32_t greedy_by_class(const Boxes& boxes, const GreedyRule& rule, const uint32_t* rows,
                         const uint64_t* classes, uint32_t count, uint32_t* kept, uint32_t* keeper);

// As `soft_suppress`, within each class. `picks` has room for `count`.
template <typename T, typename S>
uint32_t soft_by_class(const UprightBoxes<T>& boxes, const S* scores, const SoftRule& rule,
                       const uint32_t* rows, const uint64_t* classes, uint32_t count,
                       RankKey<S>* picks);

}  // namespace detops::cpu
