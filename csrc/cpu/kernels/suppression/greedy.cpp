// Greedy NMS: the best box that is alive is kept, and suppresses the later ones that it overlaps.
// Three strategies find those, and give the same result. A run starts with the one that needs no
// setting up, and moves on when a running estimate of cost says that the next will pay.
#include "cpu/kernels/suppression/greedy.h"

#include "cpu/kernels/suppression/greedy/exhaustive.h"
#include "cpu/kernels/suppression/greedy/fast.h"
#include "cpu/kernels/suppression/greedy/with_bitmap.h"
#include "cpu/kernels/suppression/greedy/with_index.h"

namespace detops::cpu {
namespace {

template <typename State>
uint32_t run_strategies(State&& state, bool* doubtful) {
  if (state.rule.fast) {
    suppress_outranked(state);
  } else {
    // Only the index deals with doubt.
    std::optional<Filter> next = doubtful ? Filter::index : suppress_exhaustively(state);
    if (next == Filter::bitmap) next = suppress_with_bitmap(state);
    if (next == Filter::index) suppress_with_index(state, doubtful);
  }
  return std::min<size_t>(state.kept_count, state.rule.cap);
}

}  // namespace

template <Isa, typename Boxes>
uint32_t greedy_in_tile(const Boxes& boxes, const GreedyRule& rule, const uint32_t* rows,
                        uint32_t count, uint32_t* kept, uint32_t* keeper, bool* doubtful) {
  const bool all_match = rule.threshold < 0;
  for (uint32_t i = 0; keeper && i < count; ++i) keeper[i] = all_match ? 0 : i;
  if (count <= 1 || rule.cap == 0 || rule.is_trivial()) {
    const uint32_t kept_count = std::min({count, rule.cap, all_match ? 1 : count});
    std::iota(kept, kept + kept_count, 0);
    return kept_count;
  }
  if constexpr (std::is_same_v<Boxes, UprightBoxes<float>>) {
    if (rule.metric == Metric::iou && !boxes.offset && !keeper) {
      return run_strategies(GreedyState<Boxes, true>(boxes, rule, rows, count, kept, keeper),
                            doubtful);
    }
  }
  return run_strategies(GreedyState<Boxes, false>(boxes, rule, rows, count, kept, keeper),
                        doubtful);
}

template <Isa, typename Boxes>
uint32_t greedy(const Boxes& boxes, const GreedyRule& rule, const uint32_t* rows, uint32_t count,
                uint32_t* kept, uint32_t* keeper) {
  return greedy_in_tile<kIsa>(boxes, rule, rows, count, kept, keeper, nullptr);
}

#define DETOPS_INSTANTIATE(Boxes)                                                            \
  template uint32_t greedy<kIsa>(const Boxes&, const GreedyRule&, const uint32_t*, uint32_t, \
                                 uint32_t*, uint32_t*);                                      \
  template uint32_t greedy_in_tile<kIsa>(const Boxes&, const GreedyRule&, const uint32_t*,   \
                                         uint32_t, uint32_t*, uint32_t*, bool*);
DETOPS_INSTANTIATE(UprightBoxes<float>)
DETOPS_INSTANTIATE(UprightBoxes<double>)
DETOPS_INSTANTIATE(RotatedBoxes)

}  // namespace detops::cpu
