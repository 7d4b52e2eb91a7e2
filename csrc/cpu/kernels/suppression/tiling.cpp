// Each box stands for the rectangle that the centre bound gives it, and is in every tile that this
// reaches. The rectangles of two boxes that match have a point in common, and so a tile.
#include "cpu/kernels/suppression/tiling.h"

#include <numbers>

#include "cpu/kernels/suppression/blocks.h"
#include "cpu/kernels/suppression/sort.h"

namespace detops::cpu {
namespace {

// The rectangles of a few boxes: small enough to stay in the nearest cache.
template <typename T>
struct Rectangles {
  static constexpr uint32_t kMost = 1024;

  template <typename Boxes, typename RowOf>
  Rectangles(const Boxes& boxes, const MatchRule& rule, uint32_t count, const RowOf& row_of)
      : count(count) {
    const CentreBound<T> bound = centre_bound(boxes, rule);
    Blocks<T> blocks(count);
    blocks.load(boxes, count, row_of);
    for (uint32_t block = 0, i = 0; i < count; ++block, i += kLanes<T>) {
      const auto shape = centre_and_size(blocks[block], bound.offset);
      const auto dx = bound.radius(shape.cx, shape.width),
                 dy = bound.radius(shape.cy, shape.height);
      (shape.cx - dx).store(low[0] + i), (shape.cx + dx).store(high[0] + i);
      (shape.cy - dy).store(low[1] + i), (shape.cy + dy).store(high[1] + i);
    }
  }

  const uint32_t count;
  T low[2][kMost], high[2][kMost];  // By axis. A void box's are NaN, which is past no cut.
};

// The ways to cut one axis of a sample into equal parts.
template <typename T>
class AxisCutter {
 public:
  static constexpr uint32_t kMostParts = 256;  // A part's number is a byte.

  AxisCutter(const Rectangles<T>& sample, int axis)
      : low_(sample.low[axis]), high_(sample.high[axis]), count_(sample.count) {
    T negated[Rectangles<T>::kMost];
    uint32_t order[Rectangles<T>::kMost];
    for (uint32_t i = 0; i < count_; ++i) negated[i] = -(half_of(low_[i]) + half_of(high_[i]));
    order_scores<kIsa>(negated, count_, order);
    for (uint32_t i = 0; i < count_ && !std::isnan(negated[order[i]]); ++i)
      centres_.push_back(-negated[order[i]]);
  }

  uint32_t parts = 1;

  std::vector<double> cuts() const {
    std::vector<double> found;
    for (uint32_t i = 1; i < parts; ++i) found.push_back(cut(i, parts));
    return found;
  }

  // How many more of the sample's rectangles would be cut if there were twice the parts.
  uint32_t cost_of_doubling() const {
    if (2 * parts > std::min<size_t>(kMostParts, centres_.size())) return count_;
    uint32_t crossings = 0;
    for (uint32_t i = 1; i < 2 * parts; i += 2) {
      const T line = cut(i, 2 * parts);
      for (uint32_t k = 0; k < count_; ++k) crossings += (low_[k] < line) & (high_[k] >= line);
    }
    return crossings;
  }

 private:
  // Between two centres, since a line through one would be sure to cut that box.
  T cut(uint32_t i, uint32_t of) const {
    const size_t next = centres_.size() * i / of;
    return half_of(centres_[next - 1]) + half_of(centres_[next]);
  }

  const T *const low_, *const high_;
  const uint32_t count_;
  std::vector<T> centres_;
};

}  // namespace

template <Isa, typename Boxes>
TileGrid plan_tiles(const Boxes& boxes, const MatchRule& rule, const uint32_t* rows, uint32_t count,
                    uint32_t wanted) {
  using T = typename Boxes::Number;
  constexpr uint32_t kBoxesPerCrossing = 10;  // With more, too much is left to do after the tiles.
  // Steps of the golden ratio fall in with no pattern in the order of the rows.
  const uint64_t step = count * (std::numbers::phi - 1);
  const uint32_t sampled = std::min(count, Rectangles<T>::kMost);
  const Rectangles<T> sample(boxes, rule, sampled,
                             [&](size_t i) { return rows[(i * step + i) % count]; });
  AxisCutter<T> x(sample, 0), y(sample, 1);
  for (uint32_t crossings = 0; x.parts * y.parts < wanted;) {
    const uint32_t across = x.cost_of_doubling(), down = y.cost_of_doubling();
    crossings += std::min(across, down);
    if (crossings * kBoxesPerCrossing > sampled) break;
    (std::pair(across, x.parts) <= std::pair(down, y.parts) ? x : y).parts *= 2;
  }
  return {x.cuts(), y.cuts()};
}

template <Isa, typename Boxes>
void find_tile_spans(const Boxes& boxes, const MatchRule& rule, const TileGrid& grid,
                     const uint32_t* rows, uint32_t count, TileSpan* spans) {
  using T = typename Boxes::Number;
  constexpr uint32_t kMost = Rectangles<T>::kMost;
  for (uint32_t first = 0; first < count; first += kMost) {
    const uint32_t size = std::min(kMost, count - first);
    const Rectangles<T> some(boxes, rule, size, [&](size_t i) { return rows[first + i]; });
    // A span's four bytes each count the cuts that one edge is past.
    uint32_t packed[kMost] = {};
    for (const int axis : {0, 1}) {
      const uint32_t low_unit = 1u << 16 * axis, high_unit = low_unit << 8;
      for (const T cut : axis == 0 ? grid.x_cuts : grid.y_cuts) {
        for (uint32_t i = 0; i < size; ++i) {
          packed[i] += (low_unit & all_if<uint32_t>(some.low[axis][i] >= cut)) +
                       (high_unit & all_if<uint32_t>(some.high[axis][i] >= cut));
        }
      }
    }
    static_assert(std::endian::native == std::endian::little);
    std::memcpy(spans + first, packed, size * sizeof(TileSpan));
  }
}

#define DETOPS_INSTANTIATE(Boxes)                                                               \
  template TileGrid plan_tiles<kIsa>(const Boxes&, const MatchRule&, const uint32_t*, uint32_t, \
                                     uint32_t);                                                 \
  template void find_tile_spans<kIsa>(const Boxes&, const MatchRule&, const TileGrid&,          \
                                      const uint32_t*, uint32_t, TileSpan*);
DETOPS_INSTANTIATE(UprightBoxes<float>)
DETOPS_INSTANTIATE(UprightBoxes<double>)
DETOPS_INSTANTIATE(RotatedBoxes)

}  // namespace detops::cpu
