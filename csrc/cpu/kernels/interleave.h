// Interleaving the elements of several rows into one packed run, and back, in 16-byte vectors.
// Wider ones gain nothing at memory speed, and would leave more rows too short for a vector.
#pragma once

#include "cpu/kernels/simd.h"

namespace detops::cpu {
inline namespace CPU_CAPABILITY {

template <typename T>
inline constexpr size_t kPerVector = 16 / sizeof(T);

template <typename T>
using Elements = Lanes<T, kPerVector<T>>;

// Vector kPart of the interleaving of kWays (2 or 3) vectors, or of its inverse.
template <typename T, size_t kWays, size_t kPart, bool kPack>
DETOPS_INLINE Elements<T> woven(const Elements<T>* in, size_t step) {
  constexpr size_t kCount = kPerVector<T>;
  constexpr auto kSource = [](size_t lane) {
    const size_t place = kPart * kCount + lane;
    return int(kPack ? place % kWays * kCount + place / kWays : lane * kWays + kPart);
  };
  if constexpr (kWays == 2) {
    return permute<kSource>(in[0], in[step]);
  } else {
    using Source = decltype(kSource);
    constexpr auto kFromTwo = [](size_t lane) { return Source()(lane) % int(2 * kCount); };
    constexpr auto kWithThird = [](size_t lane) {
      return Source()(lane) < int(2 * kCount) ? int(lane) : Source()(lane) - int(kCount);
    };
    return permute<kWithThird>(permute<kFromTwo>(in[0], in[step]), in[2 * step]);
  }
}

// Cuts kCount vectors into kWays equal streams and interleaves them, or undoes that.
template <typename T, size_t kCount, size_t kWays, bool kPack>
DETOPS_INLINE void weave(Elements<T> (&vectors)[kCount]) {
  constexpr size_t kStream = kCount / kWays;
  Elements<T> result[kCount];
  unrolled<kCount>([&](auto i) __attribute__((always_inline)) {
    if constexpr (kPack) {
      result[i] = woven<T, kWays, i % kWays, true>(vectors + i / kWays, kStream);
    } else {
      result[i] = woven<T, kWays, i / kStream, false>(vectors + i % kStream * kWays, 1);
    }
  });
  unrolled<kCount>([&](auto i) __attribute__((always_inline)) { vectors[i] = result[i]; });
}

// Weaving by a and then by b is weaving by ab. For a power of two rows, weaving by the lane count
// undoes weaving by the row count, and takes only the cheap direction.
template <typename T, size_t kRows, bool kPack,
          size_t kLeft = (kPack || kRows % 3 == 0) ? kRows : kPerVector<T>>
DETOPS_INLINE void transpose(Elements<T> (&vectors)[kRows]) {
  if constexpr (kLeft > 1) {
    constexpr size_t kWays = kRows % 3 == 0 ? 3 : 2;
    weave<T, kRows, kWays, kPack || kWays == 2>(vectors);
    transpose<T, kRows, kPack, kLeft / kWays>(vectors);
  }
}

template <bool kPack, typename A, typename B>
DETOPS_INLINE void move_bytes(A* packed, B* row, size_t bytes) {
  kPack ? std::memcpy(packed, row, bytes) : std::memcpy(row, packed, bytes);
}

// packed[i * kRows + k] is element i of row k, which starts at `row(k)`. kRows is a power of 2 or
// of 3, and `length` is at least one vector.
template <typename T, size_t kRows, bool kPack, typename Row>
DETOPS_INLINE void interleave(T* packed, const Row& row, int64_t length) {
  constexpr int64_t kCount = kPerVector<T>;
  // Many rows are taken a square at a time, which fits in the registers.
  constexpr size_t kGroup = kRows % 3 == 0 ? kRows : std::min<size_t>(kRows, kCount);
  constexpr size_t kStep = kGroup == kRows ? kCount : kRows;
  for (int64_t next = 0; next < length; next += kCount) {
    const int64_t i = std::min(next, length - kCount);  // The last vector overlaps the one before.
#pragma GCC unroll 4
    for (size_t first = 0; first < kRows; first += kGroup) {
      Elements<T> vectors[kGroup];
      const auto in_row = [&](size_t k) { return row(first + k) + i; };
      const auto in_run = [&](size_t k) { return packed + i * kRows + first + k * kStep; };
      unrolled<kGroup>([&](size_t k) __attribute__((always_inline)) {
        std::memcpy(&vectors[k], kPack ? in_row(k) : in_run(k), 16);
      });
      transpose<T, kGroup, kPack>(vectors);
      unrolled<kGroup>([&](size_t k) __attribute__((always_inline)) {
        std::memcpy(kPack ? in_run(k) : in_row(k), &vectors[k], 16);
      });
    }
  }
}

}  // namespace CPU_CAPABILITY
}  // namespace detops::cpu
