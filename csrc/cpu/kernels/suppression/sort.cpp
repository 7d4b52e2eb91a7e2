// Sorts by just enough leading bits of the keys' range to tell most of them apart. The few runs
// that share those bits and are out of order are then sorted on their own.
#include "cpu/kernels/suppression/sort.h"

#include <algorithm>

#include "cpu/kernels/buffer.h"
#include "cpu/kernels/interrupt.h"
#include "cpu/kernels/suppression/bitonic.h"

namespace detops::cpu {
namespace {

// Up to these many keys, the quickest way is to count the smaller ones for each, then a sorting
// network, and then a radix sort with short digits, whose tables take less time to clear.
constexpr size_t kMostCounted = 12, kMostInNetwork = 2048, kMostWithShortDigits = 4096;
constexpr int kRadixPasses = 3, kShortDigitBits = 8, kLongDigitBits = 10;

// A radix sort's item is a key's prefix above this many bits of position.
constexpr int kRadixPositionBits = 32;

template <typename Key>
int bit_width(Key key) {
  if constexpr (sizeof(Key) > 8) {
    if (key >> 64) return 64 + bit_width(uint64_t(key >> 64));
  }
  return std::bit_width(uint64_t(key));
}

// Maps keys, in order, onto integers of `bits` bits.
template <typename Key>
struct Prefix {
  Prefix(const Key* keys, size_t count, int bits) {
    Key low = keys[0], high = keys[0];
    for (size_t i = 0; i < count; ++i) low = lesser(low, keys[i]), high = greater(high, keys[i]);
    lowest = low;
    shift = std::max(bit_width(Key(high - low)) - bits, 0);
  }

  uint32_t operator()(Key key) const { return uint32_t((key - lowest) >> shift); }

