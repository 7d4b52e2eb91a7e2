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

#include "cpu/buckets.h"
#include "cpu/kernels/suppression/index/usage.h"
#include "cpu/kernels/suppression/tiling.h"
#include "cpu/merge_sort.h"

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
      : boxes_(boxes), rule_(rule), rows_(rows), count_(count), keeper_(keeper), scores_(scores) {}

  uint32_t run(uint32_t* kept) {
    const uint32_t wanted = rule_.is_trivial() ? 1 : wanted_tiles(count_);
    const TileGrid grid = DETOPS_KERNEL(plan_tiles)(boxes_, rule_, rows_, count_, wanted);
    return grid.tiles() == 1 ? suppress_whole(kept) : suppress_tiles(grid, kept);
  }

 private:
  // A key ranks a box. Below its position, one bit says whether it is in several tiles.
  Key key_of(uint32_t position, bool is_shared) const {
    const uint32_t index = 2 * position + is_shared;
    return scores_ ? rank_key(scores_[position], index) : index;
  }

  static uint32_t position_of(Key key) { return index_of(key) / 2; }

  uint32_t suppress_whole(uint32_t* kept) const {
    if (!scores_) return DETOPS_KERNEL(greedy)(boxes_, rule_, rows_, count_, kept, keeper_);
    const Buffer<uint32_t> positions(count_);
    order_on_threads(scores_, count_, positions);
    const uint32_t size = suppress_listed(count_, [&](uint32_t i) { return positions[i]; }, kept);
    for (uint32_t i = 0; i < size; ++i) kept[i] = positions[kept[i]];
    return size;
  }

  uint32_t suppress_tiles(const TileGrid& grid, uint32_t* kept) {
    boxes_in_tiles += count_;
    const Buffer<TileSpan> spans(count_);
    const Buckets<Key> tiles(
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
        [&](size_t position) { return key_of(position, spans[position].is_shared()); });
    std::vector<Run<Key>> runs(grid.tiles());
    share_items(grid.tiles(), [&](size_t tile) { runs[tile] = suppress_tile(tiles[tile]); });
    std::vector<Key> undecided = undecided_in_every_tile(spans);
    runs.push_back(settle(undecided));
    merge_runs(runs, [=](size_t place, Key key) { kept[place] = position_of(key); });
    return std::min<size_t>(total_length(runs), rule_.cap);
  }

  // Best first.
  std::vector<Key> undecided_in_every_tile(const TileSpan* spans) {
    sort_on_threads(undecided_.data(), undecided_.size());
    std::vector<Key> in_every_tile;
    for (size_t first = 0, end = 0; first < undecided_.size(); first = end) {
      const Key key = undecided_[first];
      while (end < undecided_.size() && undecided_[end] == key) ++end;
      if (end - first == spans[position_of(key)].tiles()) in_every_tile.push_back(key);
    }
    return in_every_tile;
  }

  // `keys` come in order of position. Returns those that are surely kept.
  Run<Key> suppress_tile(std::span<Key> keys) {
    const uint32_t count = keys.size();
    for (const Key key : keys) __builtin_prefetch(boxes_.address(rows_[position_of(key)]), 0, 2);
    if (scores_) DETOPS_KERNEL(sort_keys)(keys.data(), keys.size());
    const Buffer<uint32_t> rows(count), kept(count), keeper(keeper_ ? count : 0);
    const Buffer<bool> doubtful(count);
    for (uint32_t i = 0; i < count; ++i)
      rows[i] = rows_[position_of(keys[i])], doubtful[i] = keys[i] & 1;
    const uint32_t size =
        DETOPS_KERNEL(greedy_in_tile)(boxes_, uncapped(count), rows.data(), count, kept.data(),
                                      keeper_ ? keeper.data() : nullptr, doubtful.data());

    std::vector<Key> undecided;
    if (keeper_) {
      // A doubtful box that went may yet have a better keeper, so it goes on, with this one.
      for (uint32_t i = 0; i < count; ++i) {
        if (!doubtful[i]) keeper_[position_of(keys[i])] = position_of(keys[keeper[i]]);
        doubtful[keeper[i]] |= doubtful[i];
      }
      for (uint32_t i = 0; i < count; ++i) {
        if (doubtful[i]) undecided.push_back(keys[i]);
      }
    }
    uint32_t decided = 0;
    for (uint32_t i = 0; i < size; ++i) {
      if (!doubtful[kept[i]]) {
        kept[decided++] = kept[i];
      } else if (!keeper_) {
        undecided.push_back(keys[kept[i]]);
      }
    }
    const std::lock_guard lock(undecided_mutex_);
    undecided_.insert(undecided_.end(), undecided.begin(), undecided.end());
    return keep_only(keys, {kept.data(), decided});
  }

  Run<Key> settle(std::span<Key> undecided) const {
    const Buffer<uint32_t> kept(undecided.size());
    const uint32_t size = suppress_listed(
        undecided.size(), [&](uint32_t i) { return position_of(undecided[i]); }, kept);
    return keep_only(undecided, {kept.data(), size});
  }

  // Suppresses among some positions, best first, with no doubt. `kept` gets their numbers.
  template <typename PositionAt>
  uint32_t suppress_listed(uint32_t count, const PositionAt& position_at, uint32_t* kept) const {
    const Buffer<uint32_t> rows(count), keeper(keeper_ ? count : 0);
    for (uint32_t i = 0; i < count; ++i) rows[i] = rows_[position_at(i)];
    uint32_t* const keepers = keeper_ ? keeper.data() : nullptr;
    const uint32_t size =
        count <= count_ / 2 && is_worth_tiles(count, rule_.cap)
            ? greedy_in_tiles(boxes_, rule_, rows.data(), count, kept, keepers)
            : DETOPS_KERNEL(greedy)(boxes_, rule_, rows.data(), count, kept, keepers);
    for (uint32_t i = 0; keeper_ && i < count; ++i)
      keeper_[position_at(i)] = position_at(keeper[i]);
    return size;
  }

  // In place. `kept` ascends.
  static Run<Key> keep_only(std::span<Key> keys, std::span<const uint32_t> kept) {
    for (size_t i = 0; i < kept.size(); ++i) keys[i] = keys[kept[i]];
    return keys.first(kept.size());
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
