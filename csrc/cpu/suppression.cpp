#include "ops/suppression.h"

#include "cpu/class_groups.h"
#include "cpu/classes.h"
#include "cpu/kernels/suppression/index/usage.h"
#include "cpu/output.h"
#include "cpu/shortlist.h"
#include "cpu/tiles.h"

namespace detops::cpu {
namespace {

constexpr int64_t kRotatedBoxesPerThread = 2048;

// Holds on to the boxes as T.
template <typename T>
struct BoxesAs {
  BoxesAs(const at::Tensor& given, bool offset, bool either_diagonal = false)
      : tensor(as_type(given, kScalarType<T>)),
        boxes{tensor.const_data_ptr<T>(), tensor.stride(0), tensor.stride(-1), offset,
              either_diagonal} {}

  const at::Tensor tensor;
  const UprightBoxes<T> boxes;
};

// Lists the rows whose score is over the threshold, ascending, and returns how many. `spare` has
// room for the line, and `scores` is set to those rows' own.
template <typename S>
uint32_t list_passing(const Line& line, std::optional<double> threshold, uint32_t* rows, S* spare,
                      const S*& scores) {
  const uint32_t count = line.length;
  const S* all = scores = DETOPS_KERNEL(read_line)(line, spare);
  if (!threshold) {
    std::iota(rows, rows + count, 0);
    return count;
  }
  const S lowest = S(*threshold);
  uint32_t passed = 0;
  for (uint32_t i = 0, size = DETOPS_KERNEL(find_at_least)(all, count, lowest, rows); i < size;
       ++i) {
    const uint32_t row = rows[passed] = rows[i];
    const S score = spare[passed] = all[row];
    passed += score > lowest;
  }
  scores = spare;
  return passed;
}

// The outcome of greedy suppression, until it is written to tensors.
class Selection {
 public:
  explicit Selection(const Suppression& task, bool either_diagonal = false)
      : task_(task),
        either_diagonal_(either_diagonal),
        cap_(std::min(task.max_output, task.count())),
        rows_(task.count() + kAppendSlack),
        kept_(task.count()),
        keeper_(task.match ? task.count() : 0) {
    const View view = view_of(task.scores, 1);
    const Line scores{view, 0, view.stride[0], task.count()};
    with_precision(compute_type(task.scores), [&]<typename S>(S) {
      // A shortlist must leave out half to pay.
      for (int64_t wanted = first_shortlist_length(cap_); 2 * wanted < task.count();
           wanted = next_shortlist_length(wanted, size_, cap_)) {
        if (select_from_best<S>(scores, wanted)) return;
      }
      select_from_all<S>(scores);
    });
  }

  int64_t size() const { return size_; }

  // The kept rows, then zeros.
  template <typename Index>
  at::Tensor keep(int64_t length) const {
    at::Tensor result = new_tensor({length}, kScalarType<Index>);
    Index* out = static_cast<Index*>(result.mutable_data_ptr());
    for_each_range(size_, kRowsPerThread, [&](int64_t first, int64_t end) {
      for (int64_t i = first; i < end; ++i) out[i] = rows_[kept_[i]];
    });
    std::fill(out + size_, out + length, 0);
    return result;
  }

  at::Tensor group(int64_t count) const {
    at::Tensor result = new_tensor({count}, at::kLong);
    int64_t* out = result.mutable_data_ptr<int64_t>();
    const Buffer<uint32_t> place(count);
    for (int64_t i = 0; i < size_; ++i) place[kept_[i]] = i;
    for_each_interruptibly(count, [&](size_t i) { out[rows_[i]] = place[keeper_[i]]; });
    return result;
  }

