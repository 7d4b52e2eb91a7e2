// Finds the blocks that may hold a box whose IoU with a given one is above a floor. It is only a
// filter: every bound is widened for rounding, and the exact formula decides.
//
// Boxes are split into levels of like size and shape. Each level is a grid of centres, with cells
// fitted to its boxes and stored row after row, so a query reads one run of slots per row. Rows are
// hashed into a table as large as the level, which makes the scene's extent irrelevant.
#pragma once

#include "core/order.h"
#include "cpu/kernels/blocks.h"

namespace detops::cpu {
inline namespace CPU_CAPABILITY {

template <typename T>
class SpatialIndex {
  using V = Vec<T>;
  static constexpr uint32_t kWidth = kLanes<T>;

 public:
  // Indexes the boxes in `blocks`, and gives each the slot that queries expect to find it in.
  // At a floor of 0, queries find every box that intersects.
  SpatialIndex(const Blocks<T>& blocks, double floor, bool offset, uint32_t* slot_of)
      : floor_(T(std::max(floor - 1e-4, 0.0))),
        offset_(offset),
        starts_(2 * size_t(blocks.slots()) + kLevels + 3) {
    const uint32_t count = blocks.slots(), padded = blocks.size() * kWidth;
    const Buffer<T> cx(padded), cy(padded), width(padded), height(padded), level_of(padded);
    for (uint32_t i = 0, index = 0; i < padded; i += kWidth, ++index) {
      const Shape<V> shape = shape_of(blocks[index]);
      shape.cx.store(cx + i), shape.cy.store(cy + i);
      shape.width.store(width + i), shape.height.store(height + i);
    }
    uint32_t used = classify(width, height, count, level_of);
    std::fill(level_of + count, level_of + padded, T(kVoidLevel));

    uint32_t cells = 0;
    uint32_t* __restrict cell_of = slot_of;
    std::fill_n(cell_of, count, UINT32_MAX);
    for (used &= ~(1u << kVoidLevel); used; used &= used - 1) {
      const T level = T(std::countr_zero(used));
      const Grid grid = add_level(level, level_of, width, height, padded, cells);
      const T per_x = per_cell_x_[levels_], per_y = per_cell_y_[levels_];
      for (uint32_t i = 0; i < count; ++i) {
        const uint32_t cell = grid.cell(cell_number(cx[i] * per_x), cell_number(cy[i] * per_y));
        cell_of[i] = level_of[i] == level ? grid.first + cell : cell_of[i];
      }
      grids_[levels_++] = grid;
      cells += grid.mask + 1;
    }

    // A counting sort. Void boxes go in a last cell that no query reads.
    uint32_t* __restrict next = starts_ + 1;
    std::fill_n(starts_.data(), cells + 2, 0);
    for (uint32_t i = 0; i < count; ++i) ++next[std::min(cell_of[i], cells)];
    for (uint32_t cell = 0, total = 0; cell <= cells; ++cell)
      total += std::exchange(next[cell], total);
    for (uint32_t i = 0; i < count; ++i) cell_of[i] = next[std::min(cell_of[i], cells)]++;
  }

  // Calls `visit(block)` for the blocks near `box`. A block may come more than once.
  template <typename Visit>
  DETOPS_INLINE void for_blocks_near(const Measured<T>& box, const Visit& visit) const {
    if (is_void(box)) return;
    // Short runs are listed first and visited in one loop: a loop each would mispredict.
    constexpr uint32_t kShortRun = 4, kListed = 64;
    uint32_t list[kListed + kShortRun], listed = 0;
    const auto add_run = [&](uint32_t first_cell,
                             uint32_t end_cell) __attribute__((always_inline)) {
      const uint32_t first = starts_[first_cell], end = starts_[end_cell];
      const uint32_t block = first / kWidth;
      const uint32_t length = (divide_up(end, kWidth) - block) & -uint32_t(first != end);
      if (length <= kShortRun && listed <= kListed) [[likely]] {
        for (uint32_t i = 0; i < kShortRun; ++i) list[listed + i] = block + i;
        listed += length;
      } else {
        for (uint32_t i = 0; i < length; ++i) visit(block + i);
      }
    };

    const Shape<V> shape = shape_of(broadcast(box));
    for (uint32_t base = 0; base < levels_; base += kWidth) {
      const V floor(floor_), area(box.area);
      const V widest = V::loadu(widest_ + base), tallest = V::loadu(tallest_ + base);
      const V comparable = (widest > floor * shape.width) & (tallest > floor * shape.height) &
                           (V::loadu(largest_ + base) >= floor * area) &
                           (floor * V::loadu(smallest_ + base) <= area);
      const CellRange x = cells_near(shape.cx, shape.width, widest, V::loadu(per_cell_x_ + base));
      const CellRange y = cells_near(shape.cy, shape.height, tallest, V::loadu(per_cell_y_ + base));
      for (uint32_t lanes = lane_bits(comparable); lanes; lanes &= lanes - 1) {
        const uint32_t lane = std::countr_zero(lanes);
        const Grid& grid = grids_[base + lane];
        const uint32_t size = grid.mask + 1;
        uint32_t columns = x.last[lane] - x.first[lane] + 1,
                 rows = y.last[lane] - y.first[lane] + 1;
        if (uint64_t(rows) * (columns + 2 * kWidth) >= size) [[unlikely]]
          rows = 1, columns = size;
        uint32_t cell = grid.cell(x.first[lane], y.first[lane]);
        for (; rows > 0; --rows, cell = (cell + grid.row_step) & grid.mask) {
          const uint32_t end = cell + columns;
          add_run(grid.first + cell, grid.first + std::min(end, size));
          if (end > size) [[unlikely]]
            add_run(grid.first, grid.first + end - size);
        }
      }
    }
    for (uint32_t i = 0; i < listed; ++i) visit(list[i]);
  }

 private:
  static constexpr uint32_t kLevels = 32, kVoidLevel = 30;

  template <typename Value>
  struct Shape {
    Value cx, cy, width, height;
  };

  struct Grid {
    uint32_t first, mask, row_step;
    DETOPS_INLINE uint32_t cell(uint32_t column, uint32_t row) const {
      return (row * row_step + column) & mask;
    }
  };

  struct CellRange {
    uint32_t first[kWidth], last[kWidth];
  };

  DETOPS_INLINE Shape<V> shape_of(const Measured<V>& box) const {
    return {half_of(box.x1) + half_of(box.x2), half_of(box.y1) + half_of(box.y2),
            extent(box.x1, box.x2, offset_), extent(box.y1, box.y2, offset_)};
  }

  // Any monotonic function will do, so long as building and querying share it.
  static DETOPS_INLINE uint32_t cell_number(T position) {
    return uint32_t(int32_t(at_most(at_least(T(-0x1p29), position), T(0x1p29))));
  }

  // How far apart two centres can be along an axis. An IoU above t needs a shared length of t times
  // the longer side, so the other box is at most size / t long.
  template <typename Value>
  DETOPS_INLINE Value reach(const Value& size, const Value& longest) const {
    const Value floor(floor_);
    const Value other = at_most(longest, size / floor);
    return greater(half_of(size) + half_of(lesser(size, other)) - floor * size,
                   half_of(size) + half_of(other) - floor * greater(size, other));
  }

  DETOPS_INLINE CellRange cells_near(const V& centre, const V& size, const V& longest,
                                     const V& per_cell) const {
    const V slack = (centre.abs() + V(T(offset_))) * V(8 * kEpsilon<T>) + V(kSmallestNormal<T>);
    const V distance = reach(size, longest) * V(T(1.0001)) + slack;
    T low[kWidth], high[kWidth];
    ((centre - distance) * per_cell).store(low);
    ((centre + distance) * per_cell).store(high);
    CellRange range;
#pragma omp simd
    for (uint32_t i = 0; i < kWidth; ++i) {
      range.first[i] = cell_number(low[i]), range.last[i] = cell_number(high[i]);
    }
    return range;
  }

  // About 16 log2(value), plus a constant.
  static DETOPS_INLINE int32_t log_size(T value) {
    return int32_t(bits_as<ScoreBits<T>>(value) >> (std::numeric_limits<T>::digits - 5));
  }

  // Ten sizes, each 4 times as long as the last, by three shapes, centred on the typical box.
  // Returns a bit for each level in use.
  static uint32_t classify(const T* __restrict width, const T* __restrict height, uint32_t count,
                           T* __restrict level_of) {
    int32_t typical_width = 0, typical_height = 0, sampled = 0;
    for (uint32_t i = 0; i < count; i += divide_up(count, 64)) {
      if (!(width[i] > 0)) continue;
      typical_width += log_size(width[i]), typical_height += log_size(height[i]), ++sampled;
    }
    typical_width /= std::max(sampled, 1), typical_height /= std::max(sampled, 1);
    uint32_t used = 0;
    for (uint32_t i = 0; i < count; ++i) {
      const int32_t x = log_size(width[i]) - typical_width,
                    y = log_size(height[i]) - typical_height;
      const int32_t size = std::clamp((x + y + 32) >> 6, -4, 5) + 4;
      const int32_t shape = (x - y > 48) + (x - y >= -48);
      const int32_t level = width[i] > 0 ? size * 3 + shape : int32_t(kVoidLevel);
      level_of[i] = T(level);
      used |= 1u << level;
    }
    return used;
  }

  Grid add_level(T level, const T* level_of, const T* widths, const T* heights, uint32_t padded,
                 uint32_t first_cell) {
    V widest(0), tallest(0), largest(0), smallest(kLargest<T>), width_sum(0), height_sum(0);
    uint32_t count = 0;
    for (uint32_t i = 0; i < padded; i += kWidth) {
      const V member = V::loadu(level_of + i) == V(level);
      const V width = V::loadu(widths + i) & member, height = V::loadu(heights + i) & member;
      widest = greater(widest, width), tallest = greater(tallest, height);
      largest = greater(largest, width * height);
      smallest = lesser(smallest, select(member, width * height, V(kLargest<T>)));
      width_sum += width, height_sum += height;
      count += std::popcount(lane_bits(member));
    }
    widest_[levels_] = greatest(widest), tallest_[levels_] = greatest(tallest);
    largest_[levels_] = greatest(largest), smallest_[levels_] = -greatest(smallest.neg());
    const auto per_cell = [&](const V& sum, T longest, T reaches) {
      const T mean = at_most(reduce(sum, std::plus<T>()) / T(count), longest);
      return at_most(at_least(kSmallestNormal<T>, 1 / (reaches * reach(mean, longest))),
                     kLargest<T>);
    };
    per_cell_x_[levels_] = per_cell(width_sum, widest_[levels_], T(0.7));
    per_cell_y_[levels_] = per_cell(height_sum, tallest_[levels_], T(2.0));
    // The golden ratio spreads any number of rows evenly over the table.
    const uint32_t size = std::bit_ceil(count);
    return {first_cell, size - 1, uint32_t(size * 0.6180339887) | 1};
  }

  const T floor_;
  const bool offset_;
  const Buffer<uint32_t> starts_;  // The first slot of each cell.
  uint32_t levels_ = 0;
  Grid grids_[kLevels];
  T widest_[kLevels] = {}, tallest_[kLevels] = {}, largest_[kLevels] = {}, smallest_[kLevels] = {};
  T per_cell_x_[kLevels] = {}, per_cell_y_[kLevels] = {};
};

}  // namespace CPU_CAPABILITY
}  // namespace detops::cpu
