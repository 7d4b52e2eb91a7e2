// Orders boxes so that runs of them have tight hulls. It cuts them into equal parts again and
// again, each time by whichever of centre and size, along either axis, differs most for their size.
// Equal parts make it indifferent to where the boxes are, and to outliers.
#pragma once

#include <numeric>

#include "cpu/kernels/buffer.h"
#include "cpu/kernels/interrupt.h"
#include "cpu/kernels/suppression/index/hulls.h"
#include "cpu/kernels/suppression/sort.h"

namespace detops::cpu {
inline namespace CPU_CAPABILITY {

template <template <typename> typename Hull, typename T>
class KdOrder {
 public:
  // `boxes` are the hulls of single boxes. Those that are empty go last.
  KdOrder(const Hull<T>* boxes, uint32_t count)
      : boxes_(boxes), count_(count), order_(count), moved_(count), keys_(kKeys * size_t(count)) {
    std::iota(order_.data(), order_ + count, 0);
    const uint32_t* end = std::partition(order_.data(), order_ + count,
                                         [&](uint32_t i) { return !boxes[i].is_empty(); });
    cut(order_, end - order_);
  }

  uint32_t operator[](size_t slot) const { return order_[slot]; }

 private:
  enum Key { kX, kY, kWidth, kHeight, kKeys };
  static constexpr uint32_t kMostParts = 4;  // It takes half the sorting of two, and fits as well.

  T* keys(int key) const { return keys_ + key * size_t(count_); }

  // Parts are a power of two long, so that they line up with the nodes of a tree.
  void cut(uint32_t* some, uint32_t count) {
    if (count <= kLanes<T>) return;
    const int key = most_varied_key(some, count);
    poll_.charge(count);
    order_scores<kIsa>(keys(key), count, moved_.data());
    for (uint32_t i = 0; i < count; ++i) moved_[i] = some[moved_[i]];
    std::copy_n(moved_.data(), count, some);
    poll_.charge(count);
    const uint32_t part = std::max(std::bit_ceil(count) / kMostParts, kLanes<T>);
    for (uint32_t first = 0; first < count; first += part)
      cut(some + first, std::min(part, count - first));
  }

  // Fills in all the keys.
  int most_varied_key(const uint32_t* some, uint32_t count) const {
    T low[kKeys], high[kKeys];
    std::fill_n(low, kKeys, kLargest<T>), std::fill_n(high, kKeys, -kLargest<T>);
    const Hull<T> frame = boxes_[some[0]];
    for (uint32_t i = 0; i < count; ++i) {
      const auto shape = bits_as<std::array<T, kKeys>>(boxes_[some[i]].seen_from(frame));
      for (int key = 0; key < kKeys; ++key) {
        keys(key)[i] = shape[key];
        low[key] = lesser(low[key], shape[key]), high[key] = greater(high[key], shape[key]);
      }
    }
    // A few long boxes spoil a hull more than their spread suggests, so sizes count double.
    const auto variety = [&](int key) {
      return (high[key] - low[key]) / high[kWidth + key % 2] * (key < kWidth ? 1 : 2);
    };
    return std::ranges::max({kX, kY, kWidth, kHeight}, {}, variety);
  }

  const Hull<T>* const boxes_;
  const uint32_t count_;
  const Buffer<uint32_t> order_, moved_;
  const Buffer<T> keys_;
  InterruptPoll poll_;
};

}  // namespace CPU_CAPABILITY
}  // namespace detops::cpu
