#pragma once

#include <vector>

#include "core/head.h"
#include "cpu/shortlist.h"

namespace detops::cpu {

// Finds one image's best candidates that pass their threshold and the top-k.
template <typename S>
class CandidateFinder {
  using Key = RankKey<S>;

 public:
  CandidateFinder(const Head& head, int64_t image) : head_(head), image_(image) {
    if (head.class_thresholds) {
      threshold_ = kInfinity<S>;
      for (int64_t label = 0; label < head.classes; ++label) {
        threshold_ = lesser(threshold_, head.class_thresholds.at<S>(label));
      }
    } else if (head.has_score_threshold) {
      threshold_ = lesser(kInfinity<S>, S(head.score_threshold));
    }
    threshold_ = std::nextafter(threshold_, kInfinity<S>);
  }

  // The lowest score that passes for any class. NaN if all do.
  S threshold() const { return threshold_; }

  // Fills `found` with every candidate before the returned key, in order. They are the best
  // `wanted` or more, less those that the top-k turns away.
  Key find(int64_t wanted, std::vector<Key>& found) const {
    const int64_t valid = head_.valid_boxes(image_);
    found.clear();
    if (head_.top_k_per != Scope::level) return find_among(0, valid, wanted, found);
    Key cutoff = kNoKey<S>;
    for (int64_t level = 0, first = 0; level < head_.levels; ++level) {
      const int64_t end = head_.level_end(level, first);
      cutoff = std::min(cutoff, find_among(first, std::min(end, valid), wanted, found));
      first = end;
    }
    std::erase_if(found, [&](Key key) { return key >= cutoff; });
    sort_on_threads(found.data(), found.size());
    return cutoff;
  }

 private:
  Key find_among(int64_t first, int64_t end, int64_t wanted, std::vector<Key>& found) const {
    if (first >= end || head_.classes == 0) return kNoKey<S>;
    const bool per_class = head_.top_k_per == Scope::label;
    const bool all_admitted = head_.multi_label && !per_class;
    Shortlist<S> shortlist(all_admitted ? std::min(wanted, head_.top_k) : wanted,
                           (end - first) * (head_.multi_label ? head_.classes : 1));
    const Buffer<S> best(head_.multi_label ? 0 : end - first);  // Each box's best raw score.
    head_.multi_label ? scan_pairs(first, end, shortlist)
                      : scan_best_classes(first, end, best, shortlist);

    std::vector<int64_t> admitted(per_class ? head_.classes : 1);
    const auto keys = shortlist.sorted();
    if (found.empty()) found.reserve(keys.size());
    for (Key key : keys) {
      if (!head_.multi_label) {
        const uint32_t box = index_of(key) / uint32_t(head_.classes);
        const int64_t label = first_class_with(best[box - first], box);
        if (label < 0 || !head_.passes(score_of<S>(key), label)) continue;
        key += label;
      }
      if (admitted[per_class ? index_of(key) % uint32_t(head_.classes) : 0]++ < head_.top_k)
        found.push_back(key);
    }
    return !per_class && admitted[0] >= head_.top_k ? kNoKey<S> : shortlist.cutoff();
  }

  // The background aside. -1 if there is none, as where all of a box's scores are NaN.
  int64_t first_class_with(S raw, int64_t box) const {
    const View& scores = head_.scores;
    int64_t label = 0;
    scores.typed([&, classes = head_.classes, step = scores.stride[2]](const auto* stored) {
      stored += image_ * scores.stride[0] + box * scores.stride[1];
      while (label < classes && (S(stored[label * step]) != raw || label == head_.background))
        ++label;
    });
    return label < head_.classes ? label : -1;
  }

