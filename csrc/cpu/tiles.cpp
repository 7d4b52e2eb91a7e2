// Threads take tiles in turn, and sort, index and suppress each in their own cache.
//
// A tile cannot decide on a box that is in other tiles too, nor on any that such a box may
// suppress, and so on: those are *doubtful*. It decides on all the rest, whose kept boxes may still
// suppress doubtful ones. The few that are then left in all of their tiles go through one more run,
// together.
//
// A *position* is a place in the caller's `rows`.
#include "cpu/tiles.h"

#include <algorithm>
#include <mutex>
#include <numeric>

#include "cpu/kernels/suppression/index/usage.h"
#include "cpu/kernels/suppression/tiling.h"
#include "cpu/sample_sort.h"

namespace detops::cpu {
namespace {

// The most whose working set fits in a core's own cache, and the fewest that are worth a thread.
constexpr uint32_t kMostTileBoxes = 24'000, kFewestTileBoxes = 6'000;

uint32_t wanted_tiles(uint32_t count) {
  const uint32_t threads = available_threads();
  return std::max(divide_up(count, kMostTileBoxes),
                  std::bit_floor(std::min(count / kFewestTileBoxes, 2 * threads - 1)));
}

template <typename Boxes, typename S>
class TiledRun {
  using Key = RankKey<S>;

 public:
  TiledRun(const Boxes& boxes, const GreedyRule& rule, const uint32_t* rows, uint32_t count,
           uint32_t* keeper, const S* scores)
      : boxes_(boxes),
        rule_(rule),
        rows_(rows),
        count_(count),
        keeper_(keeper),
        scores_(scores),
        kept_keys_(count) {}

  uint32_t run(uint32_t* kept) {
    const uint32_t wanted = rule_.is_trivial() ? 1 : wanted_tiles(count_);
    const TileGrid grid = DETOPS_KERNEL(plan_tiles)(boxes_, rule_, rows_, count_, wanted);
    if (grid.tiles() == 1 && !scores_)
      return DETOPS_KERNEL(greedy)(boxes_, rule_, rows_, count_, kept, keeper_);
    if (grid.tiles() == 1) {
      order_on_threads(scores_, count_, kept);
      settle({kept, count_});
    } else {
      std::vector<uint32_t> undecided = suppress_tiles(grid);
      settle(undecided);
    }
    sample_sort(
        kept_count_, [keys = kept_keys_.data()](size_t i) { return keys[i]; },
        [=](size_t place, Key key) { kept[place] = index_of(key); });
    return std::min<size_t>(kept_count_, rule_.cap);
  }

 private:
  Key key_of(uint32_t position) const {
    return scores_ ? rank_key(scores_[position], position) : position;
  }

  // Returns the positions that are left undecided, best first.
  std::vector<uint32_t> suppress_tiles(const TileGrid& grid) {
    boxes_in_tiles += count_;
    const Buffer<TileSpan> spans(count_);
    const Buckets<uint32_t> tiles(
        count_, grid.tiles(),
        [&](size_t first, size_t end) {
          DETOPS_KERNEL(find_tile_spans)(boxes_, rule_, grid, rows_ + first, uint32_t(end - first),
                                         spans + first);
        },
        [spans = spans.data(), columns = grid.columns()](size_t position, const auto& put) {
          const TileSpan span = spans[position];
          if (!span.is_shared()) [[likely]]
            return put(span.top * columns + span.left);
          for (uint32_t y = span.top; y <= span.bottom; ++y) {
            for (uint32_t x = span.left; x <= span.right; ++x) put(y * columns + x);
          }
        },
        [](size_t position) { return position; });
    share_items(grid.tiles(), [&](size_t tile) { suppress_tile(tiles[tile], spans); });

    sort_on_threads(undecided_.data(), undecided_.size());
    std::vector<uint32_t> positions;
    for (size_t first = 0, end = 0; first < undecided_.size(); first = end) {
      while (end < undecided_.size() && undecided_[end] == undecided_[first]) ++end;
      const uint32_t position = index_of(undecided_[first]);
      if (end - first == spans[position].tiles()) positions.push_back(position);
    }
    return positions;
  }

  // `members` are positions, ascending.
  void suppress_tile(std::span<const uint32_t> members, const TileSpan* spans) {
    const uint32_t count = members.size();
    const Buffer<uint32_t> positions(count), rows(count), kept(count), keeper(keeper_ ? count : 0);
    const Buffer<bool> doubtful(count);
    rank(members, spans, positions, rows, doubtful);
    const uint32_t size =
        DETOPS_KERNEL(greedy_in_tile)(boxes_, uncapped(count), rows.data(), count, kept.data(),
                                      keeper_ ? keeper.data() : nullptr, doubtful.data());

    std::vector<Key> undecided;
    if (keeper_) {
      // A doubtful box that went may yet have a better keeper, so it goes on, with this one.
      for (uint32_t i = 0; i < count; ++i) {
        if (!doubtful[i]) keeper_[positions[i]] = positions[keeper[i]];
      }
      for (uint32_t i = 0; i < count; ++i) doubtful[keeper[i]] |= doubtful[i];
      for (uint32_t i = 0; i < count; ++i) {
        if (doubtful[i]) undecided.push_back(key_of(positions[i]));
      }
    }
    uint32_t decided = 0;
    for (uint32_t i = 0; i < size; ++i) {
      if (!doubtful[kept[i]]) {
        kept[decided++] = kept[i];
      } else if (!keeper_) {
        undecided.push_back(key_of(positions[kept[i]]));
      }
    }
    keep({kept.data(), decided}, positions);
    const std::lock_guard lock(undecided_mutex_);
    undecided_.insert(undecided_.end(), undecided.begin(), undecided.end());
  }

