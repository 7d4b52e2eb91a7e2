// With r the factor, a shuffle is a set of interleavings:
//   planar         deep [c, i, j, y, x]  ->  wide [c, y, i, x, j]  interleaves r rows for each i
//   channels last  deep [y, x, c, i, j]  ->  wide [y, i, x, j, c]  takes r * r rows out of each
//   pixel
#include "cpu/kernels/shuffle.h"

#include <numeric>

#include "cpu/kernels/byte_gather.h"
#include "cpu/kernels/interleave.h"

namespace detops::cpu {
namespace {

// kFactor is 0 where it is known only at run time.
template <typename T, int64_t kFactor, size_t kTiles, bool kWiden>
void shuffle_planar(const ShuffleJob& job, int64_t first, int64_t end) {
  const int64_t r = kFactor ? kFactor : job.shape.factor;
  const int64_t height = job.shape.height, width = job.shape.width, plane = height * width;
  // With many planes, going down a band of rows for each i keeps the streams few enough for the
  // prefetcher.
  const int64_t band = r < 4 ? 1 : std::max<int64_t>(1, (1 << 18) / (width * r * r * sizeof(T)));
  for (int64_t channel = first / height, top = first % height; first < end;) {
    const int64_t rows = std::min({band, end - first, height - top});
    for (int64_t i = 0; i < r; ++i) {
      T* deep = static_cast<T*>(job.deep) + (channel * r + i) * r * plane + top * width;
      T* wide = static_cast<T*>(job.wide) + (first * r + i) * r * width;
      for (int64_t y = 0; y < rows; ++y, deep += width, wide += r * r * width) {
        if constexpr (kFactor) {
          interleave<T, kFactor, kWiden, kTiles>(
              wide, [=](size_t j) { return deep + j * plane; }, width);
        } else {
          for (int64_t j = 0; j < r; ++j) {
            for (int64_t x = 0; x < width; ++x) {
              move_bytes<kWiden>(wide + x * r + j, deep + j * plane + x, sizeof(T));
            }
          }
        }
      }
    }
    first += rows, top += rows;
    if (top == height) top = 0, ++channel;
  }
}

// Calls `move(deep, wide)` with the start of each of the deep side's pixels, and of its square.
template <typename T, typename Move>
DETOPS_INLINE void for_each_pixel(const ShuffleJob& job, int64_t first, int64_t end,
                                  const Move& move) {
  const int64_t r = job.shape.factor, across = r * job.shape.channels, width = job.shape.width;
  T* deep = static_cast<T*>(job.deep) + first * width * r * across;
  for (int64_t strip = first; strip < end; ++strip) {
    T* wide = static_cast<T*>(job.wide) + strip * width * r * across;
    for (int64_t x = 0; x < width; ++x, deep += r * across, wide += across) move(deep, wide);
  }
}

template <typename T, int64_t kFactor, size_t kTiles, bool kWiden>
void shuffle_channels_last(const ShuffleJob& job, int64_t first, int64_t end) {
  const int64_t r = kFactor ? kFactor : job.shape.factor;
  const int64_t channels = job.shape.channels, row = job.shape.width * r * channels;
  for_each_pixel<T>(job, first, end, [=](T* deep, T* wide) __attribute__((always_inline)) {
    const auto pixel = [=](size_t k) { return wide + k / r * row + k % r * channels; };
    if constexpr (kFactor) {
      interleave<T, kFactor * kFactor, !kWiden, kTiles>(deep, pixel, channels);
    } else {
      for (int64_t k = 0; k < r * r; ++k) {
        T* values = pixel(k);
        for (int64_t c = 0; c < channels; ++c)
          move_bytes<!kWiden>(deep + c * r * r + k, values + c, sizeof(T));
      }
    }
  });
}

// Three channels last, where r elements fill a tile: each row of a square interleaves the channels.
template <typename T, bool kWiden>
void shuffle_rgb(const ShuffleJob& job, int64_t first, int64_t end) {
  const int64_t r = job.shape.factor, row = job.shape.width * r * 3;
  for_each_pixel<T>(job, first, end, [=](T* deep, T* wide) __attribute__((always_inline)) {
    for (int64_t i = 0; i < r; ++i) {
      interleave<T, 3, kWiden>(wide + i * row, [=](size_t c) { return deep + (c * r + i) * r; }, r);
    }
  });
}

// For channels-last pixels that are too short to interleave, as in RGB. A tile is the fewest pixels
// that fill whole vectors in each row of the wide side.
class ShortPixels {
 public:
  explicit ShortPixels(const ShuffleJob& job)
      : job_(job),
        pixel_(job.shape.factor * job.shape.channels * job.element_size),
        row_(pixel_ * job.shape.width),
        tile_(std::lcm<int64_t>(pixel_, 16)) {}

  // Planning must be small beside the work.
  bool suits(int64_t strips) const {
    return job_.shape.channels * job_.element_size < 16 && tile_ * int64_t(kMostTiles) <= row_ &&
           tile_ * job_.shape.factor <= 8192 && strips * row_ >= 32 * tile_;
  }

