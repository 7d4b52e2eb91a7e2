"""Arm Compute Library's bounding-box transform in eager PyTorch, at its default options."""

import math

import torch
from torch import Tensor


def bbox_transform(boxes: Tensor, deltas: Tensor, image_size: tuple[int, int]) -> Tensor:
    steps = deltas.unflatten(1, (-1, 4))
    sizes = (boxes[:, 2:] - boxes[:, :2] + 1)[:, None]
    centres = boxes[:, None, :2] + sizes / 2 + steps[..., :2] * sizes
    halves = steps[..., 2:].clamp(max=math.log(1000 / 16)).exp() * sizes / 2
    limits = boxes.new_tensor(image_size[::-1] * 2) - 1
    corners = torch.cat([centres - halves, centres + halves], -1)
    return torch.minimum(corners.clamp(min=0), limits).flatten(1)
