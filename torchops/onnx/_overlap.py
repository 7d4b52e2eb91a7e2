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


def corners(fields: Value, fmt: str) -> Value:
    """`[..., 4]` boxes of an upright format as `xyxy`."""
    if fmt == "xyxy":
        return fields
    point, size = fields.take([0, 1], -1), fields.take([2, 3], -1)
    ends = [point, point + size] if fmt == "xywh" else [point - size * 0.5, point + size * 0.5]
    return fields.graph.concat(ends, -1)


def voided(boxes: Value) -> Value:
    """Turns `[..., 4]` boxes that have no usable area into points, which overlap nothing."""
    parts = Boxes(*(boxes.take([column], -1) for column in range(4)))
    area, limits = parts.area(), torch.finfo(boxes.dtype)
    # Opset 11 has no >=. The first two comparisons turn NaN away.
    usable = (parts.x2 > parts.x1) & (area > 0) & ~(area < limits.tiny) & ~(area > limits.max)
    return boxes.where(usable, 0)


def intersection_and_iou(a: Boxes, b: Boxes) -> tuple[Value, Value]:
    """Of `voided` boxes."""
    width = (a.x2.at_most(b.x2) - a.x1.at_least(b.x1)).at_least(0)
    shared = width * (a.y2.at_most(b.y2) - a.y1.at_least(b.y1)).at_least(0)
    return shared, (shared / (a.area() + b.area() - shared)).where(shared > 0, 0)
