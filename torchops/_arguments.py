"""Argument types that read the same to TorchScript, torch.compile and a type checker."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

# TorchScript has no Sequence, and takes a tuple where it wants a list.
if TYPE_CHECKING:
    Weights = Sequence[float]
else:
    Weights = list[float]

# (height, width): two numbers or a tensor [2]. Or such a pair per image, as a list or [B, 2].
ImageSize = Tensor | list[int] | tuple[int, int] | list[tuple[int, int]]

# Lets a box grow from 16 pixels to 1,000, and keeps exp from overflowing.
BBOX_XFORM_CLIP = math.log(1000 / 16)


def size_tensor(size: ImageSize) -> Tensor:
    """The tensor that the ops take. It stays on the CPU, which they accept on every device."""
    if isinstance(size, Tensor):
        return size
    if not torch.jit.is_scripting():
        return _traced_tensor(size) if torch.jit.is_tracing() else torch.tensor(size, device="cpu")
    return _scripted_tensor(size)


def _traced_tensor(size: Any) -> Tensor:
    # Under torch.jit.trace a tensor's sizes are tensors, which torch.tensor would freeze.
    if isinstance(size, list | tuple):
        return torch.stack([_traced_tensor(part) for part in size])
    return size if isinstance(size, Tensor) else torch.full([], size, device="cpu")


def _scripted_tensor(size: Any) -> Tensor:
    if torch.jit.isinstance(size, list[int]):
        return torch.tensor(size)
    if torch.jit.isinstance(size, tuple[int, int]):
        return torch.tensor([size[0], size[1]])
    assert torch.jit.isinstance(size, list[tuple[int, int]])
    return torch.tensor([[height, width] for height, width in size])
