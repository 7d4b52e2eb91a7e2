// Any fixed rearrangement of a tile of bytes, as a few table look-ups for each 16 that it writes.
#pragma once

#include <vector>

#include "cpu/kernels/simd.h"

namespace detops::cpu {
inline namespace CPU_CAPABILITY {

class ByteGather {
  using Bytes = Lanes<uint8_t, 16>;

 public:
  // Adds 16 bytes at `target`, which come from the offsets in `sources`. No read starts after
  // `last_start(offset)` in order to reach `offset`.
  template <typename LastStart>
  void add(int64_t target, std::array<int64_t, 16> sources, const LastStart& last_start) {
    Store store{target, 0, {}, {}};
    for (int64_t lowest; (lowest = *std::ranges::min_element(sources)) != INT64_MAX;
         ++store.loads) {
      const int64_t start = store.starts[store.loads] = std::min(lowest, last_start(lowest));
      for (int i = 0; i < 16; ++i) {
        const bool covered = sources[i] < start + 16;
        store.picks[store.loads][i] = covered ? uint8_t(sources[i] - start) : kNone;
        if (covered) sources[i] = INT64_MAX;
      }
    }
    stores_.push_back(store);
  }

  // Applies the rearrangement to `tiles` tiles, which are the given numbers of bytes apart.
  void apply(const char* from, int64_t from_step, char* to, int64_t to_step, int64_t tiles) const {
    for (const Store& store : stores_) {
      [&]<int... kLoads>(std::integer_sequence<int, kLoads...>) {
        ((store.loads == kLoads + 1 &&
          (run<kLoads + 1>(store, from, from_step, to, to_step, tiles), true)) ||
         ...);
      }(std::make_integer_sequence<int, 16>());
    }
  }

 private:
  static constexpr uint8_t kNone = 0x80;

  struct Store {
    int64_t target;
    int loads;
    int64_t starts[16];
    Bytes picks[16];
  };

  static DETOPS_INLINE Bytes look_up(Bytes table, Bytes picks) {
#if defined(__SSSE3__)
    return Bytes(_mm_shuffle_epi8(__m128i(table), __m128i(picks)));
#elif defined(__aarch64__)
    return Bytes(vqtbl1q_u8(uint8x16_t(table), uint8x16_t(picks)));
#else
    Bytes found;
    for (int i = 0; i < 16; ++i) found[i] = picks[i] == kNone ? 0 : table[picks[i]];
    return found;
#endif
  }

  template <int kLoads>
  static void run(const Store& store, const char* from, int64_t from_step, char* __restrict to,
                  int64_t to_step, int64_t tiles) {
    for (to += store.target; tiles > 0; --tiles, from += from_step, to += to_step) {
      Bytes result = {};
      for (int i = 0; i < kLoads; ++i) {
        Bytes table;
        std::memcpy(&table, from + store.starts[i], 16);
        result |= look_up(table, store.picks[i]);
      }
      std::memcpy(to, &result, 16);
    }
  }

  std::vector<Store> stores_;
};

}  // namespace CPU_CAPABILITY
}  // namespace detops::cpu
