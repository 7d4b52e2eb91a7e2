#include "ops/suppression.h"

#include "cpu/class_groups.h"
#include "cpu/classes.h"
#include "cpu/kernels/suppression/index_usage.h"
#include "cpu/output.h"
#include "cpu/shortlist.h"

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

struct Ranked {
  uint32_t count;
  bool complete;  // No candidate was left out.
};

// Lists at least the best `wanted` rows whose score is over the threshold, best first.
template <typename S>
Ranked rank_rows(const at::Tensor& scores, std::optional<double> threshold, int64_t wanted,
                 uint32_t* rows) {
  const View view = view_of(scores, 1);
  const int64_t count = scores.size(0);
  const Line line{view, 0, view.stride[0], count};
  const S lowest = threshold ? S(*threshold) : NAN;
  if (2 * wanted >= count) {  // A shortlist would leave out too few to pay.
    const Buffer<S> spare(count);
    const S* values = DETOPS_KERNEL(read_line)(line, spare.data());
    if (!threshold) {
      DETOPS_KERNEL(order_scores)(values, size_t(count), rows);
      return {uint32_t(count), true};
    }
    const Buffer<uint32_t> found(count + kAppendSlack);
    uint32_t passed = 0;
    for (uint32_t i = 0, size = DETOPS_KERNEL(find_at_least)(values, uint32_t(count), lowest,
                                                             found.data());
         i < size; ++i) {
      const uint32_t row = found[passed] = found[i];
      const S score = spare[passed] = values[row];
      passed += score > lowest;
    }
    DETOPS_KERNEL(order_scores)(spare.data(), size_t(passed), rows);
    for (uint32_t i = 0; i < passed; ++i) rows[i] = found[rows[i]];
    return {passed, true};
  }
  Shortlist<S> shortlist(wanted, count);
  shortlist.scan(
      line, [&] { return shortlist.lowest_score(lowest); },
      [&](int64_t row, S score) {
        return !threshold || score > lowest ? rank_key(score, row) : kNoKey<S>;
      });
  const auto keys = shortlist.sorted();
  for (size_t i = 0; i < keys.size(); ++i) rows[i] = index_of(keys[i]);
  return {uint32_t(keys.size()), shortlist.cutoff() == kNoKey<S>};
}

// The outcome of greedy suppression, until it is written to tensors.
class Selection {
 public:
  explicit Selection(const Suppression& task, bool either_diagonal = false)
      : rows_(task.count()), kept_(task.count()), keeper_(task.match ? task.count() : 0) {
    const int64_t cap = std::min(task.max_output, task.count());
    for (int64_t wanted = first_shortlist_length(cap);;
         wanted = next_shortlist_length(wanted, size_, cap)) {
      const Ranked ranked = with_precision(compute_type(task.scores), [&](auto score) {
        return rank_rows<decltype(score)>(task.scores, task.score_threshold, wanted, rows_);
      });
      size_ = with_precision(compute_type(task.boxes), [&](auto number) {
        return suppress<decltype(number)>(task, ranked.count, cap, either_diagonal);
      });
      if (ranked.complete || size_ == cap) return;
    }
  }

  int64_t size() const { return size_; }

  // The kept rows, then zeros.
  template <typename Index>
  at::Tensor keep(int64_t length) const {
    at::Tensor result = new_tensor({length}, kScalarType<Index>);
    Index* out = static_cast<Index*>(result.mutable_data_ptr());
    for (int64_t i = 0; i < size_; ++i) out[i] = rows_[kept_[i]];
    std::fill(out + size_, out + length, 0);
    return result;
  }

  at::Tensor group(int64_t count) const {
    at::Tensor result = new_tensor({count}, at::kLong);
    int64_t* out = result.mutable_data_ptr<int64_t>();
    const Buffer<uint32_t> place(count);
    for (int64_t i = 0; i < size_; ++i) place[kept_[i]] = i;
    for (int64_t i = 0; i < count; ++i) out[rows_[i]] = place[keeper_[i]];
    return result;
  }

 private:
  template <typename T>
  uint32_t suppress(const Suppression& task, uint32_t count, uint32_t cap, bool either_diagonal) {
    const T threshold = T(task.iou_threshold);
    const GreedyRule rule{task.match ? strict_threshold(threshold) : threshold, task.metric, cap,
                          task.fast};
    const ClassKeys classes(task.classes, rows_, count);
    uint32_t* keeper = task.match ? keeper_.data() : nullptr;
    if (!task.rotated) {
      const BoxesAs<T> upright(task.boxes, task.offset, either_diagonal);
      return greedy_by_class(upright.boxes, rule, rows_, classes, count, kept_, keeper);
    }
    const View view = view_of(task.boxes, 2);
    const Buffer<RotatedBox> boxes(count);
    const Buffer<uint32_t> ranks(count);
    parallel_for(0, count, kRotatedBoxesPerThread, [&](int64_t first, int64_t end) {
      for (int64_t i = first; i < end; ++i) {
        const auto field = [&](int k) { return double(view.at<T>(rows_[i], k)); };
        boxes[i] = rotated_box<T>(field, BoxFormat::cxcywhr);
        ranks[i] = i;
      }
    });
    const RotatedTest test(task.metric, rule.threshold, sizeof(T) == 4);
    return greedy_by_class(RotatedBoxes{boxes, test}, rule, ranks, classes, count, kept_, keeper);
  }

  const Buffer<uint32_t> rows_;           // Best first.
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
  const int64_t picked = soft_by_class(upright.boxes, scores, rule, rows,
                                       ClassKeys(task.classes, rows, passed), passed, picks.data());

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
  for (int64_t i = 0; i < groups; ++i) mergers[i] = Merger(box(keep[i]), mode);
  for (int64_t row = 0; row < count; ++row) mergers[group[row]].add(box(row), weights[row], mode);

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
    const Selection selection({task, host_value(task.iou_threshold),
                               host_value(task.score_threshold), task.max_output, 0, "iou"},
                              /*either_diagonal=*/true);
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
  library.def("_indexed_boxes() -> int", [] { return indexed_boxes.load(); });
}

TORCH_LIBRARY_IMPL(detops, CPU, library) {
  SuppressionOps<SuppressionEngine>::implement(library);
}

}  // namespace detops::cpu
