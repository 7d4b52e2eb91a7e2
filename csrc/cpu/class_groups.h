// Sorting rows into their classes.
#pragma once

#include <algorithm>

#include "cpu/merge_sort.h"
#include "ops/tensors.h"

namespace detops::cpu {

// Gathering fewer values than this takes less time than waking a thread.
inline constexpr int64_t kRowsPerThread = 1 << 15;

// The class_key of each listed row, or null where there are no classes.
class ClassKeys {
 public:
  ClassKeys(const at::Tensor& classes, const uint32_t* rows, uint32_t count)
      : keys_(classes.defined() ? count : 0), present_(classes.defined()) {
    const View view = view_of(classes, 1);
    view.typed([&, stride = view.stride[0]](const auto* ids) {
      for_each_range(count, kRowsPerThread, [&](int64_t first, int64_t end) {
        for (int64_t i = first; i < end; ++i) keys_[i] = class_key(ids[rows[i] * stride]);
      });
    });
  }

  operator const uint64_t*() const { return present_ ? keys_.data() : nullptr; }

 private:
  const Buffer<uint64_t> keys_;
  const bool present_;
};

// Fewer boxes than this take less time than waking a thread.
inline constexpr uint32_t kFewestForThreads = 2048;

// The rows, class after class, each class in the order given.
class Groups {
 public:
  Groups(const uint32_t* rows, const uint64_t* classes, uint32_t count)
      : positions(count), rows(count), starts_(count + 1), total_(count) {
    uint64_t lowest = UINT64_MAX, highest = 0;
    for (uint32_t i = 0; i < count; ++i) {
      lowest = std::min(lowest, classes[i]), highest = std::max(highest, classes[i]);
    }
    // A counting sort pays for each id in the range, used or not.
    constexpr uint64_t kIdsPerBox = 4, kFreeIds = 128;
    if (highest - lowest < kIdsPerBox * count + kFreeIds) {
      group_by_counting(classes, lowest, highest - lowest + 1);
    } else {
      group_by_sorting(classes);
    }
    starts_[size_] = count;
    for (uint32_t i = 0; i < count; ++i) this->rows[i] = rows[positions[i]];
  }

  // Calls `work(first, count)` for each class, on threads. Those that `can_use_threads(count)` go
  // one at a time instead, if they are more than a thread's share.
  template <typename Work, typename CanUseThreads = bool (*)(uint32_t)>
  void for_each(
      const Work& work,
      const CanUseThreads& can_use_threads = [](uint32_t) { return false; }) const {
    const bool is_large = total_ >= kFewestForThreads;
    const size_t share = is_large ? total_ / available_threads() : total_;
    std::vector<size_t> alone;
    for (size_t i = 0; share < total_ && i < size_; ++i) {
      if (length(i) > share && can_use_threads(length(i))) alone.push_back(i);
    }
    for (const size_t i : alone) work(starts_[i], length(i));
    for_each_item(size_, is_large, [&](size_t i) {
      if (!std::ranges::binary_search(alone, i)) work(starts_[i], length(i));
    });
  }

  const Buffer<uint32_t> positions, rows;

 private:
  uint32_t length(size_t group) const { return starts_[group + 1] - starts_[group]; }

  void group_by_counting(const uint64_t* classes, uint64_t lowest, size_t range) {
    const Buffer<uint32_t> next(range);
    std::fill_n(next.data(), range, 0);
    for (uint32_t i = 0; i < total_; ++i) ++next[classes[i] - lowest];
    uint32_t start = 0;
    for (size_t id = 0; id < range; ++id) {
      starts_[size_] = start;
      size_ += next[id] > 0;
      start += std::exchange(next[id], start);
    }
    for (uint32_t i = 0; i < total_; ++i) positions[next[classes[i] - lowest]++] = i;
  }

  void group_by_sorting(const uint64_t* classes) {
    using Key = unsigned __int128;
    const Buffer<Key> keys(total_);
    for (uint32_t i = 0; i < total_; ++i) keys[i] = Key(classes[i]) << 32 | i;
    sort_on_threads(keys.data(), total_);
    for (uint32_t i = 0; i < total_; ++i) {
      positions[i] = index_of(keys[i]);
      if (i == 0 || keys[i] >> 32 != keys[i - 1] >> 32) starts_[size_++] = i;
    }
  }

  const Buffer<uint32_t> starts_;
  const size_t total_;
  size_t size_ = 0;
};

}  // namespace detops::cpu
