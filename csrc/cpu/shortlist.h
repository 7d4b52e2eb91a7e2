// The best few of many candidates, in order, without sorting the rest.
//
// Greedy suppression of the best candidates gives the start of the full result. So a capped op
// tries a shortlist, and a longer one only if that kept too few.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>

#include "cpu/kernels/vector/scan.h"
#include "cpu/merge_sort.h"

namespace detops::cpu {

// A detector gives a few candidates for each object.
inline int64_t first_shortlist_length(int64_t cap) {
  constexpr int64_t kPerKept = 4, kSpare = 32;
  return kPerKept * std::min<int64_t>(cap, INT32_MAX) + kSpare;
}

// After `length` candidates gave only `kept` of `cap`: twice what that rate would need. It grows
// fast enough that the lists before the last add little, and no faster than a guess deserves.
inline int64_t next_shortlist_length(int64_t length, int64_t kept, int64_t cap) {
  constexpr int64_t kLeastGrowth = 3, kMostGrowth = 16;
  return length * std::clamp(2 * cap / (kept + 1), kLeastGrowth, kMostGrowth);
}

template <typename S>
class Shortlist {
 public:
  using Key = RankKey<S>;

  // Holds at least the best `wanted` of up to `total` candidates.
  Shortlist(int64_t wanted, int64_t total)
      : wanted_(std::clamp<int64_t>(total, 1, std::max<int64_t>(wanted, 1))),
        keys_(std::min(total, kSlack * wanted_ + kChunk) + 1),
        values_(kChunk),
        found_(kChunk + kAppendSlack) {}

  // Every candidate that was left out has this key or a greater one. kNoKey if none was.
  Key cutoff() const { return cutoff_; }

  // No lower score can get in, given that none below `threshold` is offered. NaN if any can.
  S lowest_score(S threshold) const {
    const S score = score_of<S>(cutoff_);
    return threshold == threshold ? greater(threshold, score) : score;
  }

  // Calls `consider(position, value)` for each value on the line that is at least `threshold()`, or
  // for every one if that is NaN. `consider` returns the candidate's key, or kNoKey.
  template <typename Threshold, typename Consider>
  void scan(const Line& line, const Threshold& threshold, const Consider& consider) {
    for (int64_t first = 0; first < line.length; first += kChunk) {
      const Line part = line.part(first, kChunk);
      const S* values = DETOPS_KERNEL(read_line)(part, values_.data());
      uint32_t count = part.length;
      if (const S lowest = threshold(); lowest == lowest) {
        count = DETOPS_KERNEL(find_at_least)(values, count, lowest, found_.data());
      } else {
        std::iota(found_.data(), found_ + count, 0);
      }
      const Key cutoff = cutoff_;
      Key* end = keys_ + size_;
      for (uint32_t i = 0; i < count; ++i) {
        *end = consider(first + found_[i], values[found_[i]]);
        end += *end < cutoff;
      }
      size_ = end - keys_;
      while (size_ > kSlack * wanted_) shorten();
      poll_.charge(1 + count);
    }
  }

  std::span<Key> sorted() {
    if (2 * size_ > 3 * wanted_) shorten();  // Under half as many again are quicker to sort.
    sort_on_threads(keys_.data(), size_);
    return {keys_.data(), size_t(size_)};
  }

 private:
  static constexpr int64_t kChunk = 2048;  // Values that are read under one threshold.
  static constexpr int64_t kSlack = 3;     // The list is shortened at this many times `wanted`.

  // Cuts at a key from a sample, which is much quicker than finding the exact one.
  void shorten() {
    // Pivots are tried from a little past the expected one, so that the first mostly keeps enough.
    constexpr int64_t kSamples = 63, kMargin = 3, kStep = 4;
    Key sample[kSamples], *const keys = keys_;
    const int64_t size = size_;
    for (int64_t i = 0; i < kSamples; ++i) sample[i] = keys[i * size / kSamples];
    DETOPS_KERNEL(sort_keys)(sample, size_t(kSamples));
    for (int64_t i = kSamples * wanted_ / size + kMargin; i < kSamples; i += kStep) {
      const Key pivot = sample[i];
      int64_t kept = 0;
      for (int64_t k = 0; k < size; ++k) kept += keys[k] < pivot;
      if (kept < wanted_) continue;
      for (int64_t k = 0, end = 0; k < size; ++k) {
        const Key key = keys[end] = keys[k];
        end += key < pivot;
      }
      size_ = kept, cutoff_ = pivot;
      return;
    }
    std::nth_element(keys, keys + wanted_, keys + size);
    size_ = wanted_, cutoff_ = keys[wanted_];
  }

  const int64_t wanted_;
  const Buffer<Key> keys_;
  const Buffer<S> values_;
  const Buffer<uint32_t> found_;
  int64_t size_ = 0;
  Key cutoff_ = kNoKey<S>;
  InterruptPoll poll_;
};

}  // namespace detops::cpu
