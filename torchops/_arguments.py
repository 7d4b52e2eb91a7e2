"""Argument types that read the same to TorchScript, torch.compile and a type checker."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

# TorchScript has no Sequence, and takes a tuple where it wants a list.
if TYPE_CHECKING:
    Weights = Sequence[float]
else:
    Weights = list[float]

# (height, width): two numbers, a tensor [2], or a tensor [B, 2] with a row per image.
ImageSize = Tensor | list[int] | tuple[int, int]

# Lets a box grow from 16 pixels to 1,000, and keeps exp from overflowing.
BBOX_XFORM_CLIP = math.log(1000 / 16)


def size_tensor(size: ImageSize) -> Tensor:
    """The tensor that the ops take. It stays on the CPU, which they accept on every device."""
    if isinstance(size, Tensor):
        return size
    if not torch.jit.is_scripting():
        # Under torch.jit.trace a tensor's sizes are tensors, which torch.tensor would freeze.
        if torch.jit.is_tracing():
            return torch.stack([torch.as_tensor(length) for length in size])
        return torch.tensor(size, device="cpu")
    if isinstance(size, list):
        return torch.tensor(size)
    return torch.tensor([size[0], size[1]])