  Key lowest;
  int shift;
};

template <int kPasses, int kDigitBits>
void radix_sort(uint64_t* items, uint64_t* spare, size_t count) {
  constexpr size_t kRadix = size_t(1) << kDigitBits;
  const auto digit = [](uint64_t item, int pass) {
    return item >> (kRadixPositionBits + pass * kDigitBits) & (kRadix - 1);
  };
  uint32_t places[kPasses][kRadix] = {}, totals[kPasses] = {};
#pragma GCC unroll 2
  for (size_t i = 0; i < count; ++i) {
    for (int pass = 0; pass < kPasses; ++pass) ++places[pass][digit(items[i], pass)];
  }
  for (size_t value = 0; value < kRadix; ++value) {
    for (int pass = 0; pass < kPasses; ++pass)
      totals[pass] += std::exchange(places[pass][value], totals[pass]);
  }
  unrolled<kPasses>([&](int pass) __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (size_t i = 0; i < count; ++i) {
      const uint64_t item = items[i];
      spare[places[pass][digit(item, pass)]++] = item;
    }
    std::swap(items, spare);
    InterruptPoll().charge(count);
  });
}

template <typename Key>
void order_keys(const Key* keys, size_t count, uint32_t* order);

// Writes the order of sorted items, and settles it where prefixes tie. An item is a key's prefix
// above its position, which takes the low `position_bits`.
template <typename Item, typename Key>
void resolve_ties(const Item* __restrict items, int position_bits, const Prefix<Key>& prefix,
                  const Key* keys, size_t count, uint32_t* __restrict order) {
  const Item positions = (Item(1) << position_bits) - 1;
  for (size_t i = 0; i < count; ++i) order[i] = uint32_t(items[i] & positions);
  if (prefix.shift == 0) return;  // The prefixes were the whole keys.
  const auto tied = [&](size_t i) { return (items[i] ^ items[i + 1]) <= positions; };
  constexpr size_t kSkip = 16;  // Ties are rare, so this many items are checked at once.
  for (size_t first = 0; first + 1 < count;) {
    if (first + kSkip < count) {
      uint32_t ties = 0;
#pragma omp simd reduction(| : ties)
      for (uint32_t i = 0; i < kSkip; ++i) ties |= all_if<uint32_t>(tied(first + i)) & 1u << i;
      first += std::countr_zero(ties | 1u << kSkip);
      if (!ties) continue;
    }
    size_t last = first;
    bool sorted = true;
    for (; last + 1 < count && tied(last); ++last)
      sorted &= keys[order[last]] <= keys[order[last + 1]];
    if (const size_t length = last + 1 - first; length == 2) {
      const uint32_t a = order[first], b = order[last];
      order[first] = sorted ? a : b, order[last] = sorted ? b : a;
    } else if (!sorted) {
      const Buffer<Key> run(length);
      for (size_t i = 0; i < length; ++i) run[i] = keys[order[first + i]];
      order_keys(run.data(), length, order + first);
      for (size_t i = first; i <= last; ++i)
        order[i] = uint32_t(items[first + order[i]] & positions);
    }
    first = last + 1;
  }
}

template <int kPasses, int kDigitBits, typename Key>
void order_by_radix(const Key* keys, size_t count, uint32_t* order) {
  const Prefix<Key> prefix(keys, count, std::min(kPasses * kDigitBits, 32));
  const Buffer<uint64_t> items(count), spare(count);
  for (size_t i = 0; i < count; ++i) items[i] = uint64_t(prefix(keys[i])) << kRadixPositionBits | i;
  radix_sort<kPasses, kDigitBits>(items, spare, count);
  resolve_ties<uint64_t>(kPasses % 2 ? spare : items, kRadixPositionBits, prefix, keys, count,
                         order);
}

template <typename Key>
void order_by_network(const Key* keys, uint32_t count, uint32_t* order) {
  const int position_bits = std::bit_width(count - 1);
  const Prefix<Key> prefix(keys, count, std::numeric_limits<int32_t>::digits - position_bits);
  const size_t padded = divide_up<size_t>(count, Bitonic::kGranule) * Bitonic::kGranule;
  const Buffer<int32_t> items(padded);
  for (uint32_t i = 0; i < count; ++i) items[i] = int32_t(prefix(keys[i]) << position_bits | i);
  std::fill(items + count, items + padded, INT32_MAX);
  Bitonic::sort(items, padded);
  resolve_ties<int32_t>(items, position_bits, prefix, keys, count, order);
}

// Writes the keys' positions in ascending order of key, and of position where keys are equal.
template <typename Key>
void order_keys(const Key* keys, size_t count, uint32_t* order) {
  if (count <= kMostCounted) {
    for (size_t i = 0; i < count; ++i) {
      size_t place = 0;
      for (size_t j = 0; j < count; ++j)
        place += (keys[j] < keys[i]) | ((keys[j] == keys[i]) & (j < i));
      order[place] = i;
    }
  } else if (count <= kMostInNetwork) {
    order_by_network(keys, count, order);
  } else if (count <= kMostWithShortDigits) {
    order_by_radix<kRadixPasses, kShortDigitBits>(keys, count, order);
  } else {
    order_by_radix<kRadixPasses, kLongDigitBits>(keys, count, order);
  }
}

}  // namespace

template <Isa, typename Key>
void sort_keys(Key* keys, size_t count) {
  const Buffer<Key> given(count);
  const Buffer<uint32_t> order(count);
  std::copy_n(keys, count, given.data());
  order_keys(given.data(), count, order);
  for (size_t i = 0; i < count; ++i) keys[i] = given[order[i]];
}

template <Isa, typename S>
void order_scores(const S* scores, size_t count, uint32_t* order) {
  const Buffer<ScoreBits<S>> keys(count);
  for (size_t i = 0; i < count; ++i) keys[i] = descending_bits(scores[i]);
  order_keys(keys.data(), count, order);
}

template void sort_keys<kIsa>(RankKey<float>*, size_t);
template void sort_keys<kIsa>(RankKey<double>*, size_t);
template void order_scores<kIsa>(const float*, size_t, uint32_t*);
template void order_scores<kIsa>(const double*, size_t, uint32_t*);

}  // namespace detops::cpu
