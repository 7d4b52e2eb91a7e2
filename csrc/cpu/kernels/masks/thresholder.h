// Resampling straight to bits.
//
// A *cell* is the square between four neighbouring source values. Bilinear weights are convex, so
// where all four are on one side of the threshold, so is every pixel in the cell. Only the other
// cells, the *outline*, need arithmetic, and the pixels between two of them are all alike.
#pragma once

#include "cpu/kernels/masks/resampler.h"

namespace detops::cpu {
inline namespace CPU_CAPABILITY {

inline constexpr int32_t kWordBits = 64;

// The words that hold a bit for each of some columns.
DETOPS_INLINE Span words_of(const Span& columns) {
  return {columns.first / kWordBits, divide_up(columns.end, kWordBits)};
}

// A source row, with a bit for each value that is above the threshold.
template <typename T>
class ComparedRow : public SourceRow<T> {
  using V = Vec<T>;

 public:
  explicit ComparedRow(const ResamplingJob& job)
      : SourceRow<T>(job), above(job.source_width / kWordBits + 2), threshold_(T(job.threshold)) {}

  DETOPS_INLINE void load(int64_t mask, int32_t row, const Span& columns, const Axis<T>& x) {
    SourceRow<T>::load(mask, row, columns, x);
    const V threshold(threshold_);
    const Span words = words_of(columns);
    V highest(0);
    uint64_t any = 0;
    for (int32_t word = words.first; word < words.end; ++word) {
      const T* values = this->values() + word * kWordBits;
      uint64_t bits = 0;
      unrolled<kWordBits / kLanes<T>>([&](size_t i) __attribute__((always_inline)) {
        const V some = V::loadu(values + i * kLanes<T>);
        bits |= uint64_t(lanes_above(some, threshold)) << i * kLanes<T>;
        highest = greater(highest, some);
      });
      above[word] = bits, any |= bits;
    }
    above[words.end] = 0;
    any_above = any != 0;
    // Not `> kLargest`: on some machines the maximum is NaN if any value is.
    may_be_infinite = lane_bits(highest <= V(kLargest<T>)) != low_bits(kLanes<T>);
  }

  bool is_above(int32_t column) const {
    return above[column / kWordBits] >> column % kWordBits & 1;
  }

  const Buffer<uint64_t> above;
  bool any_above = false, may_be_infinite = false;

 private:
  const T threshold_;
};

template <typename T>
class Thresholder {
  using V = Vec<T>;
  using Rows = Strip<ComparedRow<T>>;
  static constexpr int32_t kWidth = kLanes<T>, kGroupBytes = kGroupPixels / 8;

 public:
  explicit Thresholder(const ResamplingJob& job)
      : job_(job),
        row_bytes_(packed_bytes(job.width)),
        resampler_(job),
        outline_(job.source_width / kWordBits + 1) {}

  // Draws the rows `band` of a mask over zeros. Its first row is at `bits`.
  void draw(int64_t mask, const Span& band, uint8_t* bits) {
    const Placement<T> place = job_.placement<T>(mask);
    resampler_.for_each_strip(mask, place, band, [&](const Rows& strip) {
      if (strip.top.any_above || strip.bottom.any_above) draw_strip(strip, bits);
    });
    if (job_.sets_background<T>()) set_background(place, band, bits);
  }

 private:
  DETOPS_INLINE void draw_strip(const Rows& strip, uint8_t* bits) {
    find_outline(strip);
    const AxisTable<T>& x = resampler_.x;
    const Span bytes{strip.columns.first / 8, divide_up(strip.columns.end, 8)};
    const int32_t last_cell = x.index(strip.columns.end - 1);
    const int32_t end = divide_up(strip.columns.end, kGroupPixels);
    int32_t cell = strip.sources.first;
    for (int32_t group = strip.columns.first / kGroupPixels; group < end;) {
      const int32_t crossed = next_on_outline(cell, last_cell);
      const int32_t crossed_group =
          crossed > last_cell ? end : std::max(group, x.first_pixel(crossed) / kGroupPixels);
      if (crossed_group > group && strip.top.is_above(cell))
        fill(strip.rows, Span{group * kGroupBytes, crossed_group * kGroupBytes}.within(bytes),
             bits);
      if (crossed_group < end) compute_group(strip, crossed_group, bytes, bits);
      group = crossed_group + 1;
      if (group < end) cell = x.index(group * kGroupPixels);
    }
    trim(strip, bytes, bits);
  }

  DETOPS_INLINE void find_outline(const Rows& strip) {
    const uint64_t *top = strip.top.above, *bottom = strip.bottom.above;
    // Infinity times a weight of 0 is NaN, which is not above the threshold.
    const uint64_t convex =
        all_if<uint64_t>(!strip.top.may_be_infinite && !strip.bottom.may_be_infinite);
    const Span words = words_of(strip.sources);
    for (int32_t word = words.first; word < words.end; ++word) {
      const auto right_corners = [&](const uint64_t* row) {
        return row[word] >> 1 | row[word + 1] << (kWordBits - 1);
      };
      const uint64_t top_right = right_corners(top), bottom_right = right_corners(bottom);
      const uint64_t any = top[word] | bottom[word] | top_right | bottom_right;
      const uint64_t all = top[word] & bottom[word] & top_right & bottom_right;
      outline_[word] = any & ~(all & convex);
    }
  }

  // The first cell on the outline from `cell` on, or some cell past `last`.
  DETOPS_INLINE int32_t next_on_outline(int32_t cell, int32_t last) const {
    int32_t word = cell / kWordBits;
    uint64_t cells = outline_[word] & ~low_bits(cell % kWordBits);
    while (cells == 0 && word < last / kWordBits) cells = outline_[++word];
    return word * kWordBits + std::countr_zero(cells);
  }

  DETOPS_INLINE void fill(const Span& rows, const Span& bytes, uint8_t* bits) const {
    for (int32_t row = rows.first; row < rows.end; ++row)
      std::memset(bits + row * row_bytes_ + bytes.first, 0xFF, bytes.size());
  }

  // Puts each byte's pixels right to left, so that the lanes of a comparison are its bits.
  static DETOPS_INLINE V in_bit_order(const V& pixels) {
    constexpr auto kPick = [](size_t lane) { return int(lane ^ std::min(7, kWidth - 1)); };
    const auto native = bits_as<Lanes<T, kWidth>>(pixels);
    return bits_as<V>(permute<kPick>(native, native));
  }

  DETOPS_INLINE void compute_group(const Rows& strip, int32_t group, const Span& bytes,
                                   uint8_t* bits) const {
    constexpr size_t kVectors = kGroupPixels / kWidth;
    constexpr size_t kSwappedBits = kWidth < 8 ? 8 - kWidth : 0;  // Where vectors share a byte.
    V top[kVectors], bottom[kVectors];
    unrolled<kVectors>([&](size_t i) __attribute__((always_inline)) {
      const int32_t pixel = group * kGroupPixels + i * kWidth;
      top[i] = in_bit_order(resampler_.x.resample(strip.top.values(), pixel));
      bottom[i] = in_bit_order(resampler_.x.resample(strip.bottom.values(), pixel));
    });
    const V threshold(T(job_.threshold));
    const int64_t row_bytes = row_bytes_;
    const int32_t byte = group * kGroupBytes, end = strip.rows.end;
    const bool whole = byte + kGroupBytes <= bytes.end;
    uint8_t* out = bits + strip.rows.first * row_bytes + byte;
    for (int32_t row = strip.rows.first; row < end; ++row, out += row_bytes) {
      const V weight(resampler_.y.weight(row));
      uint16_t above = 0;
      unrolled<kVectors>([&](size_t i) __attribute__((always_inline)) {
        above |= lanes_above(blend(top[i], bottom[i], weight), threshold)
                 << (i * kWidth ^ kSwappedBits);
      });
      whole ? std::memcpy(out, &above, kGroupBytes) : std::memcpy(out, &above, 1);
    }
  }

  // Clears what whole groups and bytes have set beside the strip's columns.
  DETOPS_INLINE void trim(const Rows& strip, const Span& bytes, uint8_t* bits) const {
    const int32_t first = bytes.first / kGroupBytes * kGroupBytes, last = bytes.end - 1;
    const int32_t second = std::min(first + 1, last), end = strip.rows.end;
    const uint8_t in_first = strip.columns.bits_in_byte(first);
    const uint8_t in_second = strip.columns.bits_in_byte(second);
    const uint8_t in_last = strip.columns.bits_in_byte(last);
    if ((in_first & in_second & in_last) == 0xFF) return;
    const int64_t row_bytes = row_bytes_;
    for (int32_t row = strip.rows.first; row < end; ++row) {
      uint8_t* out = bits + row * row_bytes;
      out[first] &= in_first, out[second] &= in_second, out[last] &= in_last;
    }
  }

  void set_background(const Placement<T>& place, const Span& band, uint8_t* bits) const {
    const Span image{0, job_.width};
    for (int32_t row = band.first; row < band.end; ++row) {
      const Span pasted = place.rows.holds(row) ? place.columns : Span{};
      for (int32_t byte = 0; byte < row_bytes_; ++byte)
        bits[row * row_bytes_ + byte] |= image.bits_in_byte(byte) & ~pasted.bits_in_byte(byte);
    }
  }

  const ResamplingJob& job_;
  const int64_t row_bytes_;
  Resampler<T, ComparedRow<T>> resampler_;
  const Buffer<uint64_t> outline_;  // A bit for each cell of a strip.
};

}  // namespace CPU_CAPABILITY
}  // namespace detops::cpu
