// Sorting on threads: sorted runs are cut at common splitters, and each slice is merged in cache.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "cpu/dispatch.h"
#include "cpu/kernels/buffer.h"
#include "cpu/kernels/suppression/sort.h"
#include "cpu/threads.h"

namespace detops::cpu {

template <typename Key>
using Run = std::span<const Key>;

// This many keys, and what it takes to sort them, fit in a core's own cache.
inline constexpr size_t kCachedKeys = 1 << 14;

// std::merge would mispredict every other key. This does not branch on them, and works from both
// ends so that two comparisons are under way at a time.
template <typename Key>
Run<Key> merge_two(Run<Key> first, Run<Key> second, Key* const out) {
  const Key *a = first.data(), *a_end = a + first.size();
  const Key *b = second.data(), *b_end = b + second.size();
  Key *front = out, *back = out + first.size() + second.size();
  while (size_t steps = std::min(a_end - a, b_end - b)) {
    for (; steps; --steps) {
      const Key a_first = *a, b_first = *b, a_last = a_end[-1], b_last = b_end[-1];
      const bool b_leads = b_first < a_first, a_trails = b_last < a_last;
      *front++ = lesser(a_first, b_first), *--back = greater(a_last, b_last);
      a += !b_leads, b += b_leads, a_end -= a_trails, b_end -= !a_trails;
    }
  }
  std::copy(b, b_end, std::copy(a, a_end, front));
  return {out, first.size() + second.size()};
}

template <typename Key>
size_t total_length(const std::vector<Run<Key>>& runs) {
  size_t total = 0;
  for (const Run<Key>& run : runs) total += run.size();
  return total;
}

// Merges in pairs, to and fro between the halves of `scratch`, which holds twice the keys.
template <typename Key>
Run<Key> merge_all(std::vector<Run<Key>> runs, Key* scratch) {
  for (size_t total = total_length(runs), half = 0; runs.size() > 1; half ^= 1) {
    if (runs.size() % 2) runs.emplace_back();
    Key* out = scratch + half * total;
    for (size_t i = 0; i < runs.size() / 2; out += runs[i++].size())
      runs[i] = merge_two(runs[2 * i], runs[2 * i + 1], out);
    runs.resize(runs.size() / 2);
  }
  return runs[0];
}

// Keys that cut the runs together into `slices` parts of about equal length.
template <typename Key>
std::vector<Key> choose_splitters(const std::vector<Run<Key>>& runs, size_t slices) {
  constexpr size_t kSamplesPerSlice = 16;
  std::vector<Key> sample, splitters;
  if (slices == 1) return splitters;
  // Each run is sampled many times, or the samples of equally long ones might line up.
  const size_t step =
      divide_up(total_length(runs), kSamplesPerSlice * std::max(slices, runs.size()));
  size_t next = 0;
  for (const Run<Key>& run : runs) {
    for (; next < run.size(); next += step) sample.push_back(run[next]);
    next -= run.size();
  }
  DETOPS_KERNEL(sort_keys)(sample.data(), sample.size());
  for (size_t i = 1; i < slices; ++i) splitters.push_back(sample[i * sample.size() / slices]);
  return splitters;
}

// Calls `use(place, key)` with each key of one or more ascending runs, and its place among them
// all.
template <typename Key, typename Use>
void merge_runs(const std::vector<Run<Key>>& runs, const Use& use) {
  constexpr size_t kFewestPerThread = 2048, kMostSlices = 1024;
  const size_t total = total_length(runs), threads = available_threads();
  const size_t wanted = threads * divide_up(total, threads * kCachedKeys);
  const size_t slices =
      std::clamp<size_t>(std::min(wanted, total / kFewestPerThread), 1, kMostSlices);
  const std::vector<Key> splitters = choose_splitters(runs, slices);
  for_each_item(slices, /*is_large=*/true, [&](size_t slice) {
    std::vector<Run<Key>> parts;
    size_t place = 0;
    for (const Run<Key>& run : runs) {
      const auto cut = [&](size_t i) { return std::ranges::lower_bound(run, splitters[i]); };
      const auto first = slice > 0 ? cut(slice - 1) : run.begin();
      parts.emplace_back(first, slice + 1 < slices ? cut(slice) : run.end());
      place += first - run.begin();
    }
    const Buffer<Key> scratch(2 * total_length(parts));
    for (const Key key : merge_all(std::move(parts), scratch.data())) use(place++, key);
  });
}

// On one thread, runs pay only once the whole is well past the cache.
inline bool is_worth_runs(size_t keys) {
  return keys >= 2 * kCachedKeys && (keys > 16 * kCachedKeys || available_threads() > 1);
}

// Calls `use(place, key)` with each of the keys `key_at(i)`, once it has read them all.
template <typename KeyAt, typename Use>
void merge_sort(size_t count, const KeyAt& key_at, const Use& use) {
  using Key = decltype(key_at(0));
  constexpr size_t kMostRuns = 256;
  const size_t threads = available_threads();
  std::vector<Run<Key>> runs(
      std::min(threads * divide_up(count, threads * kCachedKeys), kMostRuns));
  const Buffer<Key> keys(count);
  share_items(runs.size(), [&](size_t run) {
    const size_t first = count * run / runs.size(), end = count * (run + 1) / runs.size();
    for (size_t i = first; i < end; ++i) keys[i] = key_at(i);
    DETOPS_KERNEL(sort_keys)(keys + first, end - first);
    runs[run] = {keys + first, keys + end};
  });
  merge_runs(runs, use);
}

// As the kernel `sort_keys`.
template <typename Key>
void sort_on_threads(Key* keys, size_t count) {
  if (!is_worth_runs(count)) return DETOPS_KERNEL(sort_keys)(keys, count);
  merge_sort(
      count, [=](size_t i) { return keys[i]; }, [=](size_t place, Key key) { keys[place] = key; });
}

// As the kernel `order_scores`.
template <typename S>
void order_on_threads(const S* scores, size_t count, uint32_t* order) {
  if (!is_worth_runs(count)) return DETOPS_KERNEL(order_scores)(scores, count, order);
  merge_sort(
      count, [=](size_t i) { return rank_key(scores[i], i); },
      [=](size_t place, RankKey<S> key) { order[place] = index_of(key); });
}

}  // namespace detops::cpu
