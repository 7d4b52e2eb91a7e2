"""The overlap of upright boxes, operation for operation as in csrc/core/overlap.h."""

from typing import NamedTuple

import torch

from torchops.onnx._graph import Value


class Boxes(NamedTuple):
    x1: Value
    y1: Value
    x2: Value
    y2: Value

    def area(self) -> Value:
        return (self.x2 - self.x1) * (self.y2 - self.y1)


def halves(boxes: Value, axis: int = -1) -> tuple[Value, Value]:
    """`[..., 4]` as two of `[..., 2]`, or likewise along another axis."""
    return boxes.slice(0, 2, axis), boxes.slice(2, 4, axis)


def corners(fields: Value, fmt: str, axis: int = -1) -> Value:
    """`[..., 4]` boxes of an upright format as `xyxy`."""
    if fmt == "xyxy":
        return fields
    point, size = halves(fields, axis)
    ends = [point, point + size] if fmt == "xywh" else [point - size * 0.5, point + size * 0.5]
    return fields.graph.concat(ends, axis)


def has_usable_area(width: Value, area: Value) -> Value:
    # Opset 11 has no >=.
    return (width > 0) & ~(area < torch.finfo(area.dtype).tiny) & (area < torch.inf)


def are_usable(boxes: Value, axis: int = -1) -> Value:
    """Whether each box can overlap another. The `axis` of the coordinates stays."""
    low, high = halves(boxes, axis)
    size = high - low
    width, height = size.slice(0, 1, axis), size.slice(1, 2, axis)
    return has_usable_area(width, width * height)


def voided(boxes: Value, stand_ins: Value | float = 0) -> Value:
    """Replaces `[..., 4]` boxes that have no usable area, by default with points."""
    return boxes.where(are_usable(boxes), stand_ins)


def intersection_and_iou(a: Boxes, b: Boxes) -> tuple[Value, Value]:
    """Of `voided` boxes."""
    width = (a.x2.at_most(b.x2) - a.x1.at_least(b.x1)).at_least(0)
    shared = width * (a.y2.at_most(b.y2) - a.y1.at_least(b.y1)).at_least(0)
    return shared, (shared / (a.area() + b.area() - shared)).where(shared > 0, 0)
