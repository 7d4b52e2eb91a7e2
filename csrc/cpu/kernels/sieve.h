// Finds the blocks that may hold a match for a box by looking at every one, but cheaply.
//
// Each box becomes four bytes: the ends of its reach on a 255-step grid over the scene. Matches
// need these to intersect. The bytes are stored so that one vector holds the same lane of many
// blocks.
#pragma once

#include "cpu/kernels/interleave.h"
#include "cpu/kernels/reach.h"

namespace detops::cpu {
inline namespace CPU_CAPABILITY {

template <typename T>
class Sieve {
  using V = Vec<T>;
  static constexpr uint32_t kWidth = kLanes<T>;

 public:
  static constexpr uint32_t kGroup = sizeof(SignedBytes);  // Blocks per vector.
  static constexpr uint32_t kMostBlocks = 1024;

  Sieve(const Blocks<T>& blocks, const Reach<T>& reach)
      : groups_(divide_up(blocks.size(), kGroup)),
        ends_(groups_ * kGroup * kWidth),
        rows_(groups_ * kRows) {
    const uint32_t size = blocks.size();
    V left(kLargest<T>), top = left, right = left.neg(), bottom = right;
    for (uint32_t i = 0; i < size; ++i) {
      const Measured<V> box = blocks[i];
      left = lesser(left, box.x1), top = lesser(top, box.y1);
      right = greater(right, box.x2), bottom = greater(bottom, box.y2);
    }
    const Axis x(left, right), y(top, bottom);
    for (uint32_t i = 0; i < size; ++i) {
      const auto shape = reach.shape_of(blocks[i]);
      const V dx = reach.radius(shape.cx, shape.width), dy = reach.radius(shape.cy, shape.height);
      T ends[4][kWidth];
      x.steps(shape.cx - dx).store(ends[0]), x.steps(shape.cx + dx).store(ends[1]);
      y.steps(shape.cy - dy).store(ends[2]), y.steps(shape.cy + dy).store(ends[3]);
      uint32_t* packed = ends_ + i * kWidth;
#pragma omp simd
      for (uint32_t lane = 0; lane < kWidth; ++lane) {
        const auto byte = [&](int k) {
          return uint32_t(int32_t(at_most(at_least(T(0), ends[k][lane]), T(254)))) << 8 * k;
        };
        packed[lane] = (byte(0) | byte(1) | byte(2) | byte(3)) ^ 0x80808080;  // As signed bytes.
      }
    }
    std::fill(ends_ + size * kWidth, ends_ + groups_ * kGroup * kWidth,
              0x7F7F7F7F);  // Off the grid.
    for (uint32_t group = 0; group < groups_; ++group) {
      uint8_t* rows = reinterpret_cast<uint8_t*>(rows_ + group * kRows);
      interleave<uint8_t, kRows, false, kMostTiles>(
          reinterpret_cast<uint8_t*>(ends_ + group * kGroup * kWidth),
          [=](size_t row) { return rows + row * kGroup; }, kGroup);
    }
  }

  // Calls `visit(block)` for the blocks from that of `slot` on that may hold a match for it.
  template <typename Visit>
  DETOPS_INLINE void for_blocks_near(uint32_t slot, const Visit& visit) const {
    // A loop for each group's blocks would mostly mispredict, so all are listed first.
    uint32_t masks[kMostBlocks / kGroup], firsts[kMostBlocks / kGroup], count = 0;
    const auto own = [&](int k) {
      const int8_t end = int8_t(ends_[slot] >> 8 * k);
      return SignedBytes{} + end;
    };
    const SignedBytes left = own(0), right = own(1), top = own(2), bottom = own(3);
    uint32_t wanted = UINT32_MAX << slot / kWidth % kGroup;
    for (uint32_t group = slot / kWidth / kGroup; group < groups_; ++group, wanted = UINT32_MAX) {
      const SignedBytes* row = rows_ + group * kRows;
      SignedBytes apart = ~SignedBytes{};
#pragma GCC unroll 8
      for (uint32_t lane = 0; lane < kWidth; ++lane, row += 4) {
        apart &= (row[0] > right) | (left > row[1]) | (row[2] > bottom) | (top > row[3]);
      }
      masks[count] = byte_bits(~apart) & wanted, firsts[count] = group * kGroup;
      count += masks[count] != 0;
    }
    uint32_t near[kMostBlocks + 8], *end = near;
    for (uint32_t i = 0; i < count; ++i) end = append_set_bits<kGroup>(end, masks[i], firsts[i]);
    for (const uint32_t* block = near; block < end; ++block) visit(*block);
  }

 private:
  static constexpr uint32_t kRows = 4 * kWidth;

  // Any rising function will do.
  struct Axis {
    Axis(const V& lows, const V& highs)
        : origin(-greatest(lows.neg())),
          scale(at_most(at_least(kSmallestNormal<T>, 255 / (greatest(highs) - origin)),
                        kLargest<T>)) {}
    DETOPS_INLINE V steps(const V& position) const { return (position - V(origin)) * V(scale); }
    const T origin, scale;
  };

  const uint32_t groups_;
  const Buffer<uint32_t> ends_;  // By slot: left, right, top and bottom, from the lowest byte up.
  const Buffer<SignedBytes> rows_;
};

}  // namespace CPU_CAPABILITY
}  // namespace detops::cpu
