// Sorting on threads. Splitters from a sample cut the keys into buckets, which are sorted in cache.
#pragma once

#include <bit>

#include "cpu/buckets.h"
#include "cpu/dispatch.h"
#include "cpu/kernels/suppression/sort.h"

namespace detops::cpu {

// Below the first, threads do not pay. Above the second, buckets pay on one thread too.
inline bool is_worth_buckets(size_t keys) {
  constexpr size_t kFewestForThreads = 1 << 15, kMostCachedKeys = 1 << 18;
  return keys >= kFewestForThreads && (keys > kMostCachedKeys || available_threads() > 1);
}

// Calls `use(place, key)` with each of the keys `key_at(i)`, and its place in order.
template <typename KeyAt, typename Use>
void sample_sort(size_t count, const KeyAt& key_at, const Use& use) {
  using Key = decltype(key_at(0));
  const auto sort_part = [&](std::span<Key> keys, size_t first) {
    DETOPS_KERNEL(sort_keys)(keys.data(), keys.size());
    for (size_t i = 0; i < keys.size(); ++i) use(first + i, keys[i]);
  };
  if (!is_worth_buckets(count)) {
    const Buffer<Key> keys(count);
    for (size_t i = 0; i < count; ++i) keys[i] = key_at(i);
    return sort_part({keys.data(), count}, 0);
  }

  constexpr size_t kKeysPerBucket = 1 << 14, kMostBuckets = 1 << 10, kSamplesPerBucket = 16;
  const size_t wanted = std::max<size_t>(count / kKeysPerBucket, 2 * available_threads());
  const size_t size = std::min(std::bit_ceil(wanted), kMostBuckets);
  const size_t samples = kSamplesPerBucket * size;
  const Buffer<Key> splitters(samples);  // The least key of each bucket but the first.
  for (size_t i = 0; i < samples; ++i) splitters[i] = key_at(i * count / samples);
  DETOPS_KERNEL(sort_keys)(splitters.data(), samples);
  for (size_t i = 0; i < size; ++i) splitters[i] = splitters[i * kSamplesPerBucket];

  const Buffer<uint16_t> bucket_of(count);
  const auto find_buckets = [&](size_t first, size_t end) {
    for (size_t i = first; i < end; ++i) {
      const Key key = key_at(i);
      size_t bucket = 0;
      for (size_t step = size / 2; step; step /= 2)  // std::upper_bound would mostly mispredict.
        bucket += step & -size_t(key >= splitters[bucket + step]);
      bucket_of[i] = bucket;
    }
  };
  const Buckets<Key> buckets(
      count, size, find_buckets, [&](size_t i, const auto& put) { put(bucket_of[i]); }, key_at);
  share_items(size, [&](size_t i) { sort_part(buckets[i], buckets.start(i)); });
}

// As the kernel `sort_keys`.
template <typename Key>
void sort_on_threads(Key* keys, size_t count) {
  if (!is_worth_buckets(count)) return DETOPS_KERNEL(sort_keys)(keys, count);
  sample_sort(
      count, [=](size_t i) { return keys[i]; }, [=](size_t place, Key key) { keys[place] = key; });
}

// As the kernel `order_scores`.
template <typename S>
void order_on_threads(const S* scores, size_t count, uint32_t* order) {
  if (!is_worth_buckets(count)) return DETOPS_KERNEL(order_scores)(scores, count, order);
  sample_sort(
      count, [=](size_t i) { return rank_key(scores[i], i); },
      [=](size_t place, RankKey<S> key) { order[place] = index_of(key); });
}

}  // namespace detops::cpu
