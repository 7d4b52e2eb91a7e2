#pragma once

#include "cpu/kernels/isa.h"
#include "cpu/kernels/suppression/boxes.h"

namespace detops::cpu {

// A box goes when it matches a kept one.
struct GreedyRule : MatchRule {
  uint32_t cap;
  bool fast = false;  // Boxes that go still suppress others.
};

// Suppresses among `count` rows of `boxes`, given best first. Writes the kept positions in `rows`
// to `kept`, ascending, and returns how many. Unless it is null, `keeper` gets for each position
// the kept one that it went to, or itself: that is for upright boxes with no cap.
template <Isa, typename Boxes>
uint32_t greedy(const Boxes& boxes, const GreedyRule& rule, const uint32_t* rows, uint32_t count,
                uint32_t* kept, uint32_t* keeper);

// The same in one tile of a scene, with no cap. `doubtful` marks the positions that are in other
// tiles too. Those suppress nothing, and what they would suppress gets marked as well. The marked
// ones that are left follow the others in `kept`, in no order.
template <Isa, typename Boxes>
uint32_t greedy_in_tile(const Boxes& boxes, const GreedyRule& rule, const uint32_t* rows,
                        uint32_t count, uint32_t* kept, uint32_t* keeper, bool* doubtful);

}  // namespace detops::cpu
