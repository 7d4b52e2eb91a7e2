// The overlap measures that suppression takes as a parameter.
#pragma once

#include "core/rotated.h"
#include "cuda/kernels/block.cuh"

namespace detops::cuda {

template <typename T>
struct Upright {
  using Number = T;
  // A block of 1,024 leaves a thread 64 registers, which are too few for float64.
  static constexpr uint32_t kMostThreads = sizeof(T) == 4 ? 1024 : 512;

  struct alignas(16) Entry {
    Measured<T> bounds;
    uint64_t group;  // Only boxes of one group suppress each other.
  };

  DETOPS_DEVICE T ratio(const Entry& kept, const Entry& other) const {
    return overlap(kept.bounds, other.bounds, metric, offset);
  }

  DETOPS_DEVICE bool exceeds(const Entry& kept, const Entry& other, T bar) const {
    return ratio(kept, other) > bar;
  }

  Metric metric;
  bool offset;
};

struct Rotated {
  using Number = double;
  static constexpr uint32_t kMostThreads = 256;
  static constexpr bool offset = false;

  struct alignas(16) Entry {
    Measured<double> bounds;
    uint64_t group;
    RotatedBox box;
  };

  DETOPS_DEVICE bool exceeds(const Entry& kept, const Entry& other, double bar) const {
    if (!may_exceed(kept.bounds, other.bounds, metric, bar)) return false;
    const double ratio = rotated_overlap<double>(kept.box, other.box, metric, bar);
    return (round_to_float ? float(ratio) : ratio) > bar;
  }

  Metric metric;
  bool round_to_float;
};

// Rules out, in four comparisons, most boxes whose overlap with a given one is 0.
template <typename T>
class Reach {
 public:
  // Rules out none if `everywhere`.
  DETOPS_DEVICE Reach(const Measured<T>& box, bool offset, bool everywhere) {
    const T margin = offset, far = kInfinity<T>;
    box_ = everywhere ? Box<T>{-far, -far, far, far}
                      : Box<T>{box.x1 - margin, box.y1 - margin, box.x2 + margin, box.y2 + margin};
  }

  DETOPS_DEVICE bool touches(const Measured<T>& other) const {
    return (other.x1 <= box_.x2) & (other.y1 <= box_.y2) & (other.x2 >= box_.x1) &
           (other.y2 >= box_.y1);
  }

 private:
  Box<T> box_;
};

}  // namespace detops::cuda