  void shuffle(int64_t first, int64_t end) const {
    const int64_t r = job_.shape.factor, tiles = row_ / tile_;
    const int64_t chunk =
        std::max<int64_t>(8, 4096 / (tile_ * r) / 2 * 2);  // Stays in the nearest cache.
    const ByteGather gather = plan();
    for (int64_t strip = first; strip < end; ++strip) {
      const auto apply = [&](int64_t offset, int64_t count) {
        char* deep = static_cast<char*>(job_.deep) + (strip * row_ + offset) * r;
        char* wide = static_cast<char*>(job_.wide) + strip * r * row_ + offset;
        job_.shape.widen ? gather.apply(deep, tile_ * r, wide, tile_, count)
                         : gather.apply(wide, tile_, deep, tile_ * r, count);
      };
      // The last chunk is placed from the row's end, and overlaps the one before.
      int64_t done = 0;
      for (; done + chunk + 1 < tiles; done += chunk) apply(done * tile_, chunk);
      if (done == 0 && row_ % tile_) apply(0, kMostTiles), ++done;
      const int64_t rest = std::max<int64_t>(divide_up(row_, tile_) - done, kMostTiles);
      apply(row_ - rest * tile_, rest);
    }
  }

 private:
  ByteGather plan() const {
    const int64_t r = job_.shape.factor, size = job_.element_size, channels = job_.shape.channels;
    const bool widen = job_.shape.widen;
    // For each byte that is written, in order within the tile, where it is read.
    std::vector<int64_t> sources(tile_ * r);
    int64_t deep = 0;
    for (int64_t x = 0; x < tile_; x += pixel_) {
      for (int64_t c = 0; c < channels; ++c) {
        for (int64_t i = 0; i < r; ++i) {
          for (int64_t j = 0; j < r; ++j) {
            for (int64_t byte = 0; byte < size; ++byte, ++deep) {
              const int64_t across = x + (j * channels + c) * size + byte;
              widen ? sources[i * tile_ + across] = deep : sources[deep] = i * row_ + across;
            }
          }
        }
      }
    }
    ByteGather gather;
    for (int64_t at = 0; at < tile_ * r; at += 16) {
      std::array<int64_t, 16> some;
      std::copy_n(&sources[at], 16, some.begin());
      gather.add(widen ? at / tile_ * row_ + at % tile_ : at, some, [&](int64_t offset) {
        return (widen ? tile_ * r : offset / row_ * row_ + tile_) - 16;
      });
    }
    return gather;
  }

  const ShuffleJob& job_;
  const int64_t pixel_, row_, tile_;  // Bytes along a row of the wide side.
};

template <typename T, int64_t kFactor, size_t kTiles = 1>
void shuffle_by(const ShuffleJob& job, int64_t first, int64_t end) {
  const bool widen = job.shape.widen;
  if (job.channels_last) {
    (widen ? shuffle_channels_last<T, kFactor, kTiles, true>
           : shuffle_channels_last<T, kFactor, kTiles, false>)(job, first, end);
  } else {
    (widen ? shuffle_planar<T, kFactor, kTiles, true>
           : shuffle_planar<T, kFactor, kTiles, false>)(job, first, end);
  }
}

template <typename T, size_t kTiles>
bool shuffle_in_tiles(const ShuffleJob& job, int64_t first, int64_t end) {
  const size_t run = job.channels_last ? job.shape.channels : job.shape.width;
  switch (run >= kTiles * kPerTile<T> ? job.shape.factor : 0) {
    case 2:
      return shuffle_by<T, 2, kTiles>(job, first, end), true;
    case 3:
      return shuffle_by<T, 3, kTiles>(job, first, end), true;
    case 4:
      return shuffle_by<T, 4, kTiles>(job, first, end), true;
    case 8:
      return shuffle_by<T, 8, kTiles>(job, first, end), true;
    default:
      return false;
  }
}

template <typename T>
void shuffle_as(const ShuffleJob& job, int64_t first, int64_t end) {
  if constexpr (sizeof(T) < 16) {
    if (job.channels_last && job.shape.channels == 3 && job.shape.factor * sizeof(T) >= 16) {
      return (job.shape.widen ? shuffle_rgb<T, true> : shuffle_rgb<T, false>)(job, first, end);
    }
    if (shuffle_in_tiles<T, kMostTiles>(job, first, end) || shuffle_in_tiles<T, 1>(job, first, end))
      return;
  }
  if (const ShortPixels pixels(job); job.channels_last && pixels.suits(end - first))
    return pixels.shuffle(first, end);
  shuffle_by<T, 0>(job, first, end);
}

}  // namespace

template <Isa>
void shuffle_strips(const ShuffleJob& job, int64_t first, int64_t end) {
  switch (job.element_size) {
    case 1:
      return shuffle_as<uint8_t>(job, first, end);
    case 2:
      return shuffle_as<uint16_t>(job, first, end);
    case 4:
      return shuffle_as<uint32_t>(job, first, end);
    case 8:
      return shuffle_as<uint64_t>(job, first, end);
    default:
      return shuffle_as<std::array<char, 16>>(job, first, end);
  }
}

template void shuffle_strips<kIsa>(const ShuffleJob&, int64_t, int64_t);

}  // namespace detops::cpu
