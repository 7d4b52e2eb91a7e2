// A stable counting sort on threads, in which an item may go in several buckets.
#pragma once

#include <span>
#include <utility>

#include "core/math.h"
#include "cpu/kernels/buffer.h"
#include "cpu/threads.h"

namespace detops::cpu {

template <typename Item>
class Buckets {
 public:
  // `prepare(first, end)` comes first for each range of positions. Then `for_buckets(i, put)` calls
  // `put(bucket)` for each bucket that `item_at(i)` goes in.
  template <typename Prepare, typename ForBuckets, typename ItemAt>
  Buckets(size_t count, size_t buckets, const Prepare& prepare, const ForBuckets& for_buckets,
          const ItemAt& item_at)
      : count_(count),
        buckets_(buckets),
        chunks_(std::max<size_t>(kChunksPerThread * available_threads(), count / kLongestChunk)),
        chunk_step_(divide_up(buckets * sizeof(size_t), kCacheLine) * kCacheLine / sizeof(size_t)),
        places_(chunks_ * chunk_step_),
        items_(find_places(prepare, for_buckets)) {
    for_each_chunk([&](size_t first, size_t end, size_t* places) {
      Item* const items = items_;
      for (size_t i = first; i < end; ++i)
        for_buckets(i, [&](size_t bucket) { items[places[bucket]++] = item_at(i); });
    });
  }

  // The buckets follow each other with no gaps.
  size_t start(size_t bucket) const {
    return bucket == 0 ? 0 : places_[(chunks_ - 1) * chunk_step_ + bucket - 1];
  }

  std::span<Item> operator[](size_t bucket) const {
    return {items_ + start(bucket), items_ + start(bucket + 1)};
  }

 private:
  static constexpr size_t kChunksPerThread = 4, kLongestChunk = 1 << 20;

  template <typename Work>
  void for_each_chunk(const Work& work) const {
    share_items(chunks_, [&](size_t chunk) {
      work(count_ * chunk / chunks_, count_ * (chunk + 1) / chunks_, places_ + chunk * chunk_step_);
    });
  }

  // Returns the total.
  template <typename Prepare, typename ForBuckets>
  size_t find_places(const Prepare& prepare, const ForBuckets& for_buckets) const {
    for_each_chunk([&](size_t first, size_t end, size_t* counts) {
      prepare(first, end);
      std::fill_n(counts, buckets_, 0);
      for (size_t i = first; i < end; ++i) for_buckets(i, [&](size_t bucket) { ++counts[bucket]; });
    });
    size_t total = 0;
    for (size_t bucket = 0; bucket < buckets_; ++bucket) {
      for (size_t chunk = 0; chunk < chunks_; ++chunk)
        total += std::exchange(places_[chunk * chunk_step_ + bucket], total);
    }
    return total;
  }

  const size_t count_, buckets_, chunks_, chunk_step_;
  const Buffer<size_t> places_;  // Where each chunk's next item goes, for each bucket.
  const Buffer<Item> items_;
};

}  // namespace detops::cpu
