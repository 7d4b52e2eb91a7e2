"""Greedy suppression by ONNX's NonMaxSuppression, given only what runtimes treat alike.

That is boxes with an area, positive keys for scores (see `_ranking`), and every threshold.
"""

import torch

from torchops.onnx._graph import NO_LIMIT, Cap, Value
from torchops.onnx._overlap import voided
from torchops.onnx._ranking import ranked, sorted_runs

_FLOAT = torch.finfo(torch.float32)
_FAR_LEFT = [-_FLOAT.max, -_FLOAT.max * (1 - _FLOAT.eps)]
# Classes go to the node as rows of one length. These tiers of sizes bound the padding.
_CLASS_SIZES = [(0, 32), (32, 1024), (1024, NO_LIMIT)]


def selected(boxes: Value, keys: Value, iou_threshold: Value | float, cap: Cap) -> Value:
    """`[n, 3]`: the batch, row and column of each key that is kept, row by row and best first.

    `keys` is `[B, G, S]`. Of `[B, S, 4]` boxes, those that have a key must have a usable area.
    """
    graph = boxes.graph
    # OpenVINO suppresses at the threshold too, which at 0 would be every box.
    if isinstance(iou_threshold, Value):
        threshold = iou_threshold.at_least(_FLOAT.tiny)
    else:
        threshold = graph.value([max(iou_threshold, _FLOAT.tiny)], torch.float32)
    limits = graph.vector(NO_LIMIT if cap is None else cap), threshold, graph.value([0], keys.dtype)
    return graph.op("NonMaxSuppression", boxes, keys, *limits, dtype=torch.int64)


def _column(kept: Value, column: int) -> Value:
    return kept.take(column, 1).reshape(-1)  # OpenCV gives a single result another rank.


def _with_areas(boxes: Value) -> Value:
    """Gives each of `[N, 4]` boxes that has no usable area a place where it overlaps nothing.

    Runtimes put inverted corners in order, and in OpenCV points suppress each other. The
    places form a column at the edge of float32's range.
    """
    left, right = _FAR_LEFT
    heights = boxes.positions().to(torch.float32).unsqueeze(1)
    return voided(boxes, heights * [0, 1, 0, 1] + [left, 0, right, 1])


def in_order(keys: Value, cap: Value | int) -> Value:
    """The columns of the best `cap` of `[B, S]` keys, image by image.

    Unlike TopK, the node settles ties by position, skips the absent and takes a cap above S.
    """
    return _column(selected(keys.zeros(keys.shape(), 4), keys.unsqueeze(1), 1.0, cap), 2)


def greedy(boxes: Value, keys: Value, iou_threshold: Value | float, cap: Cap) -> Value:
    """The positions that are kept of `[N, 4]` boxes, best first."""
    inputs = _with_areas(boxes).unsqueeze(0), keys.reshape(1, 1, -1)
    kept = _column(selected(*inputs, iou_threshold, cap), 2)
    return kept.first(cap)  # OpenCV takes a cap of 0 for none.


def greedy_by_class(
    boxes: Value, keys: Value, classes: Value, iou_threshold: Value | float, cap: Cap
) -> Value:
    """The same within each value of `classes`."""
    graph = boxes.graph
    # One more place, with no candidate, keeps every tensor below from being empty.
    boxes, keys = _with_areas(graph.concat([boxes, boxes.zeros(1, 4)])), keys.append(0)
    order, runs = sorted_runs(classes.append(0))
    ends = (~runs.equals(runs.slice(1).append(-1))).nonzero() + 1
    starts = graph.concat([graph.vector(0), ends.first(-1)])
    sizes = ends - starts

    survivors = keys.zeros(keys.shape())
    for above, up_to in _CLASS_SIZES:
        tier = ((sizes > above) & ~(sizes > up_to)).nonzero()
        first, size = starts[tier].append(0), sizes[tier].append(0)
        width = size.append(1).max(0)
        used = width.arange() < size.unsqueeze(1)
        members = order[(first.unsqueeze(1) + width.arange()).where(used, 0)]
        rows = keys[members].where(used, 0).unsqueeze(1)
        kept = selected(boxes[members], rows, iou_threshold, cap)
        kept = order[first[_column(kept, 0)] + _column(kept, 2)]
        survivors = survivors.put_along(kept, keys[kept])
    kept = (survivors > 0).nonzero()
    return kept[ranked(keys[kept])].first(cap)
