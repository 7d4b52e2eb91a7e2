"""Seeded logits and deltas for given anchors, as if from a trained head."""

from typing import Any

import torch
from torch import Tensor
from torchvision.ops import box_iou

OBJECTS = 30


def head_outputs(
    anchors: list[Tensor], classes: int, coder: Any, background: bool = False
) -> tuple[Tensor, Tensor]:
    """`[B, N, C]` logits and `[B, N, 4]` deltas in the terms of a torchvision box coder.

    An anchor scores well for the class of the object that it overlaps most, and predicts about
    that object's box. With `background`, the logits are for a softmax whose class 0 is that.
    """
    logits, deltas = zip(*(_one_image(each, classes, coder) for each in anchors), strict=True)
    batch = torch.stack(logits)
    if background:
        batch[..., 0] = 0
    return batch, torch.stack(deltas)


def _one_image(anchors: Tensor, classes: int, coder: Any) -> tuple[Tensor, Tensor]:
    device, count = anchors.device, len(anchors)
    extent = ((anchors[:, :2] + anchors[:, 2:]) / 2).amax(0)
    sizes = extent * (0.04 + 0.3 * torch.rand(OBJECTS, 1, device=device) ** 2)
    corners = (extent - sizes) * torch.rand(OBJECTS, 2, device=device)
    objects = torch.cat([corners, corners + sizes], 1)
    overlap, owner = box_iou(anchors, objects).max(1)

    logits = torch.randn(count, classes, device=device) - 8
    labels = torch.randint(min(1, classes - 1), classes, [OBJECTS], device=device)
    logits[torch.arange(count, device=device), labels[owner]] += 14 * overlap

    targets = torch.where(overlap[:, None] > 0.3, objects[owner], anchors)
    sides = (targets[:, 2:] - targets[:, :2]).repeat(1, 2)
    targets = targets + 0.06 * sides * torch.randn_like(targets)
    if hasattr(coder, "encode_single"):
        return logits, coder.encode_single(targets, anchors)
    return logits, coder.encode(anchors, targets)  # FCOS's distances