  // A raw value below this cannot give a score of `lowest` or more. NaN if any can.
  S lowest_raw_score(S lowest, S factor = 1) const {
    if (!head_.sigmoid && !head_.score_factors) return lowest;
    if (!(lowest > 0 && factor > 0)) return NAN;
    const double product = head_.geometric_mean ? double(lowest) * lowest : lowest;
    constexpr double kRoundingMargin = 0.9999;  // Far more than exp, sqrt and a product can lose.
    const double probability = (product * kRoundingMargin - kSmallestNormal<S>) / factor;
    if (!head_.sigmoid) return S(probability - kSmallestNormal<S>);
    return probability >= 1 ? kInfinity<S> : S(std::log(probability / (1 - probability)));
  }

  // Reads along whichever dimension is closer packed.
  void scan_pairs(int64_t first, int64_t end, Shortlist<S>& shortlist) const {
    const View& scores = head_.scores;
    const uint32_t classes = head_.classes;
    const int64_t per_box = scores.stride[1], per_class = scores.stride[2];
    const int64_t start = image_ * scores.stride[0] + first * per_box, boxes = end - first;
    const auto key = [&](S raw, uint32_t box, uint32_t label) __attribute__((always_inline)) {
      const S score = head_.score(raw, image_, box);
      return head_.passes(score, label) ? rank_key(score, box * classes + label) : kNoKey<S>;
    };
    // Objectness rules out whole boxes, so each box gets its own threshold. Centerness seldom does,
    // and after its sigmoid it is at most 1, so one threshold for the classes alone serves every
    // box.
    const bool filter_per_box = head_.score_factors && !(head_.sigmoid && head_.geometric_mean);
    const auto raw_threshold = [&] {
      return filter_per_box ? S(NAN) : lowest_raw_score(shortlist.lowest_score(threshold_));
    };

    if (classes == 1 || (per_box < per_class && !filter_per_box)) {
      for (uint32_t label = 0; label < classes; ++label) {
        if (label == head_.background) continue;
        shortlist.scan({scores, start + label * per_class, per_box, boxes}, raw_threshold,
                       [&](int64_t i, S raw) { return key(raw, first + i, label); });
      }
    } else if (per_box == classes * per_class && !filter_per_box) {
      shortlist.scan({scores, start, per_class, boxes * classes}, raw_threshold,
                     [&](uint32_t i, S raw) { return key(raw, first + i / classes, i % classes); });
    } else {
      for (int64_t box = first; box < end; ++box) {
        const S factor = head_.score_factors ? head_.score_factors.at<S>(image_, box) : 1;
        shortlist.scan(
            {scores, start + (box - first) * per_box, per_class, classes},
            [&] { return lowest_raw_score(shortlist.lowest_score(threshold_), factor); },
            [&](int64_t label, S raw) { return key(raw, box, label); });
      }
    }
  }

  // The keys name class 0: the class is looked up only for boxes that make the shortlist.
  void scan_best_classes(int64_t first, int64_t end, S* best, Shortlist<S>& shortlist) const {
    const View& scores = head_.scores;
    // Where there is one image, this pass is most of the call, and has the threads to itself.
    constexpr int64_t kScoresPerThread = 1 << 17;
    const int64_t start = image_ * scores.stride[0] + first * scores.stride[1];
    const int64_t grain = divide_up(kScoresPerThread, head_.classes);
    for_each_range(end - first, grain, [&](int64_t from, int64_t to) {
      const Line row{scores, start + from * scores.stride[1], scores.stride[2], head_.classes};
      DETOPS_KERNEL(row_maxima)(row, scores.stride[1], to - from, head_.background, best + from);
    });
    shortlist.scan(
        {View{best, kScalarType<S>}, 0, 1, end - first},
        [&] {
          return head_.score_factors ? S(NAN)
                                     : lowest_raw_score(shortlist.lowest_score(threshold_));
        },
        [&](int64_t i, S raw) {
          const S score = head_.score(raw, image_, first + i);
          return score < threshold_ ? kNoKey<S> : rank_key(score, (first + i) * head_.classes);
        });
  }

  const Head& head_;
  const int64_t image_;
  S threshold_ = NAN;
};

}  // namespace detops::cpu
