// Boxes laid out for vector code: slot i is lane i % kLanes of block i / kLanes.
#pragma once

#include "cpu/kernels/boxes.h"
#include "cpu/kernels/buffer.h"
#include "cpu/kernels/simd.h"

namespace detops::cpu {
inline namespace CPU_CAPABILITY {

template <typename T>
DETOPS_INLINE Measured<Vec<T>> broadcast(const Measured<T>& box) {
  return {box.x1, box.y1, box.x2, box.y2, box.area};
}

template <typename T>
class Blocks {
 public:
  using V = Vec<T>;
  static constexpr uint32_t kWidth = kLanes<T>;

  explicit Blocks(uint32_t capacity) : blocks_(divide_up(capacity, kWidth)) {}

  uint32_t slots() const { return slots_; }
  uint32_t size() const { return divide_up(slots_, kWidth); }

  DETOPS_INLINE Measured<V> operator[](size_t index) const {
    const Block& block = blocks_[index];
    return {V::loadu(block.x1), V::loadu(block.y1), V::loadu(block.x2), V::loadu(block.y2),
            V::loadu(block.area)};
  }

  DETOPS_INLINE Measured<T> box(size_t slot) const {
    const Block& block = blocks_[slot / kWidth];
    const size_t i = slot % kWidth;
    return {block.x1[i], block.y1[i], block.x2[i], block.y2[i], block.area[i]};
  }

  DETOPS_INLINE void prefetch(size_t index) const {
    const char* bytes = reinterpret_cast<const char*>(&blocks_[index]);
    for (size_t at = 0; at < sizeof(Block); at += 64) __builtin_prefetch(bytes + at);
  }

  // Puts row `row_of(i)` in slot i. The last block's spare lanes repeat the last box.
  template <typename RowOf>
  void load(const UprightBoxes<T> boxes, uint32_t count, const RowOf row_of) {
    const int64_t step = boxes.field_stride;
    fill(count, [=](Block& block, uint32_t lane, uint32_t slot) {
      const T* box = boxes.data + row_of(slot) * boxes.row_stride;
      block.x1[lane] = box[0], block.y1[lane] = box[step];
      block.x2[lane] = box[2 * step], block.y2[lane] = box[3 * step];
    });
    for (uint32_t index = 0, end = size(); index < end; ++index) {
      Block& block = blocks_[index];
      Box<V> box{V::loadu(block.x1), V::loadu(block.y1), V::loadu(block.x2), V::loadu(block.y2)};
      if (boxes.either_diagonal) box = with_ordered_corners(box);
      const Measured<V> measured = measure(box, boxes.offset);
      measured.x1.store(block.x1), measured.y1.store(block.y1);
      measured.x2.store(block.x2), measured.y2.store(block.y2);
      measured.area.store(block.area);
    }
  }

  template <typename RowOf>
  void load(const RotatedBoxes boxes, uint32_t count, const RowOf row_of) {
    fill(count, [=](Block& block, uint32_t lane, uint32_t slot) {
      const Measured<double> box = upright_bounds(boxes.data[row_of(slot)]);
      block.x1[lane] = box.x1, block.y1[lane] = box.y1;
      block.x2[lane] = box.x2, block.y2[lane] = box.y2;
      block.area[lane] = box.area;
    });
  }

 private:
  struct Block {
    T x1[kWidth], y1[kWidth], x2[kWidth], y2[kWidth], area[kWidth];
  };

  template <typename Put>
  DETOPS_INLINE void fill(uint32_t count, const Put& put) {
    slots_ = count;
    Block* block = blocks_;
    uint32_t slot = 0;
    for (; slot + kWidth <= count; slot += kWidth, ++block) {
      for (uint32_t lane = 0; lane < kWidth; ++lane) put(*block, lane, slot + lane);
    }
    if (slot == count) return;
    for (uint32_t lane = 0; lane < kWidth; ++lane)
      put(*block, lane, std::min(slot + lane, count - 1));
  }

  Buffer<Block> blocks_;
  uint32_t slots_ = 0;
};

}  // namespace CPU_CAPABILITY
}  // namespace detops::cpu