 private:
  // Tries the best `wanted` or more. Returns whether those were enough.
  template <typename S>
  bool select_from_best(const Line& scores, int64_t wanted) {
    const bool filters = task_.score_threshold.has_value();
    const S lowest = task_.score_threshold.value_or(NAN);
    Shortlist<S> shortlist(wanted, scores.length);
    shortlist.scan(
        scores, [&] { return shortlist.lowest_score(lowest); },
        [&](int64_t row, S score) {
          return !filters || score > lowest ? rank_key(score, row) : kNoKey<S>;
        });
    const auto keys = shortlist.sorted();
    std::ranges::transform(keys, rows_.data(), index_of<RankKey<S>>);
    suppress<S>(keys.size(), nullptr);
    return size_ == cap_ || shortlist.cutoff() == kNoKey<S>;
  }

  template <typename S>
  void select_from_all(const Line& line) {
    const Buffer<S> spare(line.length);
    const S* scores;
    const uint32_t count = list_passing(line, task_.score_threshold, rows_, spare.data(), scores);
    // Tiles sort their own boxes.
    if (!task_.classes.defined() && is_worth_tiles(count, cap_)) return suppress(count, scores);
    if (count == line.length) {
      order_on_threads(scores, count, rows_);
    } else {
      uint32_t* const order = kept_;
      order_on_threads(scores, count, order);
      for (uint32_t i = 0; i < count; ++i) order[i] = rows_[order[i]];
      std::copy_n(order, count, rows_.data());
    }
    suppress<S>(count, nullptr);
  }

  template <typename T>
  GreedyRule rule() const {
    const T threshold = T(task_.iou_threshold);
    return {
        {task_.match ? strict_threshold(threshold) : threshold, task_.metric}, cap_, task_.fast};
  }

  // Among the first `count` of rows_, which are best first unless their `scores` are given.
  template <typename S>
  void suppress(uint32_t count, const S* scores) {
    const ClassKeys classes(task_.classes, rows_, count);
    uint32_t* keeper = task_.match ? keeper_.data() : nullptr;
    with_precision(compute_type(task_.boxes), [&]<typename T>(T) {
      const auto run = [&](const auto& boxes, const uint32_t* rows) {
        size_ = std::min(
            cap_, scores ? greedy_in_tiles(boxes, rule<T>(), rows, count, kept_, keeper, scores)
                         : greedy_by_class(boxes, rule<T>(), rows, classes, count, kept_, keeper));
      };
      if (!task_.rotated)
        return run(BoxesAs<T>(task_.boxes, task_.offset, either_diagonal_).boxes, rows_);
      const View view = view_of(task_.boxes, 2);
      const Buffer<RotatedBox> boxes(count);
      const Buffer<uint32_t> positions(count);
      for_each_range(count, kRotatedBoxesPerThread, [&](int64_t first, int64_t end) {
        for (int64_t i = first; i < end; ++i) {
          const auto field = [&](int k) { return double(view.at<T>(rows_[i], k)); };
          boxes[i] = rotated_box<T>(field, BoxFormat::cxcywhr);
          positions[i] = i;
        }
      });
      run(RotatedBoxes{boxes, {task_.metric, rule<T>().threshold, sizeof(T) == 4}}, positions);
    });
  }

