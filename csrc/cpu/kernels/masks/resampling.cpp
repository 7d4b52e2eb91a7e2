#include "cpu/kernels/masks/resampling.h"

#include "cpu/kernels/masks/thresholder.h"

namespace detops::cpu {
namespace {

// The start of a mask, with zeros in the tile's rows.
template <typename Stored>
Stored* cleared(const ResamplingJob& job, const MaskTile& tile, int64_t mask, Stored* result,
                int64_t per_row) {
  Stored* const image = result + mask * job.height * per_row;
  if (!tile.is_zeroed) {
    std::memset(static_cast<void*>(image + tile.rows.first * per_row), 0,
                tile.rows.size() * per_row * sizeof(Stored));
  }
  return image;
}

}  // namespace

template <Isa, typename T>
void resample_to_bits(const ResamplingJob& job, const MaskTile& tile, uint8_t* result) {
  Thresholder<T> thresholder(job);
  for (int64_t mask = tile.first_mask; mask < tile.end_mask; ++mask)
    thresholder.draw(mask, tile.rows, cleared(job, tile, mask, result, packed_bytes(job.width)));
}

template <Isa, typename T, typename Stored>
void resample_to_values(const ResamplingJob& job, const MaskTile& tile, Stored* result) {
  using V = Vec<T>;
  const int64_t width = job.width, padded = width + kGroupPixels;
  Resampler<T, SourceRow<T>> resampler(job);
  const Buffer<T> top(padded), bottom(padded), line(padded);
  for (int64_t mask = tile.first_mask; mask < tile.end_mask; ++mask) {
    Stored* const image = cleared(job, tile, mask, result, width);
    resampler.for_each_strip(mask, job.placement<T>(mask), tile.rows, [&](const auto& strip) {
      const auto [first, end] = aligned(strip.columns, kLanes<T>);
      for (int32_t pixel = first; pixel < end; pixel += kLanes<T>) {
        resampler.x.resample(strip.top.values(), pixel).store(top + pixel);
        resampler.x.resample(strip.bottom.values(), pixel).store(bottom + pixel);
      }
      for (int32_t row = strip.rows.first; row < strip.rows.end; ++row) {
        const V weight(resampler.y.weight(row));
        for (int32_t pixel = first; pixel < end; pixel += kLanes<T>)
          blend(V::loadu(top + pixel), V::loadu(bottom + pixel), weight).store(line + pixel);
        convert(line + strip.columns.first, image + row * width + strip.columns.first,
                strip.columns.size());
      }
    });
  }
}

template void resample_to_bits<kIsa, float>(const ResamplingJob&, const MaskTile&, uint8_t*);
template void resample_to_bits<kIsa, double>(const ResamplingJob&, const MaskTile&, uint8_t*);

#define DETOPS_INSTANTIATE(T, Stored) \
  template void resample_to_values<kIsa, T>(const ResamplingJob&, const MaskTile&, Stored*);
DETOPS_INSTANTIATE(float, float)
DETOPS_INSTANTIATE(float, c10::Half)
DETOPS_INSTANTIATE(float, c10::BFloat16)
DETOPS_INSTANTIATE(double, double)

}  // namespace detops::cpu