  // Lists a tile's members best first. It reads the caller's arrays in their own order.
  void rank(std::span<const uint32_t> members, const TileSpan* spans, uint32_t* positions,
            uint32_t* rows, bool* shared) const {
    const size_t count = members.size();
    const Buffer<uint32_t> order(count), member_rows(count);
    const Buffer<bool> member_shared(count);
    const Buffer<S> scores(count);
    for (size_t i = 0; i < count; ++i) {
      member_rows[i] = rows_[members[i]], member_shared[i] = spans[members[i]].is_shared();
      if (scores_) scores[i] = scores_[members[i]];
    }
    if (scores_) {
      DETOPS_KERNEL(order_scores)(scores.data(), count, order.data());
    } else {
      std::iota(order.data(), order + count, 0);
    }
    for (size_t i = 0; i < count; ++i) {
      const uint32_t member = order[i];
      positions[i] = members[member], rows[i] = member_rows[member];
      shared[i] = member_shared[member];
    }
  }

  // Suppresses among `positions`, which are best first, with nothing left in doubt.
  void settle(std::span<const uint32_t> positions) {
    const uint32_t count = positions.size();
    const Buffer<uint32_t> rows(count), kept(count), keeper(keeper_ ? count : 0);
    for (uint32_t i = 0; i < count; ++i) rows[i] = rows_[positions[i]];
    uint32_t* const keepers = keeper_ ? keeper.data() : nullptr;
    const uint32_t size =
        count <= count_ / 2 && is_worth_tiles(count, rule_.cap)
            ? greedy_in_tiles(boxes_, rule_, rows.data(), count, kept.data(), keepers)
            : DETOPS_KERNEL(greedy)(boxes_, rule_, rows.data(), count, kept.data(), keepers);
    for (uint32_t i = 0; keeper_ && i < count; ++i) keeper_[positions[i]] = positions[keeper[i]];
    keep({kept.data(), size}, positions.data());
  }

  void keep(std::span<const uint32_t> kept, const uint32_t* positions) {
    Key* out = kept_keys_ + kept_count_.fetch_add(kept.size());
    for (const uint32_t i : kept) *out++ = key_of(positions[i]);
  }

  GreedyRule uncapped(uint32_t count) const {
    GreedyRule rule = rule_;
    rule.cap = count;
    return rule;
  }

  const Boxes& boxes_;
  const GreedyRule& rule_;
  const uint32_t* const rows_;
  const uint32_t count_;
  uint32_t* const keeper_;
  const S* const scores_;
  const Buffer<Key> kept_keys_;  // In no order.
  std::atomic<size_t> kept_count_ = 0;
  std::vector<Key> undecided_;  // Once for each tile that leaves the box so.
  std::mutex undecided_mutex_;
};

}  // namespace

bool is_worth_tiles(uint32_t count, uint32_t cap) {
  constexpr uint32_t kMostPerResult = 16;  // Tiles cannot stop at a cap.
  // Cutting pays on one thread only once the whole is well past the cache.
  return count >= 2 * kFewestTileBoxes && cap >= count / kMostPerResult &&
         (count > 4 * kMostTileBoxes || available_threads() > 1);
}

template <typename Boxes, typename S>
uint32_t greedy_in_tiles(const Boxes& boxes, const GreedyRule& rule, const uint32_t* rows,
                         uint32_t count, uint32_t* kept, uint32_t* keeper, const S* scores) {
  return TiledRun<Boxes, S>(boxes, rule, rows, count, keeper, scores).run(kept);
}

#define DETOPS_INSTANTIATE(Boxes, S)                                                            \
  template uint32_t greedy_in_tiles(const Boxes&, const GreedyRule&, const uint32_t*, uint32_t, \
                                    uint32_t*, uint32_t*, const S*);
DETOPS_INSTANTIATE(UprightBoxes<float>, float)
DETOPS_INSTANTIATE(UprightBoxes<float>, double)
DETOPS_INSTANTIATE(UprightBoxes<double>, float)
DETOPS_INSTANTIATE(UprightBoxes<double>, double)
DETOPS_INSTANTIATE(RotatedBoxes, float)
DETOPS_INSTANTIATE(RotatedBoxes, double)

}  // namespace detops::cpu
