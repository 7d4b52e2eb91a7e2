"""Random boxes, and the arrangements that defeat spatial indexes. All use torch's global seed."""

import math

import torch
from torch import Tensor


def scattered(count: int) -> Tensor:
    """Boxes of 16 to 128 pixels, anywhere in a 1,000-pixel image."""
    return _from_centres(1000 * torch.rand(count, 2), 16 * 8 ** torch.rand(count, 2))


def one_pile(count: int) -> Tensor:
    return _from_centres(500 + 8 * torch.randn(count, 2), 100 + 10 * torch.randn(count, 2))


def nested(count: int) -> Tensor:
    """One centre, with each box inside the next."""
    sides = torch.logspace(0, 4, count)[:, None].expand(count, 2)
    return _from_centres(torch.full((count, 2), 5000.0), sides)


def long_and_thin(count: int) -> Tensor:
    """Half lie flat and half stand, so that most pairs of the two kinds cross."""
    sizes = torch.stack([1000 + 1000 * torch.rand(count), 1 + 3 * torch.rand(count)], 1)
    sizes[::2] = sizes[::2].flip(1)
    return _from_centres(2000 * torch.rand(count, 2), sizes)


def one_far_outlier(count: int) -> Tensor:
    boxes = _from_centres(1000 * torch.rand(count, 2), 10 + 20 * torch.rand(count, 2))
    boxes[0] = torch.tensor([1e7, 1e7, 1e7 + 20, 1e7 + 20])
    return boxes


def four_orders_of_size(count: int) -> Tensor:
    sizes = 10 ** (4 * torch.rand(count, 1)) * (0.75 + 0.5 * torch.rand(count, 2))
    return _from_centres(10_000 * torch.rand(count, 2), sizes)


def all_disjoint(count: int) -> Tensor:
    steps = torch.arange(math.isqrt(count) + 1) * 20.0
    return _from_centres(torch.cartesian_prod(steps, steps)[:count], 8 + 10 * torch.rand(count, 2))


def _from_centres(centres: Tensor, sizes: Tensor) -> Tensor:
    return torch.cat([centres - sizes / 2, centres + sizes / 2], 1)
