// COCO's runs go down the columns, zeros first. A run starts wherever a row differs from the one
// above it, so neither direction transposes a mask.
#include "core/run_lengths.h"

#include "cpu/dispatch.h"
#include "cpu/kernels/masks/mask_words.h"
#include "cpu/output.h"
#include "cpu/threads.h"
#include "ops/masks.h"

namespace detops::cpu {
namespace {

// Fewer take less time than waking a thread.
constexpr int64_t kFewestBytesForThreads = 1 << 17;

struct Pixel {
  int32_t x, y;
};

// The pixels that differ from the one before them in COCO's order, in reading order.
std::vector<Pixel> find_run_starts(const MaskWords& words, int32_t width) {
  std::vector<Pixel> starts;
  const auto add = [&](int32_t y, int32_t word, uint64_t changes) {
    for (; changes; changes &= changes - 1) {
      const int32_t x = (word + 1) * MaskWords::kPixels - 1 - std::countr_zero(changes);
      if (x < width) starts.push_back({x, y});
    }
  };
  if (words.height == 0) return starts;
  // Before the top of a column comes the bottom of the one to its left.
  uint64_t carried = 0;
  words.for_each_in_row(0, [&](int32_t word, uint64_t top) {
    const uint64_t bottom = MaskWords::left_to_right(words(words.height - 1, word));
    add(0, word, MaskWords::left_to_right(top) ^ (carried | bottom >> 1));
    carried = bottom << (MaskWords::kPixels - 1);
  });
  for (int32_t y = 1; y < words.height; ++y) {
    words.for_each_in_row(y, [&](int32_t word, uint64_t bits) {
      if (const uint64_t changes = bits ^ words(y - 1, word))
        add(y, word, MaskWords::left_to_right(changes));
    });
  }
  return starts;
}

std::string encode(const PackedMasks& masks, int64_t mask) {
  const std::vector<Pixel> starts = find_run_starts(MaskWords(masks, mask), masks.width);
  // A counting sort by column.
  std::vector<int64_t> next(masks.width + 1), positions(starts.size());
  for (const Pixel& start : starts) ++next[start.x + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  for (const auto& [x, y] : starts) positions[next[x]++] = int64_t(x) * masks.height + y;

  RunWriter writer;
  int64_t done = 0;
  for (const int64_t position : positions) writer.write(position - std::exchange(done, position));
  writer.write(int64_t(masks.width) * masks.height - done);
  return std::move(writer.text);
}

std::vector<std::string> masks_to_rle(const at::Tensor& bits, int64_t width) {
  const MaskBatch batch(Checker("masks_to_rle", "masks", bits), "masks", bits, width);
  const PackedMasks masks = batch.packed();
  std::vector<std::string> texts(masks.count);
  for_each_item(masks.count, bits.numel() >= kFewestBytesForThreads,
                [&](int64_t mask) { texts[mask] = encode(masks, mask); });
  return texts;
}

// Calls `use(first, end)` with the positions of each run of ones. `counts` holds text as uint8, or
// runs as int64. Throws unless they are well formed and cover `pixels` exactly.
template <typename Use>
void for_each_run_of_ones(const at::Tensor& counts, int64_t mask, int64_t pixels, const Use& use) {
  const auto require = [&](bool holds, const auto&... complaint) {
    TORCH_CHECK_VALUE(holds, "rle_to_masks: the counts of rles[", mask, "] must ", complaint...);
  };
  int64_t done = 0;
  bool ones = false;
  const auto take = [&](int64_t run) {
    require(run >= 0, "not be negative, got a run of ", run);
    require(run <= pixels - done, "add up to the size, ", pixels, ", got a run of ", run, " after ",
            done);
    if (ones && run > 0) use(done, done + run);
    done += run, ones = !ones;
  };
  if (counts.scalar_type() == at::kLong) {
    std::for_each_n(counts.const_data_ptr<int64_t>(), counts.numel(), take);
  } else {
    RunReader reader({static_cast<const char*>(counts.const_data_ptr()), size_t(counts.numel())});
    while (!reader.done()) {
      const auto [run, fault] = reader.read();
      require(!fault, "be COCO's run-length text, got ", fault, " at position ", reader.position());
      take(run);
    }
  }
  require(done == pixels, "add up to the size, ", pixels, ", got ", done);
}

// Marks where each column changes, and then carries the marks down the rows.
void decode(const at::Tensor& counts, int64_t mask, int64_t height, int64_t width, uint8_t* bits) {
  const int64_t row_bytes = packed_bytes(width);
  std::fill_n(bits, height * row_bytes, 0);
  const auto mark = [&](int64_t x, int64_t y) { bits[y * row_bytes + x / 8] ^= column_bit(x); };
  for_each_run_of_ones(counts, mask, height * width, [&](int64_t first, int64_t end) {
    mark(first / height, first % height);
    for (int64_t x = first / height + 1; x * height < end; ++x) mark(x, 0);
    if (end % height != 0) mark(end / height, end % height);
  });
  for (int64_t y = 1; y < height; ++y) {
    const uint8_t* __restrict above = bits + (y - 1) * row_bytes;
    uint8_t* __restrict row = bits + y * row_bytes;
    for (int64_t byte = 0; byte < row_bytes; ++byte) row[byte] ^= above[byte];
  }
}

at::Tensor rle_to_masks(at::TensorList all_counts, int64_t height, int64_t width) {
  const Checker check("rle_to_masks");
  const int64_t count = all_counts.size();
  try {
    check_mask_size(check, "size", count, height, width);
  } catch (const c10::Error& error) {  // Whatever is wrong with a file is a ValueError.
    TORCH_CHECK_VALUE(false, error.msg());
  }
  // Nothing is allocated for a file that will be refused.
  for (int64_t mask = 0; mask < count; ++mask) {
    const at::Tensor& counts = all_counts[mask];
    check.require(counts.defined() && counts.is_cpu() && counts.is_contiguous() &&
                      (counts.scalar_type() == at::kByte || counts.scalar_type() == at::kLong),
                  "counts", counts.toString(), "be contiguous uint8 or int64 on the CPU");
    for_each_run_of_ones(counts, mask, height * width, [](int64_t, int64_t) {});
  }
  at::Tensor result = new_large_tensor({count, height, packed_bytes(width)}, at::kByte);
  uint8_t* bits = result.mutable_data_ptr<uint8_t>();
  for_each_item(count, result.numel() >= kFewestBytesForThreads, [&](int64_t mask) {
    decode(all_counts[mask], mask, height, width, bits + mask * height * packed_bytes(width));
  });
  return result;
}

}  // namespace

// These serve Python only, so they have no fake kernels.
TORCH_LIBRARY_FRAGMENT(detops, library) {
  library.def("_masks_to_rle(Tensor bits, int width) -> str[]",
              torch::dispatch(c10::DispatchKey::CPU, TORCH_FN(masks_to_rle)));
  library.def("_rle_to_masks(Tensor[] counts, int height, int width) -> Tensor",
              torch::dispatch(c10::DispatchKey::CPU, TORCH_FN(rle_to_masks)));
}

}  // namespace detops::cpu
