"""A head's options, and the steps that read the scores of all N boxes, as few times as can be."""

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch

from torchops._capture import Parameters
from torchops.onnx._graph import Value
from torchops.onnx._ranking import used_columns


class Head(SimpleNamespace):
    """The arguments of `detect`, with its schema's defaults for those that are not given."""

    def __init__(self, **given: Any) -> None:
        super().__init__(**Parameters.of(torch.ops.detops.detect.default).bind((), given))

    def passes(self, scores: Value, labels: Value) -> Value | None:
        """None where there is no threshold."""
        if self.class_thresholds is not None:
            return scores > self.class_thresholds.to(torch.float32)[labels]
        return None if self.score_threshold is None else scores > self.score_threshold


class Scored(NamedTuple):
    """Which M boxes go on, or None for all, and the rest for their `[B, M * W]` places."""

    rows: Value | None
    scores: Value
    labels: Value
    present: Value


def scored(head: Head) -> tuple[Scored, Value]:
    """Also gives the ids of the classes that take part."""
    if head.activation == "softmax":
        raw = head.scores.to(torch.float32).apply("Softmax", axis=-1).swapped()
    else:
        raw = head.scores.swapped().to(torch.float32)
    classes = raw.size(1)
    ids = classes.arange()
    if head.background is not None:
        ids = ids[~ids.equals((classes + head.background) % classes)]
        raw = raw.take(ids, 1)
    return (_all_classes if head.multi_label else _best_class)(head, raw, ids), ids


def _all_classes(head: Head, raw: Value, ids: Value) -> Scored:
    scores, rows, lowest = _activated(head, raw), None, head.score_threshold
    if head.class_thresholds is not None:
        lowest = 0 - (0 - head.class_thresholds.to(torch.float32)).max(0)
    if lowest is not None:
        # A NaN may hide a box's other scores from `max`.
        rows = used_columns((scores.max(1) > lowest) | _has_nan(scores))
        scores = scores.take(rows, 2)
    grid, flat = scores.swapped(), (raw.size(0), scores.size(2) * ids.size())
    scores, labels = grid.reshape(*flat), ids.expand(grid.shape()).reshape(*flat)
    return Scored(rows, scores, labels, head.passes(scores, labels) or labels > -1)


def _best_class(head: Head, raw: Value, ids: Value) -> Scored:
    best = _argmax_without_nan(raw).squeeze(1)
    # OpenVINO vectorises Gather, and not GatherElements.
    images, classes, boxes = raw.shape().columns(3)
    first_class = images.arange().unsqueeze(1) * (classes * boxes) + boxes.arange()
    raw = raw.reshape(-1)[first_class + best * boxes]

    scores, labels = _activated(head, raw), best if head.background is None else ids[best]
    present = head.passes(scores, labels) or ~raw.is_nan()
    if all(option is None for option in (head.anchors, head.top_k, head.max_per_class)):
        # A box then costs too little to be worth leaving out, and shapes can stay static.
        return Scored(None, scores, labels, present)
    rows = used_columns(present)
    return Scored(rows, *(each.take(rows, 1) for each in (scores, labels, present)))


def _activated(head: Head, raw: Value) -> Value:
    scores = _sigmoid(raw) if head.activation == "sigmoid" else raw
    if head.score_factors is None:
        return scores
    factors = head.score_factors.to(torch.float32)
    factors = factors if head.activation == "none" else _sigmoid(factors)
    scores = scores * (factors.unsqueeze(1) if head.multi_label else factors)
    return scores.apply("Sqrt") if head.geometric_mean else scores


def _sigmoid(logits: Value) -> Value:
    # ONNX Runtime's Sigmoid is too coarse near 0 to rank by.
    return 1 / (1 + logits.apply("Neg").apply("Exp"))


def _has_nan(scores: Value) -> Value:
    """Flags the `[B, N]` boxes of `[B, C, N]` that do, and those with both infinities."""
    # ONNX Runtime's ReduceSum would stride through the classes one by one.
    ones = scores.graph.value([1], scores.dtype).expand(1, scores.size(1))
    return ones.apply("MatMul", scores).take(0, 1).is_nan()


def _argmax_without_nan(raw: Value) -> Value:
    """`[B, 1, N]`: each box's first best class, NaN aside. Only boxes with one are read again."""
    doubtful = used_columns(_has_nan(raw))
    few = raw.take(doubtful, 2)
    contest = few.where(few.equals(few), -math.inf)
    # A NaN may win that contest against -inf, but does not equal it.
    best = contest.take_along(contest.argmax(1), 1)
    mended = few.equals(best).to(torch.float32).argmax(1)
    return raw.argmax(1).put_along(mended * 0 + doubtful, mended, 2)
