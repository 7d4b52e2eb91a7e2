#pragma once

#include <atomic>
#include <cstdint>

namespace detops::cpu {

// How many boxes this process has put in each kind of spatial index, and has shared among tiles.
// No result shows which way was taken, so tests of those ways read these.
inline std::atomic<int64_t> boxes_in_grids = 0, boxes_in_trees = 0, boxes_in_tiles = 0;

}  // namespace detops::cpu