  const Suppression& task_;
  const bool either_diagonal_;
  const uint32_t cap_;
  const Buffer<uint32_t> rows_;           // Those that take part.
  const Buffer<uint32_t> kept_, keeper_;  // Positions in rows_.
  int64_t size_ = 0;
};

template <typename T, typename S>
TensorPair soft_suppress_as(const SoftSuppression& task) {
  const int64_t count = task.count();
  const View view = view_of(task.scores, 1);
  const Buffer<S> spare(count);
  const S* scores = DETOPS_KERNEL(read_line)(Line{view, 0, view.stride[0], count}, spare.data());
  const Buffer<uint32_t> rows(count + kAppendSlack);
  const uint32_t passed =
      DETOPS_KERNEL(find_at_least)(scores, uint32_t(count), S(task.min_score), rows.data());

  const BoxesAs<T> upright(task.boxes, task.offset);
  const SoftRule rule{task.decay, task.min_score, uint32_t(std::min(task.max_output, count))};
  const Buffer<RankKey<S>> picks(passed);
  const ClassKeys classes(task.classes, rows, passed);
  const int64_t picked = std::min(
      rule.cap, soft_by_class(upright.boxes, scores, rule, rows, classes, passed, picks.data()));

  at::Tensor keep = new_tensor({picked}, at::kLong), lowered = new_tensor({picked}, kScalarType<S>);
  std::transform(picks.data(), picks + picked, keep.mutable_data_ptr<int64_t>(),
                 index_of<RankKey<S>>);
  std::transform(picks.data(), picks + picked, lowered.mutable_data_ptr<S>(), score_of<S>);
  return {keep, lowered};
}

template <typename T>
at::Tensor merge_as(const Suppression& task, const Kept& kept, MergeMode mode) {
  const View boxes = view_of(task.boxes, 2), scores = view_of(task.scores, 1);
  const int64_t *keep = kept.keep.const_data_ptr<int64_t>(),
                *group = kept.group.const_data_ptr<int64_t>();
  const int64_t groups = kept.keep.size(0), count = task.count();
  const auto box = [&](int64_t row) { return box_as<double>(boxes.box<T>(row)); };
  const Buffer<double> spare(count);
  const double* weights =
      DETOPS_KERNEL(read_line)(Line{scores, 0, scores.stride[0], count}, spare.data());
  const Buffer<Merger> mergers(groups);
  for_each_interruptibly(groups, [&](size_t i) { mergers[i] = Merger(box(keep[i]), mode); });
  for_each_interruptibly(
      count, [&](size_t row) { mergers[group[row]].add(box(row), weights[row], mode); });

  at::Tensor result = new_tensor({groups, 4}, kScalarType<T>);
  T* out = result.mutable_data_ptr<T>();
  for (int64_t i = 0; i < groups; ++i, out += 4) {
    const Box<double> merged = mergers[i].result(mode);
    out[0] = T(merged.x1), out[1] = T(merged.y1), out[2] = T(merged.x2), out[3] = T(merged.y2);
  }
  return result;
}

struct SuppressionEngine {
  static Kept suppress(const Suppression& task) {
    const Selection selection(task);
    return {selection.keep<int64_t>(selection.size()),
            task.match ? selection.group(task.count()) : at::Tensor()};
  }

  static TensorPair suppress_v4(const V4Suppression& task) {
    const Suppression plain(task, host_value(task.iou_threshold), host_value(task.score_threshold),
                            task.max_output, 0, "iou");
    const Selection selection(plain, /*either_diagonal=*/true);
    at::Tensor valid = new_tensor({}, at::kInt);
    *valid.mutable_data_ptr<int32_t>() = selection.size();
    return {selection.keep<int32_t>(task.pad ? task.max_output : selection.size()), valid};
  }

  static TensorPair soft_suppress(const SoftSuppression& task) {
    return with_precision(compute_type(task.boxes), [&](auto number) {
      return with_precision(compute_type(task.scores), [&](auto score) {
        return soft_suppress_as<decltype(number), decltype(score)>(task);
      });
    });
  }

  static at::Tensor merge(const Suppression& task, const Kept& kept, MergeMode mode) {
    const auto type = task.boxes.is_floating_point() ? compute_type(task.boxes) : at::kDouble;
    return with_precision(
        type, [&](auto number) { return merge_as<decltype(number)>(task, kept, mode); });
  }
};

}  // namespace

TORCH_LIBRARY_FRAGMENT(detops, library) {
  library.def("_index_usage() -> (int grids, int trees, int tiles)", [] {
    return std::tuple(boxes_in_grids.load(), boxes_in_trees.load(), boxes_in_tiles.load());
  });
}

TORCH_LIBRARY_IMPL(detops, CPU, library) {
  SuppressionOps<SuppressionEngine>::implement(library);
}

}  // namespace detops::cpu
