// A radix sort on just enough leading bits of the keys' range to tell most of them apart. The few
// runs that share those bits and are out of order are then sorted on their own.
#include "cpu/kernels/sort.h"

#include <algorithm>

#include "cpu/kernels/buffer.h"
#include "cpu/kernels/simd.h"

namespace detops::cpu {
namespace {

constexpr size_t kMostInserted = 20;

template <typename Key>
int bit_width(Key key) {
  if constexpr (sizeof(Key) > 8) {
    if (key >> 64) return 64 + bit_width(uint64_t(key >> 64));
  }
  return std::bit_width(uint64_t(key));
}

// Each key's place is the number of smaller ones, which takes no branches.
template <typename Key>
void sort_by_counting(Key* keys, size_t count) {
  Key copy[kMostInserted];
  std::copy_n(keys, count, copy);
  for (size_t i = 0; i < count; ++i) {
    size_t place = 0;
    for (size_t j = 0; j < count; ++j) place += copy[j] < copy[i];
    keys[place] = copy[i];
  }
}

template <typename Key>
void sort(Key* keys, size_t count);

template <int kPasses, typename Key>
void radix_sort(Key* keys, size_t count, int digit_bits) {
  Key lowest = keys[0], highest = keys[0];
  for (size_t i = 1; i < count; ++i) {
    lowest = std::min(lowest, keys[i]);
    highest = std::max(highest, keys[i]);
  }
  const int shift = std::max(bit_width(Key(highest - lowest)) - kPasses * digit_bits, 0);
  const size_t radix = size_t(1) << digit_bits;
  const auto prefix = [=](Key key) { return uint64_t((key - lowest) >> shift); };
  const auto digit = [=](Key key, int pass) {
    return prefix(key) >> pass * digit_bits & (radix - 1);
  };

  {
    const Buffer<uint32_t> places(kPasses * radix);
    const Buffer<Key> spare(count);
    std::fill_n(places.data(), kPasses * radix, 0);
    for (size_t i = 0; i < count; ++i) {
      const Key key = keys[i];
      for (int pass = 0; pass < kPasses; ++pass) ++places[pass * radix + digit(key, pass)];
    }
    uint32_t totals[kPasses] = {};
    for (size_t value = 0; value < radix; ++value) {
      for (int pass = 0; pass < kPasses; ++pass) {
        totals[pass] += std::exchange(places[pass * radix + value], totals[pass]);
      }
    }
    Key *from = keys, *to = spare;
    for (int pass = 0; pass < kPasses; ++pass) {
      uint32_t* place = places + pass * radix;
      for (size_t i = 0; i < count; ++i) to[place[digit(from[i], pass)]++] = from[i];
      std::swap(from, to);
    }
    if (from != keys) std::copy_n(from, count, keys);
  }

  for (size_t i = 1; i < count; ++i) {
    if (keys[i - 1] < keys[i]) [[likely]]
      continue;
    const uint64_t shared = prefix(keys[i]);
    size_t first = i - 1;
    while (first > 0 && prefix(keys[first - 1]) == shared) --first;
    while (i + 1 < count && prefix(keys[i + 1]) == shared) ++i;
    if (first + 1 == i) {
      std::swap(keys[first], keys[i]);
    } else {
      sort(keys + first, i + 1 - first);
    }
  }
}

template <typename Key>
void sort(Key* keys, size_t count) {
  if (count <= kMostInserted) return sort_by_counting(keys, count);
  if (std::is_sorted(keys, keys + count)) return;
  const int bits = std::bit_width(count) + 6;  // Few keys share a prefix of this length.
  if (bits <= 22) return radix_sort<2>(keys, count, divide_up(bits, 2));
  radix_sort<3>(keys, count, divide_up(bits, 3));
}

}  // namespace

template <Isa, typename Key>
void sort_keys(Key* keys, size_t count) {
  sort(keys, count);
}

template <Isa, typename S>
void order_scores(const S* scores, size_t count, uint32_t* order) {
  const Buffer<RankKey<S>> keys(count);
  for (size_t i = 0; i < count; ++i) keys[i] = rank_key(scores[i], uint32_t(i));
  sort(keys.data(), count);
  for (size_t i = 0; i < count; ++i) order[i] = index_of(keys[i]);
}

template void sort_keys<kIsa>(RankKey<float>*, size_t);
template void sort_keys<kIsa>(RankKey<double>*, size_t);
template void order_scores<kIsa>(const float*, size_t, uint32_t*);
template void order_scores<kIsa>(const double*, size_t, uint32_t*);

}  // namespace detops::cpu
