#pragma once

#include "core/resampling.h"
#include "cpu/kernels/isa.h"

namespace detops::cpu {

// A band of rows in each of some masks.
struct MaskTile {
  int64_t first_mask, end_mask;
  Span rows;
  bool is_zeroed = false;  // The result holds zeros there already.
};

// Both write a tile of the whole result, computing in T. Coefficients and prototypes must be
// contiguous T.

template <Isa, typename T>
void resample_to_bits(const ResamplingJob& job, const MaskTile& tile, uint8_t* result);

template <Isa, typename T, typename Stored>
void resample_to_values(const ResamplingJob& job, const MaskTile& tile, Stored* result);

}  // namespace detops::cpu
