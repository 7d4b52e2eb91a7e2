// The coders' vector loops see plain arrays of boxes in T. Inputs that are anything else pass
// through small buffers, a chunk at a time, so memory is still read once.
#pragma once

#include "cpu/kernels/geometry/coding.h"
#include "cpu/kernels/vector/exp_log.h"
#include "cpu/kernels/vector/scan.h"

namespace detops::cpu {
inline namespace CPU_CAPABILITY {

// In boxes. The buffers for this many fit in the nearest cache together.
inline constexpr int64_t kChunk = 256;

template <typename T>
inline constexpr int64_t kValuesPerStep = 2 * kLanes<T>;

// Turns two vectors of boxes into one of their first two fields and one of their last two, and
// back. In both of those, x and y alternate.
template <typename T>
DETOPS_INLINE AxisPair<Vec<T>> swap_halves(const Vec<T>& a, const Vec<T>& b) {
  if constexpr (kLanes<T> == 2) {
    return {a, b};
  } else {
    return {permute_quads<0, 1, 4, 5>(a, b), permute_quads<2, 3, 6, 7>(a, b)};
  }
}

template <typename T>
Vec<T> alternate(double x, double y) {
  T lanes[kLanes<T>];
  for (uint32_t i = 0; i < kLanes<T>; ++i) lanes[i] = T(i % 2 ? y : x);
  return Vec<T>::loadu(lanes);
}

// From a point's x and y.
template <typename T>
DETOPS_INLINE Vec<T> alternate_point(const T* point) {
  const auto lanes = [](T value) { return bits_as<Lanes<T, kLanes<T>>>(Vec<T>(value)); };
  constexpr auto kPick = [](size_t lane) { return int(lane + lane % 2 * kLanes<T>); };
  return bits_as<Vec<T>>(permute<kPick>(lanes(point[0]), lanes(point[1])));
}

// One step's boxes, of which there may be only `count` values.
template <typename T>
DETOPS_INLINE AxisPair<Vec<T>> load_axes(const T* boxes, int64_t count = kValuesPerStep<T>) {
  T padded[kValuesPerStep<T>];
  if (count < kValuesPerStep<T>) [[unlikely]] {
    std::fill(std::copy_n(boxes, count, padded), std::end(padded), T(1));
    boxes = padded;
  }
  return swap_halves(Vec<T>::loadu(boxes), Vec<T>::loadu(boxes + kLanes<T>));
}

template <typename T>
DETOPS_INLINE void store_axes(const AxisPair<Vec<T>>& axes, T* out,
                              int64_t count = kValuesPerStep<T>) {
  const AxisPair<Vec<T>> boxes = swap_halves(axes.first, axes.second);
  T padded[kValuesPerStep<T>];
  T* whole = count < kValuesPerStep<T> ? padded : out;
  boxes.first.store(whole), boxes.second.store(whole + kLanes<T>);
  if (count < kValuesPerStep<T>) [[unlikely]]
    std::copy_n(padded, count, out);
}

// What `coder.fit` takes. Of no meaning if `size` is absent.
template <typename T>
DETOPS_INLINE Vec<T> clip_limit(const AxisCoder<Vec<T>>& coder, const View& size, int64_t image) {
  return coder.limit(size ? alternate<T>(size.at<T>(image, 1), size.at<T>(image, 0)) : Vec<T>(0));
}

// Boxes of one image. Each anchor serves a run of `per_anchor`, of which the first has `skipped`
// some before the chunk.
template <typename T>
struct CodingChunk {
  int64_t first, count, image;
  const T *anchors, *values;
  int64_t per_anchor, skipped;

  // Calls `step(anchors, i, length)` for steps that cover the values, and may overlap. All but a
  // few have the full length.
  template <typename Step>
  DETOPS_INLINE void for_each_step(const Step& step) const {
    constexpr int64_t kStep = kValuesPerStep<T>;
    if (per_anchor == 1) {
      int64_t i = 0;
      for (; i + kStep <= 4 * count; i += kStep) step(load_axes(anchors + i), i, kStep);
      if (i < 4 * count) step(load_axes(anchors + i, 4 * count - i), i, 4 * count - i);
      return;
    }
    const T* anchor = anchors;
    for (int64_t start = -4 * skipped; start < 4 * count; start += 4 * per_anchor, anchor += 4) {
      const AxisPair<Vec<T>> shared{alternate_point(anchor), alternate_point(anchor + 2)};
      const int64_t from = std::max<int64_t>(start, 0),
                    end = std::min(start + 4 * per_anchor, 4 * count);
      if (end - from < kStep) [[unlikely]] {
        step(shared, from, end - from);
        continue;
      }
      for (int64_t i = from; i < end; i += kStep) step(shared, std::min(i, end - kStep), kStep);
    }
  }
};

template <typename T>
class ChunkReader {
 public:
  explicit ChunkReader(const CodingJob& job) : job_(job) {}

  // As many of `most` boxes as one chunk can hold. It is valid until the next call.
  CodingChunk<T> read_chunk(int64_t first, int64_t most) {
    const int64_t per_copy = job_.anchors * job_.classes, within = first % per_copy;
    const int64_t count = std::min({most, kChunk, per_copy - within});
    const bool shared = shares_anchors();
    return {first,
            count,
            first / job_.boxes_per_image,
            read_anchors(within, count),
            read({job_.values, 4 * first, 1, 4 * count}, job_.delta_steps, values_),
            shared ? job_.classes : 1,
            shared ? within % job_.classes : 0};
  }

 private:
  // Shorter runs would lose more in their last step than copying their anchor takes.
  bool shares_anchors() const { return job_.classes >= 2 * kValuesPerStep<T>; }

  const T* read(const Line& line, Quantization steps, T* spare) const {
    if (!job_.quantized) return read_line<kIsa>(line, spare);
    const auto dequantized = [spare, steps, line](const auto* stored) {
      stored += line.start;
      if (line.stride == 1) {
#pragma omp simd
        for (int64_t i = 0; i < line.length; ++i) spare[i] = dequantize(stored[i], steps);
      } else {
        for (int64_t i = 0; i < line.length; ++i)
          spare[i] = dequantize(stored[i * line.stride], steps);
      }
      return spare;
    };
    return line.view.type == c10::kByte ? dequantized(static_cast<const uint8_t*>(line.view.data))
                                        : dequantized(static_cast<const uint16_t*>(line.view.data));
  }

  // The anchors of `count` boxes, repeated for each unless they are shared.
  const T* read_anchors(int64_t first, int64_t count) {
    const View& boxes = job_.boxes;
    const int64_t classes = job_.classes, first_row = first / classes;
    const int64_t rows = (first + count - 1) / classes - first_row + 1;
    const int64_t start = first_row * boxes.stride[0];
    const T* distinct = anchors_;
    if (boxes.stride[0] == 4 && boxes.stride[1] == 1) {
      distinct = read({boxes, start, 1, 4 * rows}, job_.box_steps, anchors_);
    } else {
      for (int field = 0; field < 4; ++field) {
        const T* column = read({boxes, start + field * boxes.stride[1], boxes.stride[0], rows},
                               job_.box_steps, repeated_);
        for (int64_t row = 0; row < rows; ++row) anchors_[4 * row + field] = column[row];
      }
    }
    if (classes == 1 || shares_anchors()) return distinct;
    for (int64_t row = 0, i = 0; row < rows; ++row) {
      Lanes<T, 4> anchor;
      std::memcpy(&anchor, distinct + 4 * row, sizeof(anchor));
      const int64_t end = std::min(count, (first_row + row + 1) * classes - first);

#pragma GCC unroll 4
      for (; i < end; ++i) std::memcpy(repeated_ + 4 * i, &anchor, sizeof(anchor));
    }
    return repeated_;
  }

  const CodingJob& job_;
  alignas(64) T anchors_[4 * kChunk], repeated_[4 * kChunk], values_[4 * kChunk];
};

template <typename T, typename Work>
void for_each_chunk(const CodingJob& job, int64_t first, int64_t end, const Work& work) {
  ChunkReader<T> reader(job);
  while (first < end) {
    const CodingChunk<T> chunk = reader.read_chunk(first, end - first);
    work(chunk);
    first += chunk.count;
  }
}

}  // namespace CPU_CAPABILITY
}  // namespace detops::cpu
