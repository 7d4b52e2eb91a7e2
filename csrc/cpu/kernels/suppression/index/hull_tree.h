// Finds the blocks that may hold a match for a box, whatever the scene. A node is a vector of
// hulls: of blocks at level 0, and of nodes above that.
#pragma once

#include "cpu/kernels/suppression/index/kd_order.h"

namespace detops::cpu {
inline namespace CPU_CAPABILITY {

template <template <typename> typename Hull, typename T>
class HullTree {
  static constexpr uint32_t kWidth = kLanes<T>;

 public:
  // Every hull starts empty.
  HullTree(uint32_t slots, const MatchRule& rule, bool offset)
      : rule_(rule), offset_(offset), nodes_(2 * divide_up(slots, kWidth * kWidth) + kMostLevels) {
    uint32_t width = divide_up(slots, kWidth);
    do {
      width = divide_up(width, kWidth);
      first_node_[levels_ + 1] = first_node_[levels_] + width;
      ++levels_;
    } while (width > 1);
    for (uint32_t lane = 0; lane < kWidth; ++lane) nodes_[0].set(lane, Hull<T>::empty());
    std::fill_n(nodes_ + 1, first_node_[levels_] - 1, nodes_[0]);
  }

  // Takes in all the boxes, which are given by slot.
  template <typename BoxAt>
  void fill(uint32_t slots, const BoxAt& box_at) {
    uint32_t hulls = fill_level(0, slots, box_at);
    for (uint32_t level = 1; level < levels_; ++level) {
      hulls = fill_level(level, hulls,
                         [&](uint32_t i) { return node(level - 1, i / kWidth).hull(i % kWidth); });
    }
  }

  // Takes in one more box.
  DETOPS_INLINE void widen(uint32_t slot, const Hull<T>& box) {
    for (uint32_t level = 0, i = slot / kWidth; level < levels_; ++level, i /= kWidth) {
      Node& parent = node(level, i / kWidth);
      parent.set(i % kWidth, Hull<T>::around(std::array{parent.hull(i % kWidth), box}));
    }
  }

  // The nodes higher up are few enough to stay in the cache.
  void prefetch(uint32_t slot) const { cpu::prefetch(&node(0, slot / kWidth / kWidth)); }

  // Calls `visit(block)` for each block that may hold a match, until that returns false.
  template <typename Visit>
  DETOPS_INLINE void for_blocks_near(const Hull<T>& box, const Visit& visit) {
    struct Pending {
      uint32_t level, index;
    } pending[kMostLevels * kWidth], *top = pending;
    for (*top++ = {levels_ - 1, 0}; top > pending; poll_.charge(kWidth)) {
      const auto [level, index] = *--top;
      uint32_t lanes = node(level, index).hulls().lanes_matching(box, rule_, offset_);
      for (; lanes; lanes &= lanes - 1) {
        const uint32_t child = index * kWidth + std::countr_zero(lanes);
        if (level > 0) {
          *top++ = {level - 1, child};
        } else if (!visit(child)) {
          return;
        }
      }
    }
  }

 private:
  static constexpr uint32_t kMostLevels = 30;  // For 2^30 boxes and two lanes.
  static constexpr size_t kFields = sizeof(Hull<T>) / sizeof(T);

  struct Node {
    T fields[kFields][kWidth];

    DETOPS_INLINE Hull<Vec<T>> hulls() const {
      return [&]<size_t... kField>(std::index_sequence<kField...>) DETOPS_INLINE_LAMBDA {
        return Hull<Vec<T>>{Vec<T>::loadu(fields[kField])...};
      }(std::make_index_sequence<kFields>());
    }

    DETOPS_INLINE Hull<T> hull(uint32_t lane) const {
      return [&]<size_t... kField>(std::index_sequence<kField...>) DETOPS_INLINE_LAMBDA {
        return Hull<T>{fields[kField][lane]...};
      }(std::make_index_sequence<kFields>());
    }

    DETOPS_INLINE void set(uint32_t lane, const Hull<T>& hull) {
      const auto values = bits_as<std::array<T, kFields>>(hull);
      unrolled<kFields>([&](size_t field) { fields[field][lane] = values[field]; });
    }
  };

  Node& node(uint32_t level, uint32_t index) const { return nodes_[first_node_[level] + index]; }

  // Returns how many hulls it made.
  template <typename PartAt>
  uint32_t fill_level(uint32_t level, uint32_t parts, const PartAt& part_at) {
    const uint32_t hulls = divide_up(parts, kWidth);
    for_each_interruptibly(hulls, [&](size_t i) {
      Hull<T> some[kWidth];
      const uint32_t count = std::min<uint32_t>(kWidth, parts - i * kWidth);
      for (uint32_t k = 0; k < count; ++k) some[k] = part_at(i * kWidth + k);
      node(level, i / kWidth).set(i % kWidth, Hull<T>::around({some, count}));
    });
    return hulls;
  }

  const MatchRule rule_;
  const bool offset_;
  const Buffer<Node> nodes_;
  uint32_t first_node_[kMostLevels + 1] = {}, levels_ = 0;
  InterruptPoll poll_;
};

}  // namespace CPU_CAPABILITY
}  // namespace detops::cpu
