// Boxes laid out for vector code: slot i is lane i % kLanes of block i / kLanes.
#pragma once

#include "cpu/kernels/buffer.h"
#include "cpu/kernels/interrupt.h"
#include "cpu/kernels/suppression/boxes.h"
#include "cpu/kernels/vector/simd.h"

namespace detops::cpu {
inline namespace CPU_CAPABILITY {

// More boxes than this outgrow the nearer caches, and are worth prefetching.
inline constexpr uint32_t kMostCached = 1 << 15;

template <typename T>
DETOPS_INLINE Measured<Vec<T>> broadcast(const Measured<T>& box) {
  return {box.x1, box.y1, box.x2, box.y2, box.area};
}

// Lane i gets the box at `address(i)`, whose fields are `step` apart.
template <typename T, typename Address>
DETOPS_INLINE Box<Vec<T>> gather_boxes(const Address& address, int64_t step) {
  using V = Vec<T>;
  if constexpr (kLanes<T> >= 4) {
    if (step == 1) [[likely]] {
      const auto boxes = [&](size_t first) __attribute__((always_inline)) {
        return load_quads<T>([&](size_t group) { return address(4 * group + first); });
      };
      const V a = boxes(0), b = boxes(1), c = boxes(2), d = boxes(3);
      const V low_ab = permute_quads<0, 4, 1, 5>(a, b), high_ab = permute_quads<2, 6, 3, 7>(a, b);
      const V low_cd = permute_quads<0, 4, 1, 5>(c, d), high_cd = permute_quads<2, 6, 3, 7>(c, d);
      return {permute_quads<0, 1, 4, 5>(low_ab, low_cd), permute_quads<2, 3, 6, 7>(low_ab, low_cd),
              permute_quads<0, 1, 4, 5>(high_ab, high_cd),
              permute_quads<2, 3, 6, 7>(high_ab, high_cd)};
    }
  }
  T fields[4][kLanes<T>];
  for (size_t lane = 0; lane < kLanes<T>; ++lane) {
    for (int field = 0; field < 4; ++field) fields[field][lane] = address(lane)[field * step];
  }
  return {V::loadu(fields[0]), V::loadu(fields[1]), V::loadu(fields[2]), V::loadu(fields[3])};
}

template <typename T>
struct BoxBlock {
  using V = Vec<T>;

  DETOPS_INLINE Measured<V> load() const {
    return {V::loadu(x1), V::loadu(y1), V::loadu(x2), V::loadu(y2), V::loadu(area)};
  }

  DETOPS_INLINE void store(const Measured<V>& boxes) {
    boxes.x1.store(x1), boxes.y1.store(y1), boxes.x2.store(x2), boxes.y2.store(y2);
    boxes.area.store(area);
  }

  DETOPS_INLINE Measured<T> box(size_t i) const { return {x1[i], y1[i], x2[i], y2[i], area[i]}; }

  DETOPS_INLINE void set(size_t i, const Measured<T>& box) {
    x1[i] = box.x1, y1[i] = box.y1, x2[i] = box.x2, y2[i] = box.y2, area[i] = box.area;
  }

  T x1[kLanes<T>], y1[kLanes<T>], x2[kLanes<T>], y2[kLanes<T>], area[kLanes<T>];
};

template <typename T>
class Blocks {
 public:
  using V = Vec<T>;
  static constexpr uint32_t kWidth = kLanes<T>;

  explicit Blocks(uint32_t capacity) : blocks_(divide_up(capacity, kWidth)) {}

  uint32_t slots() const { return slots_; }
  uint32_t size() const { return divide_up(slots_, kWidth); }

  DETOPS_INLINE Measured<V> operator[](size_t index) const { return blocks_[index].load(); }

  DETOPS_INLINE Measured<T> box(size_t slot) const {
    return blocks_[slot / kWidth].box(slot % kWidth);
  }

  DETOPS_INLINE void prefetch(size_t first, size_t count) const {
    cpu::prefetch(blocks_ + first, count);
  }

  // Puts row `row_of(i)` in slot i. The last block's spare lanes repeat the last box.
  template <typename Boxes, typename RowOf>
  void load(const Boxes boxes, uint32_t count, const RowOf row_of) {
    slots_ = count;
    Block* block = blocks_;
    size_t slot = 0;
    for (; slot + kWidth <= count; slot += kWidth) {
      if (count > kMostCached && slot + kAhead + kWidth <= count) {
        if (slot % kSlotsPerCheck == 0) check_interrupt();
        for (size_t lane = 0; lane < kWidth; ++lane)
          __builtin_prefetch(boxes.address(row_of(slot + kAhead + lane)));
      }
      fill(*block++, boxes, [&](size_t lane) { return row_of(slot + lane); });
    }
    if (slot == count) return;
    fill(*block, boxes,
         [&](size_t lane) { return row_of(std::min<size_t>(slot + lane, count - 1)); });
  }

 private:
  static constexpr size_t kAhead = 64;  // Boxes to prefetch, enough to cover a trip to memory.

  static constexpr size_t kSlotsPerCheck = 1 << 18;

  using Block = BoxBlock<T>;

  template <typename RowOf>
  static DETOPS_INLINE void fill(Block& block, const UprightBoxes<T>& boxes, const RowOf& row_of) {
    Box<V> box = gather_boxes<T>([&](size_t lane) { return boxes.address(row_of(lane)); },
                                 boxes.field_stride);
    if (boxes.either_diagonal) box = with_ordered_corners(box);
    block.store(measure(box, boxes.offset));
  }

  template <typename RowOf>
  static void fill(Block& block, const RotatedBoxes& boxes, const RowOf& row_of) {
    for (uint32_t lane = 0; lane < kWidth; ++lane) {
      block.set(lane, boxes.test.bounds(*boxes.address(row_of(lane))));
    }
  }

  Buffer<Block> blocks_;
  uint32_t slots_ = 0;
};

}  // namespace CPU_CAPABILITY
}  // namespace detops::cpu
