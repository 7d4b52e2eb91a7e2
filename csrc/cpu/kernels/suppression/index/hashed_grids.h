// The quick kind of spatial index.
//
// Boxes are split into levels of like size and shape. Each level is a grid of centres, with cells
// fitted to its boxes and stored row after row, so a query reads one run of slots per row. Rows are
// hashed into a table as large as the level, which makes the scene's extent irrelevant.
#pragma once

#include <numbers>

#include "core/centre_bound.h"
#include "core/order.h"
#include "cpu/kernels/suppression/blocks.h"

namespace detops::cpu {
inline namespace CPU_CAPABILITY {

template <typename T>
class HashedGrids {
  using V = Vec<T>;
  using Shape = CentreAndSize<V>;
  static constexpr uint32_t kWidth = kLanes<T>;

 public:
  // Indexes the boxes in `blocks`, and gives each the slot that queries expect to find it in.
  HashedGrids(const Blocks<T>& blocks, const CentreBound<T>& bound, uint32_t* slot_of)
      : bound_(bound),
        most_stretch_(bound.min_iou > 0 ? 1 / bound.min_iou : kInfinity<T>),
        prefetching_(blocks.slots() > kMostCached),
        starts_(most_cells(blocks.slots()) + kSpareStarts) {
    const uint32_t count = blocks.slots(), padded = blocks.size() * kWidth;
    const Buffer<T> cx(padded), cy(padded), width(padded), height(padded), level_of(padded);
    for (uint32_t i = 0, index = 0; i < padded; i += kWidth, ++index) {
      const Shape shape = centre_and_size(blocks[index], bound_.offset);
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
      level_[levels_] = measure_level(level, level_of, width, height, padded, cells);
      const Grid grid = level_[levels_].grid;
      const T per_x = level_[levels_].per_cell_x, per_y = level_[levels_].per_cell_y;
      for (uint32_t i = 0; i < count; ++i) {
        const uint32_t cell = grid.cell(cell_number(cx[i] * per_x), cell_number(cy[i] * per_y));
        cell_of[i] = level_of[i] == level ? grid.first + cell : cell_of[i];
      }
      ++levels_;
      InterruptPoll().charge(count);
      cells += grid.mask + 1;
    }

    // A counting sort. Void boxes go in a last cell that no query reads.
    uint32_t* __restrict next = starts_ + 1;
    std::fill_n(starts_.data(), cells + 2, 0);
    for_each_interruptibly(count, [&](size_t i) { ++next[std::min(cell_of[i], cells)]; });
    for (uint32_t cell = 0, total = 0; cell <= cells; ++cell)
      total += std::exchange(next[cell], total);
    for_each_interruptibly(count,
                           [&](size_t i) { cell_of[i] = next[std::min(cell_of[i], cells)]++; });
  }

  // As SpatialIndex::for_runs_near. Returns how many rows of cells it read.
  //
  // Loops of a few turns each would mostly mispredict. So each step writes a flat list for the
  // next: the (level, lane) pairs to look up, then their rows of cells, then the rows' runs.
  template <typename Emit>
  DETOPS_INLINE int64_t for_runs_near(const Measured<V>& boxes, uint32_t lanes,
                                      const Emit& emit) const {
    Region regions[kLevels];
    const Shape shape = centre_and_size(boxes, bound_.offset);
    const uint32_t levels = levels_;
    for (uint32_t i = 0; i < levels; ++i) find_region(regions[i], level_[i], shape, boxes.area);

    uint16_t lookups[kLevels * kWidth];
    uint32_t lookup_count = 0;
    for (; lanes; lanes &= lanes - 1) {
      const uint32_t lane = std::countr_zero(lanes);
      for (uint32_t i = 0; i < levels; ++i) {
        lookups[lookup_count] = uint16_t(i * kWidth + lane);
        lookup_count += regions[i].comparable >> lane & 1;
      }
    }

    // Rows are listed kAtOnce at a time, needed or not, which covers most look-ups in one turn.
    constexpr uint32_t kAtOnce = 4, kListed = 64, kPrefetchedRows = 2;
    uint32_t row_cells[kListed + kAtOnce];
    uint16_t row_lookups[kListed + kAtOnce];
    int64_t rows_read = 0;
    for (uint32_t next = 0, done = 0; next < lookup_count;) {
      uint32_t listed = 0;
      while (next < lookup_count && listed <= kListed) {
        const uint32_t level = lookups[next] / kWidth, lane = lookups[next] % kWidth;
        const uint32_t step = level_[level].grid.row_step, left = regions[level].rows[lane] - done;
        const uint32_t cell = regions[level].corner[lane] + done * step;
        const uint16_t lookup = lookups[next];
        for (uint32_t i = 0; i < kAtOnce; ++i) row_cells[listed + i] = cell + i * step;
        std::fill_n(row_lookups + listed, kAtOnce, lookup);
        if (prefetching_) {
          const Grid& grid = level_[level].grid;
          for (uint32_t i = 0; i < kPrefetchedRows; ++i)
            __builtin_prefetch(starts_ + grid.first + ((cell + i * step) & grid.mask));
        }
        listed += std::min(left, kAtOnce);
        if (left > kAtOnce) [[unlikely]] {
          done += kAtOnce;
        } else {
          done = 0, ++next;
        }
      }
      for (uint32_t i = 0; i < listed; ++i) {
        const uint32_t level = row_lookups[i] / kWidth, lane = row_lookups[i] % kWidth;
        const Grid grid = level_[level].grid;
        const uint32_t* starts = starts_ + grid.first;
        uint32_t cell = row_cells[i] & grid.mask, end = cell + regions[level].columns[lane];
        while (true) {  // Twice where the row wraps around the table.
          const uint32_t from = starts[cell], to = starts[std::min(end, grid.mask + 1)];
          const uint32_t blocks = divide_up(to, kWidth) - from / kWidth;
          emit(lane, from / kWidth, blocks & all_if<uint32_t>(from != to));
          if (end <= grid.mask + 1) [[likely]]
            break;
          cell = 0, end -= grid.mask + 1;
        }
      }
      rows_read += listed;
    }
    return rows_read;
  }

 private:
  // Levels are ten sizes, each 4 times as long as the last, by three shapes: tall, square and wide.
  static constexpr int32_t kSizes = 10, kTypicalSize = 4, kShapes = 3;
  static constexpr uint32_t kVoidLevel = kSizes * kShapes, kLevels = 32;

  // A cell's size, in typical distances between matching centres. A row's cells are read as one
  // run, so narrow ones cost nothing and fit a query closely. Each further row is a further run.
  static constexpr T kCellWidth = T(0.6), kCellHeight = T(2.0);

  // These reach farther than T can tell boxes apart, and their differences do not overflow.
  using CellNumber = std::make_signed_t<ScoreBits<T>>;
  static constexpr T kFarthestCell = T(std::numeric_limits<CellNumber>::max() / 4 + 1);

  // For the void boxes' cell, the end of the last cell, and the counting sort's offset.
  static constexpr size_t kSpareStarts = 3;

  // Each level's count is rounded up to a power of two.
  static size_t most_cells(size_t boxes) { return 2 * boxes + kLevels; }

  struct Grid {
    uint32_t first, mask, row_step;  // It has cells first to first + mask of `starts_`.
    DETOPS_INLINE uint32_t cell(uint32_t column, uint32_t row) const {
      return (row * row_step + column) & mask;
    }
  };

  struct Level {
    Grid grid;
    T widest, tallest, largest, smallest;  // The last two are areas.
    T per_cell_x, per_cell_y;
  };

  // For each lane, the cells of one level to read.
  struct Region {
    uint32_t corner[kWidth], columns[kWidth], rows[kWidth];
    uint32_t comparable;  // A bit for each lane that the level can hold a match for.
  };

  // Any monotonic function will do, so long as building and querying share it.
  static DETOPS_INLINE CellNumber cell_number(T position) {
    return CellNumber(at_most(at_least(-kFarthestCell, position), kFarthestCell));
  }

  // The share of the distance between centres that is the other box's.
  template <typename Value>
  DETOPS_INLINE Value other_radius(const Value& length, const Value& longest) const {
    return at_most(longest, length * Value(most_stretch_)) * Value(bound_.per_length);
  }

  DETOPS_INLINE void find_region(Region& region, const Level& level, const Shape& shape,
                                 const V& area) const {
    const V min_iou(bound_.min_iou);
    region.comparable = lane_bits((V(level.widest) > min_iou * shape.width) & (shape.width > V(0)) &
                                  (V(level.tallest) > min_iou * shape.height) &
                                  (V(level.largest) >= min_iou * area) &
                                  (V(bound_.min_iou * level.smallest) <= area));
    if (!region.comparable) return;
    T low[2][kWidth], high[2][kWidth];
    const auto span = [&](int axis, const V& centre, const V& size, T longest,
                          T per_cell) __attribute__((always_inline)) {
      const V distance = bound_.radius(centre, size) + other_radius(size, V(longest));
      ((centre - distance) * V(per_cell)).store(low[axis]);
      ((centre + distance) * V(per_cell)).store(high[axis]);
    };
    span(0, shape.cx, shape.width, level.widest, level.per_cell_x);
    span(1, shape.cy, shape.height, level.tallest, level.per_cell_y);
    const Grid grid = level.grid;
#pragma omp simd
    for (uint32_t i = 0; i < kWidth; ++i) {
      const CellNumber x = cell_number(low[0][i]), y = cell_number(low[1][i]);
      const CellNumber columns = cell_number(high[0][i]) - x + 1,
                       rows = cell_number(high[1][i]) - y + 1;
      // Past some size, reading the whole level is quicker. A row's run has two ragged blocks.
      constexpr int32_t kCellsLostPerRow = 2 * kWidth;
      const bool whole =
          float(rows) * float(columns + kCellsLostPerRow) >= float(int32_t(grid.mask));
      region.corner[i] = whole ? 0 : grid.cell(x, y);
      region.columns[i] = whole ? grid.mask + 1 : columns;
      region.rows[i] = whole ? 1 : rows;
    }
  }

  static constexpr int32_t kLogFractionBits = 4, kOctave = 1 << kLogFractionBits;

  // About kOctave * log2(value), plus a constant: the exponent, and the first bits of the fraction.
  static DETOPS_INLINE int32_t log_size(T value) {
    constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
    return int32_t(bits_as<ScoreBits<T>>(value) >> (kFractionBits - kLogFractionBits));
  }

  // Gives each box a level by how it compares with the typical box. Returns a bit for each in use.
  static uint32_t classify(const T* __restrict width, const T* __restrict height, uint32_t count,
                           T* __restrict level_of) {
    constexpr uint32_t kSamples = 64;
    // From one size to the next, the area grows by four octaves.
    constexpr int32_t kSizeBits = kLogFractionBits + 2, kHalfSize = 1 << (kSizeBits - 1);
    constexpr int32_t kElongated = 3 * kOctave;  // 8 times the typical ratio of the sides.
    int32_t typical_width = 0, typical_height = 0, sampled = 0;
    for (uint32_t i = 0; i < count; i += divide_up(count, kSamples)) {
      if (!(width[i] > 0)) continue;
      typical_width += log_size(width[i]), typical_height += log_size(height[i]), ++sampled;
    }
    typical_width /= std::max(sampled, 1), typical_height /= std::max(sampled, 1);
    uint32_t used = 0;
    for (uint32_t i = 0; i < count; ++i) {
      const int32_t x = log_size(width[i]) - typical_width,
                    y = log_size(height[i]) - typical_height;
      const int32_t size =
          std::clamp(((x + y + kHalfSize) >> kSizeBits) + kTypicalSize, 0, kSizes - 1);
      const int32_t shape = (x - y > kElongated) + (x - y >= -kElongated);
      const int32_t level = width[i] > 0 ? size * kShapes + shape : int32_t(kVoidLevel);
      level_of[i] = T(level);
      used |= 1u << level;
    }
    return used;
  }

  Level measure_level(T level, const T* level_of, const T* widths, const T* heights,
                      uint32_t padded, uint32_t first_cell) const {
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
    const auto per_cell = [&](const V& sum, T longest, T cell_size) {
      const T mean = at_most(reduce(sum, std::plus<T>()) / T(count), longest);
      const T distance = mean * bound_.per_length + other_radius(mean, longest);
      return at_most(at_least(kSmallestNormal<T>, 1 / (cell_size * distance)), kLargest<T>);
    };
    // The golden ratio spreads any number of rows evenly over the table.
    const uint32_t size = std::bit_ceil(count);
    return {{first_cell, size - 1, uint32_t(size * (std::numbers::phi - 1)) | 1},
            greatest(widest),
            greatest(tallest),
            greatest(largest),
            -greatest(smallest.neg()),
            per_cell(width_sum, greatest(widest), kCellWidth),
            per_cell(height_sum, greatest(tallest), kCellHeight)};
  }

  const CentreBound<T> bound_;
  const T most_stretch_;  // How many times as long as a box its match can be.
  const bool prefetching_;
  const Buffer<uint32_t> starts_;  // The first slot of each cell.
  uint32_t levels_ = 0;
  Level level_[kLevels];
};

}  // namespace CPU_CAPABILITY
}  // namespace detops::cpu
