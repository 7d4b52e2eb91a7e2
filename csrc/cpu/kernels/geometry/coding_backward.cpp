#include "core/coding_gradient.h"
#include "cpu/kernels/geometry/coding_chunks.h"

namespace detops::cpu {
namespace {

template <typename T>
void differentiate_chunk(const CodingBackwardJob& job, const CodingChunk<T>& chunk) {
  using V = Vec<T>;
  alignas(64) T converted[4 * kChunk];
  const int64_t start = 4 * chunk.first, length = 4 * chunk.count;
  const T* upstream = read_line<kIsa>({job.upstream, start, 1, length}, converted);
  T* const d_anchors = static_cast<T*>(job.d_anchors);
  T* const d_values = static_cast<T*>(job.result);
  const Coding coding = job.coding;  // A copy, which no store can alias.
  const AxisCoder<V> coder(coding, alternate<T>);
  const bool encodes = job.encode, clips = bool(job.image_size);
  const V limit = clip_limit(coder, job.image_size, chunk.image);
  chunk.for_each_step(
      [&](const AxisPair<V>& anchors, int64_t i, int64_t rest) DETOPS_INLINE_LAMBDA {
        const AxisGradients<V> gradients =
            coding_gradient(coder, encodes, clips, limit, anchors,
                            load_axes(chunk.values + i, rest), load_axes(upstream + i, rest));
        if (d_anchors) store_axes(gradients.d_anchor, d_anchors + start + i, rest);
        if (d_values) store_axes(gradients.d_value, d_values + start + i, rest);
      });
}

}  // namespace

template <Isa, typename T>
void differentiate_coding(const CodingBackwardJob& job, int64_t first, int64_t end) {
  for_each_chunk<T>(job, first, end,
                    [&](const CodingChunk<T>& chunk) { differentiate_chunk(job, chunk); });
}

template void differentiate_coding<kIsa, float>(const CodingBackwardJob&, int64_t, int64_t);
template void differentiate_coding<kIsa, double>(const CodingBackwardJob&, int64_t, int64_t);

}  // namespace detops::cpu
