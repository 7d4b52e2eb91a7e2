"""Eager mode's order: descending score, ties by position, NaN last.

Suppression works on keys, which rank as the scores do but are positive, since runtimes agree on
nothing else. A key of 0 marks a place that holds no candidate.
"""

import math

import torch

from torchops.onnx._graph import NO_LIMIT, Value

_SMALLEST_NORMAL = torch.finfo(torch.float32).tiny
_LEAST_OWN_KEY = _SMALLEST_NORMAL * 2**24  # The keys under it are for scores that cannot be theirs.
# A detector's boxes at a low threshold leave one result for every four or five candidates.
_CANDIDATES_PER_RESULT = 6
_SAMPLE_STEP = 31  # A prime, so that it keeps in step with no grid of anchors.
_SPARE_SAMPLES = 8  # For the sampling error.
_MOST_TOP_K = 3839  # TensorRT's limit.


def used_columns(keys: Value) -> Value:
    """Those of `[B, S]` with a key or flag in any image, and the first: OpenCV fails on none."""
    first = keys.size(1).arange().equals(0).to(torch.float32)
    return (keys.to(torch.float32).sum(0) + first).nonzero()


def sorted_runs(values: Value) -> tuple[Value, Value]:
    """The positions of `[N]` values in order, and for each the number of its run of equal values.

    N must be positive, since OpenCV refuses an empty TopK.
    """
    count, comparable = values.size(), values
    if values.dtype.is_floating_point:
        comparable = values.unless(values.is_nan(), -math.inf)
    descending, order = comparable.top_k(count)
    previous = values.graph.concat([descending.first(1), descending.first(-1)])
    runs = (~descending.equals(previous)).cumsum() + values[order].is_nan().to(torch.int64)
    # A second sort, of numbers that all differ, puts each run in order.
    _, settled = (0 - (runs * count + order)).top_k(count)
    return order[settled], runs[settled]


def ranked(scores: Value) -> Value:
    """The positions of `[N]` scores, best first."""
    order, _ = sorted_runs(scores.append(0))
    return order[order < scores.size()]


def keys_of(scores: Value, present: Value) -> Value:
    """Keys for `[N]` scores of any sign. Only those that cannot be their own key are sorted."""
    own = scores > _LEAST_OWN_KEY
    others = (present & ~own).nonzero()
    standing = (others.size() - others.positions()).to(torch.float32) * _SMALLEST_NORMAL
    return scores.where(present & own, 0).put_along(others[ranked(scores[others])], standing)


def rough_cut(keys: Value, results: Value | int) -> Value:
    """`[B, 1]`: a key with about enough of `[B, S]` keys above it for `results`, or else 0."""
    graph = keys.graph
    count = graph.vector(results) * _CANDIDATES_PER_RESULT // _SAMPLE_STEP + _SPARE_SAMPLES
    count = count.at_most(_MOST_TOP_K)
    sample = keys.apply("Slice", *map(graph.vector, (0, NO_LIMIT, 1, _SAMPLE_STEP)))
    best, _ = sample.padded(0, count=count).top_k(count)
    return best.slice(-1, axis=1)


def best_of_each_row(keys: Value, count: Value | int) -> Value:
    """Clears all but the best `count` keys along the last axis of three."""
    wanted = keys.graph.vector(count)
    # One spare key, so that there always is a best one to leave out.
    best, _ = keys.padded(0, 3).top_k(wanted.at_most(keys.shape().slice(2)) + 1)
    cut = best.slice(-1, axis=2)
    # In floats, since OpenVINO gets arithmetic on a sum of integers wrong.
    room = (wanted.to(torch.float32) - (best > cut).count(2)).to(torch.int64)
    tied = keys.equals(cut)
    return keys.where((keys > cut) | (tied & (tied.cumsum(2) <= room)), 0)
