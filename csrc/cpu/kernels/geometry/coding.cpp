// Codes a chunk at a time, straight into the result or through a buffer that converts it.
#include "cpu/kernels/geometry/coding_chunks.h"

namespace detops::cpu {
namespace {

template <typename T, typename Formula>
DETOPS_INLINE void map_boxes(const CodingChunk<T> chunk, T* result, const Formula& formula) {
  chunk.for_each_step(
      [&](const AxisPair<Vec<T>>& anchors, int64_t i, int64_t length) DETOPS_INLINE_LAMBDA {
        store_axes(formula(anchors, load_axes(chunk.values + i, length)), result + i, length);
      });
}

template <typename T>
void code_chunk(const CodingJob& job, const CodingChunk<T>& chunk, T* result) {
  using V = Vec<T>;
  using Pair = const AxisPair<V>&;
  const auto decode = [&](const Coding coding, bool clip) DETOPS_INLINE_LAMBDA {
    const AxisCoder<V> coder(coding, alternate<T>);
    const V limit = clip_limit(coder, job.image_size, chunk.image);
    map_boxes(chunk, result, [&](Pair anchor, Pair delta) DETOPS_INLINE_LAMBDA {
      auto [low, high] = coder.decode(anchor, delta);
      if (clip) low = coder.fit(low, limit), high = coder.fit(high, limit);
      return AxisPair<V>{low, high};
    });
  };
  const Coding& given = job.coding;
  const auto& [x, y, width, height] = given.weights;
  if (job.encode) {
    const AxisCoder<V> coder(given, alternate<T>);
    map_boxes(chunk, result, [&](Pair anchor, Pair target) DETOPS_INLINE_LAMBDA {
      return coder.encode(anchor, target);
    });
  } else if (given.arm) {
    decode(given, true);
  } else {  // Spelled out, so that the loop is compiled without Arm's steps.
    decode({{x, y, width, height}, given.growth_limit}, bool(job.image_size));
  }
}

template <typename T>
void write_converted(const CodingJob& job, const T* values, int64_t first, int64_t count) {
  if (job.quantized) {
    uint16_t* __restrict out = static_cast<uint16_t*>(job.result) + first;
    const Quantization steps = job.box_steps;
    for (int64_t i = 0; i < count; ++i) out[i] = quantize(float(values[i]), steps);
    return;
  }
  View{job.result, job.result_type}.typed([&]<typename Stored>(const Stored*) {
    if constexpr (!std::is_integral_v<Stored>) {
      convert(values, static_cast<Stored*>(job.result) + first, count);
    }
  });
}

}  // namespace

template <Isa, typename T>
void code_boxes(const CodingJob& job, int64_t first, int64_t end) {
  alignas(64) T coded[4 * kChunk];
  const bool in_place = job.result_type == kScalarType<T>;
  for_each_chunk<T>(job, first, end, [&](const CodingChunk<T>& chunk) {
    code_chunk(job, chunk, in_place ? static_cast<T*>(job.result) + 4 * chunk.first : coded);
    if (!in_place) write_converted(job, coded, 4 * chunk.first, 4 * chunk.count);
  });
}

template void code_boxes<kIsa, float>(const CodingJob&, int64_t, int64_t);
template void code_boxes<kIsa, double>(const CodingJob&, int64_t, int64_t);

}  // namespace detops::cpu
