"""Whole heads, as in csrc/core/head.h. Each step clears some of the candidates' keys."""

from collections.abc import Sequence
from typing import Any

import torch

from torchops._precision import coded_dtype, measured_dtype
from torchops.onnx._candidates import Candidates, within_image
from torchops.onnx._graph import Cap, Value
from torchops.onnx._greedy import in_order
from torchops.onnx._groups import Groups
from torchops.onnx._overlap import halves
from torchops.onnx._scores import Head
from torchops.onnx._soft import ABSENT, Decay, lowered_scores


def _large_enough(candidates: Candidates, keys: Value, min_size: float | None) -> Value:
    if min_size is None:
        return keys
    low, high = halves(candidates.boxes, 1)
    large = high - low >= min_size
    return keys.where(candidates.by_place(large.take(0, 1) & large.take(1, 1)), 0)


def _soft(candidates: Candidates, keys: Value, cap: Cap) -> tuple[Value, Value]:
    """The new keys, and the lowered scores."""
    head = candidates.head
    min_score = max(head.score_threshold or 0.0, 0.0)
    if head.class_thresholds is not None:
        min_score, cap = 0.0, None
    # Every round reads all that it is given, so it gets only the places in use, and a spare one.
    used = (keys > 0).any(0).append(True).nonzero()
    groups = Groups(candidates, head.suppress_by).ids
    scores = candidates.scores.where(keys > 0, ABSENT).padded(ABSENT)
    lowered = lowered_scores(
        candidates.boxes.padded(0, 3).take(candidates.column_of(used), 2).swapped(),
        scores.take(used, 1),
        groups and groups.padded(0).take(used, 1),
        Decay(head.method, head.iou_threshold, head.sigma),
        min_score,
        cap,
    )
    scores = scores.put_along(used.expand(lowered.shape()), lowered, 1).slice(0, -1, 1)
    passing = head.passes(scores, candidates.labels)
    return candidates.keys_for(scores, (scores >= 0) & passing if passing else scores >= 0), scores


def _results(candidates: Candidates, keys: Value, scores: Value) -> Sequence[Value]:
    """Each image's best, padded."""
    head, graph = candidates.head, candidates.graph
    cap = graph.value(head.max_output)
    counts = (keys > 0).count(1).apply("Min", cap.to(torch.float32))
    starts = counts.apply("CumSum", graph.value(0)) - counts
    # One too many, since OpenVINO misreads an empty constant.
    slots = (cap + 1).arange().to(torch.float32)
    used = slots < counts
    # Unused slots point past the candidates, where the fillers are.
    listed = graph.concat([keys.shape().slice(1), in_order(keys, cap)])
    places = listed[(starts + (slots + 1)).where(used, 0).to(torch.int64)]
    columns = candidates.column_of(places).unsqueeze(1).expand(1, 4, 1)
    boxes = candidates.boxes.padded(0, 3).take_along(columns, 2).swapped()
    if head.letterbox is not None:
        boxes = _in_original_image(head, boxes).where(used.unsqueeze(2), 0)
    fields = (
        boxes,
        scores.padded(0).take_along(places, 1),
        candidates.labels_at(places),
        candidates.rows.append(-1)[candidates.box_of(places)],
    )
    return *(field.slice(0, cap, 1) for field in fields), counts.squeeze(1).to(torch.int64)


def _in_original_image(head: Head, boxes: Value) -> Value:
    # Counted from the end, three values and four have their y scale and padding alike.
    letterbox = head.letterbox.to(torch.float32).unsqueeze(-2)
    padding, scales = letterbox.take([-2, -1] * 2, -1), letterbox.take([0, -3] * 2, -1)
    return within_image(head, (boxes - padding) / scales)


def _detections(head: Head, box_type: torch.dtype, score_type: torch.dtype) -> Sequence[Value]:
    candidates = Candidates(head)
    keys = Groups(candidates, head.top_k_per).best(candidates.keys, head.top_k)
    keys, scores = _large_enough(candidates, keys, head.min_size), candidates.scores
    cap = head.max_output if head.max_per_class is None else None
    if head.iou_threshold is not None and head.method != "hard":
        keys, scores = _soft(candidates, keys, cap)
    elif head.iou_threshold is not None:
        keys = Groups(candidates, head.suppress_by).survivors(keys, cap)
    keys = Groups(candidates, "class").best(keys, head.max_per_class)
    boxes, scores, *rest = _results(candidates, keys, scores)
    return boxes.to(box_type), scores.to(score_type), *rest


def detect(**arguments: Any) -> Sequence[Value]:
    head = Head(**arguments)
    box_type = measured_dtype(head.regression.dtype, (head.anchors or head.regression).dtype)
    return _detections(head, box_type, coded_dtype(head.scores.dtype, head.scores.dtype))


def multiclass_nms(
    boxes: Value, class_agnostic: bool, pre_nms_top_k: Cap, **arguments: Any
) -> Sequence[Value]:
    scope = "image" if class_agnostic else "class"
    head = Head(regression=boxes, suppress_by=scope, top_k=pre_nms_top_k, **arguments)
    return _detections(head, boxes.dtype, head.scores.dtype)
