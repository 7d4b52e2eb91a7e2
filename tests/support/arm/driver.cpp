// Runs one pointer kernel without torch: `driver KERNEL DTYPE NUMBERS...`, with raw arrays on
// standard input and output. Python holds the right answers.
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string_view>
#include <vector>

#include "cpu/kernels/geometry/coding.h"
#include "cpu/kernels/geometry/pairwise.h"
#include "cpu/kernels/interrupt.h"
#include "cpu/kernels/masks/keypoints.h"
#include "cpu/kernels/masks/packing.h"
#include "cpu/kernels/masks/resampling.h"
#include "cpu/kernels/shuffle/shuffle.h"
#include "cpu/kernels/suppression/greedy.h"
#include "cpu/kernels/suppression/soft.h"
#include "cpu/kernels/suppression/sort.h"
#include "cpu/kernels/vector/scan.h"

namespace detops::cpu {

void check_interrupt() {}

namespace {

constexpr Isa kIsa = Isa::DEFAULT;

template <typename T>
std::vector<T> read(size_t count) {
  std::vector<T> values(count);
  if (std::fread(values.data(), sizeof(T), count, stdin) != count) std::abort();
  return values;
}

template <typename T>
void write(const std::vector<T>& values, size_t count) {
  std::fwrite(values.data(), sizeof(T), count, stdout);
}

template <typename T>
View boxes_view(const std::vector<T>& values) {
  return {values.data(), kScalarType<T>, {4, 1}};
}

template <typename T>
void nms(uint32_t count, T threshold, bool offset, Metric metric) {
  const auto boxes = read<T>(4 * count), scores = read<T>(count);
  std::vector<uint32_t> order(count), kept(count);
  order_scores<kIsa>(scores.data(), count, order.data());
  const uint32_t size =
      greedy<kIsa>(UprightBoxes<T>{boxes.data(), 4, 1, offset}, {{threshold, metric}, count},
                   order.data(), count, kept.data(), nullptr);
  for (uint32_t i = 0; i < size; ++i) kept[i] = order[kept[i]];
  write(kept, size);
}

template <typename T>
void soft_nms(uint32_t count, SoftMethod method) {
  const auto boxes = read<T>(4 * count), scores = read<T>(count);
  const SoftRule rule{{method, 0.3, 0.5}, 0.05, count};
  std::vector<uint32_t> rows(count + kAppendSlack);
  const uint32_t passed = find_at_least<kIsa>(scores.data(), count, T(rule.min_score), rows.data());
  std::vector<RankKey<T>> picks(count);
  const uint32_t size = soft_suppress<kIsa>(UprightBoxes<T>{boxes.data()}, scores.data(), rule,
                                            rows.data(), passed, picks.data());
  for (uint32_t i = 0; i < size; ++i) rows[i] = index_of(picks[i]);
  write(rows, size);
}

template <typename T>
void decode(int64_t count, int64_t classes) {
  const auto boxes = read<T>(4 * count), deltas = read<T>(4 * count * classes), size = read<T>(2);
  std::vector<T> result(deltas.size());
  CodingJob job{};
  job.boxes = boxes_view(boxes), job.values = boxes_view(deltas);
  job.image_size = {size.data(), kScalarType<T>, {0, 1}};
  job.result = result.data(), job.result_type = kScalarType<T>;
  job.anchors = count, job.classes = classes, job.boxes_per_image = count * classes;
  job.coding = {{10, 8, 5, 4}, 0.4};
  code_boxes<kIsa, T>(job, 0, count * classes);
  write(result, result.size());
}

template <typename T>
void iou(int64_t count) {
  const auto boxes = read<T>(4 * count);
  std::vector<T> result(count * count);
  const View view{boxes.data(), kScalarType<T>, {0, 4, 1}};
  compare_tile<kIsa, T>({{IouKind::iou}, view, view, 1, count, count}, {0, 0, count, 0, count},
                        result.data(), std::is_same_v<T, float>);
  write(result, result.size());
}

void shuffle(const ShuffleShape& shape, bool channels_last, int64_t element_size) {
  auto input = read<char>(shape.channels * shape.height * shape.width * shape.factor *
                          shape.factor * element_size);
  std::vector<char> result(input.size());
  ShuffleJob job{shape, channels_last, element_size, input.data(), result.data()};
  if (!shape.upscale) std::swap(job.low_res, job.high_res);
  shuffle_strips<kIsa>(job, 0, job.strips());
  write(result, result.size());
}

template <typename T>
void resize_mask(int32_t source_height, int32_t source_width, int32_t height, int32_t width) {
  const auto logits = read<T>(source_height * source_width);
  std::vector<uint8_t> bits(height * packed_bytes(width));
  ResamplingJob job{};
  job.values = {logits.data(), kScalarType<T>, {0, source_width, 1}};
  job.region = {0, 0, double(source_width), double(source_height)};
  job.source_height = source_height, job.source_width = source_width;
  job.height = height, job.width = width;
  resample_to_bits<kIsa, T>(job, {0, 1, {0, height}}, bits.data());
  write(bits, bits.size());
}

template <typename T>
void pack_mask(int32_t height, int32_t width) {
  const auto dense = read<T>(height * width);
  std::vector<uint8_t> bits(height * packed_bytes(width));
  pack_rows<kIsa>({dense.data(), kScalarType<T>, {0, width, 1}}, height, width, 0, height,
                  bits.data());
  write(bits, bits.size());
}

// Writes x, y, 1 and the score.
template <typename T>
void keypoint(int32_t height, int32_t width) {
  const auto map = read<T>(height * width), roi = read<T>(4);
  std::vector<float> result(4);
  const View maps{map.data(), kScalarType<T>, {0, 0, width, 1}};
  find_keypoint<kIsa, T>(
      {maps, boxes_view(roi), sizeof(T) == 8, 1, height, width, &result[0], &result[3]}, 0);
  write(result, result.size());
}

template <typename T>
void run(std::string_view kernel, char** numbers) {
  const auto n = [&](int i) { return std::atol(numbers[i]); };
  if (kernel == "nms") return nms<T>(n(0), T(std::atof(numbers[1])), n(2), Metric(n(3)));
  if (kernel == "soft_nms") return soft_nms<T>(n(0), SoftMethod(n(1)));
  if (kernel == "decode") return decode<T>(n(0), n(1));
  if (kernel == "iou") return iou<T>(n(0));
  if (kernel == "resize_mask") return resize_mask<T>(n(0), n(1), n(2), n(3));
  if (kernel == "pack_mask") return pack_mask<T>(n(0), n(1));
  if (kernel == "keypoint") return keypoint<T>(n(0), n(1));
  shuffle({1, n(0), n(1), n(2), n(3), bool(n(4))}, n(5), n(6));
}

}  // namespace
}  // namespace detops::cpu

int main(int, char** words) {
  const bool wide = std::string_view(words[2]) == "torch.float64";
  (wide ? detops::cpu::run<double> : detops::cpu::run<float>)(words[1], words + 3);
}
