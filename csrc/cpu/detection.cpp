// Each image on its own: shortlist the best candidates in one pass over the scores, decode only
// those, and suppress. A shortlist that proves too short is made again, longer.
#include "ops/detection.h"

#include "cpu/candidates.h"
#include "cpu/classes.h"
#include "cpu/output.h"

namespace detops::cpu {
namespace {

// Fewer scores than this are read sooner than a thread wakes.
constexpr int64_t kScoresWorthThreads = 8192;

template <typename T, typename S>
struct ImageOutput {
  T* boxes;
  S* scores;
  int64_t *labels, *indices;
};

// Head::group, with a binary search for a box's level.
class SuppressionGroups {
 public:
  explicit SuppressionGroups(const Head& head)
      : scope_(head.suppress_by),
        levels_(scope_ == Scope::level ? head.levels : 0),
        ends_(levels_) {
    for (int64_t level = 0, end = 0; level < levels_; ++level)
      ends_[level] = end = head.level_end(level, end);
  }

  uint64_t of(int64_t box, int64_t label) const {
    return scope_ == Scope::label ? label
                                  : std::upper_bound(ends_.data(), ends_ + levels_, box) - ends_;
  }

 private:
  const Scope scope_;
  const int64_t levels_;
  const Buffer<int64_t> ends_;
};

// How many of a group can reach the results. Within one class, the limit per class and the
// threshold on lowered scores turn away only the last. In a mixed group they may turn away any.
uint32_t cap_per_group(const Head& head, uint32_t candidates) {
  if (head.suppress_by == Scope::label || head.classes == 1)
    return std::min(head.max_output, head.max_per_class);
  const bool filtered =
      head.max_per_class < head.max_output || (head.soft && head.class_thresholds);
  return filtered ? candidates : head.max_output;
}

// Decodes and suppresses `found`, writes what is kept, and returns how many. Lowered scores are
// final only if they rank before `cutoff`, and pass for no class if they are under `lowest`.
// `head` is a copy, which no store can alias.
template <typename T, typename S>
int64_t select_from(const Head head, int64_t image, std::vector<RankKey<S>>& found,
                    RankKey<S> cutoff, S lowest, const ImageOutput<T, S>& out) {
  using Key = RankKey<S>;
  const uint32_t classes = head.classes;
  // Picks come best first, so one that cannot be written lowers none that can. fmax drops a NaN.
  const S min_score = std::fmax(S(0), std::fmax(lowest, score_of<S>(cutoff)));
  if (head.soft) {  // Its ties go to the lower row.
    std::erase_if(found, [=](Key key) { return !(score_of<S>(key) >= min_score); });
    std::ranges::sort(found, {}, index_of<Key>);
  }
  const SuppressionGroups group(head);
  const Buffer<Box<T>> boxes(found.size());
  const Buffer<uint64_t> groups(found.size());
  const Buffer<uint32_t> rows(found.size());
  uint32_t count = 0;
  for_each_interruptibly(found.size(), [&](size_t i) {
    const Key key = found[i];
    const uint32_t box = index_of(key) / classes, label = index_of(key) % classes;
    boxes[count] = head.decoded<T>(image, box, label);
    groups[count] = group.of(box, label);
    found[count] = key;
    rows[count] = count;
    count += head.large_enough(boxes[count]);
  });

  const bool class_limited = head.max_per_class < head.max_output;
  std::vector<int64_t> of_class(class_limited ? classes : 0);
  int64_t written = 0;
  InterruptPoll poll;
  const auto write = [&](uint32_t row, S score) {
    const uint32_t box = index_of(found[row]) / classes, label = index_of(found[row]) % classes;
    if (head.soft && !head.passes(score, label)) return;
    if (class_limited && of_class[label]++ >= head.max_per_class) return;
    const Box<T> reported = head.reported(boxes[row], image);
    std::memcpy(out.boxes + 4 * written, &reported, sizeof(reported));
    out.scores[written] = score, out.labels[written] = label, out.indices[written] = box;
    ++written;
    poll.charge(1);
  };

  const UprightBoxes<T> upright{reinterpret_cast<const T*>(boxes.data())};
  const uint64_t* grouping = head.suppress_by == Scope::image ? nullptr : groups.data();
  const uint32_t cap = cap_per_group(head, count);
  if (head.soft) {
    const Buffer<S> scores(count);
    const Buffer<Key> picks(count);
    std::transform(found.begin(), found.begin() + count, scores.data(), score_of<S>);
    const SoftRule rule{head.decay, min_score, cap};
    const uint32_t picked =
        soft_by_class(upright, scores.data(), rule, rows, grouping, count, picks.data());
    for (uint32_t i = 0; i < picked && written < head.max_output; ++i) {
      const uint32_t row = index_of(picks[i]);
      if (rank_key(score_of<S>(picks[i]), index_of(found[row])) >= cutoff) break;
      write(row, score_of<S>(picks[i]));
    }
  } else {
    const Buffer<uint32_t> kept(count);
    const GreedyRule rule{{T(head.iou_threshold), Metric::iou}, cap};
    const uint32_t size = greedy_by_class(upright, rule, rows, grouping, count, kept, nullptr);
    for (uint32_t i = 0; i < size && written < head.max_output; ++i)
      write(kept[i], score_of<S>(found[kept[i]]));
  }
  return written;
}

template <typename T, typename S>
int64_t detect_in_image(const Head& head, int64_t image, const ImageOutput<T, S>& out) {
  const CandidateFinder<S> finder(head, image);
  const int64_t cap = head.max_output;
  std::vector<RankKey<S>> found;
  int64_t count = 0;
  for (int64_t wanted = first_shortlist_length(cap); count < cap;
       wanted = next_shortlist_length(wanted, count, cap)) {
    const RankKey<S> cutoff = finder.find(wanted, found);
    count = select_from(head, image, found, cutoff, finder.threshold(), out);
    if (cutoff == kNoKey<S>) break;
  }
  std::fill(out.boxes + 4 * count, out.boxes + 4 * cap, 0);
  std::fill(out.scores + count, out.scores + cap, 0);
  std::fill(out.labels + count, out.labels + cap, -1);
  std::fill(out.indices + count, out.indices + cap, -1);
  return count;
}

template <typename T, typename S>
DetectionTensors detect_as(const Head& head) {
  const int64_t images = head.images, cap = head.max_output;
  at::Tensor boxes = new_tensor({images, cap, 4}, kScalarType<T>);
  at::Tensor scores = new_tensor({images, cap}, kScalarType<S>);
  at::Tensor labels = new_tensor({images, cap}, at::kLong),
             indices = new_tensor({images, cap}, at::kLong);
  at::Tensor counts = new_tensor({images}, at::kLong);
  const ImageOutput<T, S> all{boxes.mutable_data_ptr<T>(), scores.mutable_data_ptr<S>(),
                              labels.mutable_data_ptr<int64_t>(),
                              indices.mutable_data_ptr<int64_t>()};
  int64_t* count = counts.mutable_data_ptr<int64_t>();
  for_each_item(
      images, images * head.boxes * head.classes >= kScoresWorthThreads, [&](int64_t image) {
        const int64_t at = image * cap;
        count[image] = detect_in_image<T, S>(
            head, image, {all.boxes + 4 * at, all.scores + at, all.labels + at, all.indices + at});
      });
  return {boxes, scores, labels, indices, counts};
}

struct DetectionEngine {
  static DetectionTensors detect(const Detection& task) {
    return with_precision(task.box_precision, [&](auto number) {
      return with_precision(task.score_precision, [&](auto score) {
        return detect_as<decltype(number), decltype(score)>(task.head());
      });
    });
  }
};

}  // namespace

TORCH_LIBRARY_IMPL(detops, CPU, library) {
  DetectionOps<DetectionEngine>::implement(library);
}

}  // namespace detops::cpu
