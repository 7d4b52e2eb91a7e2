"""The overlap of every box in one set with every box in another.

`[..., N, 4]` and `[..., M, 4]` give `[..., N, M]`, float32 unless an input is float64. Leading
dimensions broadcast. A box without a positive, finite area has IoU 0 with everything, and a penalty
that would be 0/0 is 0.
"""

import torch
from torch import Tensor


def box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str = "xyxy") -> Tensor:
    """Intersection over union, for any `fmt` of `box_convert`. Rotated ones have no gradient."""
    return torch.ops.detops.box_iou(boxes1, boxes2, fmt)


def generalized_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """IoU less the share of the pair's hull that neither box covers."""
    return torch.ops.detops.generalized_box_iou(boxes1, boxes2)


def distance_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = 1e-7) -> Tensor:
    """IoU less the squared distance of the centres over the squared diagonal of the hull."""
    return torch.ops.detops.distance_box_iou(boxes1, boxes2, eps)


def complete_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = 1e-7) -> Tensor:
    """Distance IoU less a penalty for different aspect ratios.

    The gradient is that of the whole expression. torchvision holds the penalty's weight constant.
    """
    return torch.ops.detops.complete_box_iou(boxes1, boxes2, eps)
