// Cuts a scene into tiles such that any two boxes that match share one.
#pragma once

#include <vector>

#include "cpu/kernels/isa.h"
#include "cpu/kernels/suppression/boxes.h"

namespace detops::cpu {

// The lines between columns of tiles and between rows, ascending.
struct TileGrid {
  std::vector<double> x_cuts, y_cuts;

  uint32_t columns() const { return x_cuts.size() + 1; }
  uint32_t tiles() const { return columns() * (y_cuts.size() + 1); }
};

// The tiles that a box is in. The bounds are inclusive.
struct TileSpan {
  uint8_t left, right, top, bottom;

  bool is_shared() const { return (left != right) | (top != bottom); }
  uint32_t tiles() const { return (right - left + 1) * (bottom - top + 1); }
};

// About `wanted` tiles of equal load for these rows, or fewer where many boxes would be in several.
template <Isa, typename Boxes>
TileGrid plan_tiles(const Boxes& boxes, const MatchRule& rule, const uint32_t* rows, uint32_t count,
                    uint32_t wanted);

template <Isa, typename Boxes>
void find_tile_spans(const Boxes& boxes, const MatchRule& rule, const TileGrid& grid,
                     const uint32_t* rows, uint32_t count, TileSpan* spans);

}  // namespace detops::cpu
