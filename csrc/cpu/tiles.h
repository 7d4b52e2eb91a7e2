// Greedy suppression of one large class, tile by tile.
#pragma once

#include "cpu/kernels/suppression/greedy.h"

namespace detops::cpu {

bool is_worth_tiles(uint32_t count, uint32_t cap);

// As the kernel `greedy`, and with the same result. If there are `scores`, one for each of `rows`,
// they give the order, and `kept` is in that order.
template <typename Boxes, typename S = float>
uint32_t greedy_in_tiles(const Boxes& boxes, const GreedyRule& rule, const uint32_t* rows,
                         uint32_t count, uint32_t* kept, uint32_t* keeper,
                         const S* scores = nullptr);

}  // namespace detops::cpu
