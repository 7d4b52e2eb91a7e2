"""Seeded inputs, among them the shapes that break spatial indexes."""

import json
import math
from pathlib import Path

import torch


def _around(centres, sizes):
    return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)


def clustered(n):
    objects = max(n // 6, 1)
    owner = torch.randint(objects, [n])
    sizes = (torch.rand(objects, 2) * 2 + 2).exp()[owner]
    centres = (torch.rand(objects, 2) * 20 * objects**0.5)[owner] - 100
    return _around(centres + torch.randn(n, 2) * sizes / 8, sizes * (torch.randn(n, 2) / 6).exp())


def grid(n):
    """Small whole numbers, so that many overlaps equal a threshold."""
    corner = torch.randint(int(n**0.5) + 2, [n, 2])
    return torch.cat([corner, corner + torch.randint(0, 5, [n, 2])], dim=1).float()


def pile(n):
    return _around(torch.randn(n, 2) * 3, 100 + torch.randn(n, 2) * 5)


def nested(n):
    return _around(torch.full([n, 2], 50.0), (torch.rand(n, 1) * 12).exp().expand(n, 2))


def thin(n):
    sizes = torch.stack([torch.rand(n) * 400 + 50, torch.rand(n) * 3 + 1], dim=1)
    return _around(torch.rand(n, 2) * 300, sizes.where(torch.rand(n, 1) < 0.5, sizes.flip(1)))


def outlier(n):
    boxes = clustered(n)
    boxes[::97] = boxes[::97] * 1e12 + 1e14
    return boxes


def mixed_sizes(n):
    return _around(torch.rand(n, 2) * 1000, 10 ** (torch.rand(n, 1) * 5 - 1 + torch.rand(n, 2) / 2))


def disjoint(n):
    corner = torch.stack([torch.arange(n) % 50, torch.arange(n) // 50], dim=1) * 16.0
    return torch.cat([corner, corner + 16], dim=1)


def far_away(n):
    """Boxes only a few float32 steps wide."""
    return grid(n) + 2.0**23


def spoiled(values, share=0.1):
    """Replaces some values with those that break careless arithmetic."""
    awkward = torch.tensor(
        [math.nan, math.inf, -math.inf, 1e30, -1e30, 3e38, 1e-42, 1e-20, 0.0, -0.0]
    )
    chosen = awkward[torch.randint(len(awkward), values.shape)].to(values.dtype)
    return chosen.where(torch.rand(values.shape) < share, values)


def hostile(n):
    scale = torch.tensor([1, 1, 1, 1e-21, 1e17])[torch.randint(5, [n, 1])]
    return spoiled(clustered(n) * scale, 0.03)


SHAPES = [clustered, grid, pile, nested, thin, outlier, mixed_sizes, disjoint, far_away, hostile]


def tied_scores(n):
    return torch.randint(20, [n]) / 20


def padded(boxes, scores, n=18_000):
    """Adds empty boxes that rank last and match nothing, until there are too many to sieve."""
    extra = n - len(boxes)
    return (
        torch.cat([boxes, boxes.new_zeros(extra, boxes.shape[1])]),
        torch.cat([scores, scores.new_full([extra], -1)]),
        list(range(len(boxes), n)),
    )


def rotated(n):
    boxes = clustered(n)
    angles = torch.randint(4, [n, 1]) * 30 + torch.randn(n, 1) * 8
    return torch.cat([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2], angles], 1)


def layouts(tensor):
    """The same values as a slice, with reversed strides, and at an odd offset with gaps."""
    wide = torch.cat([tensor, tensor], dim=-1)[..., : tensor.shape[-1]]
    order = list(reversed(range(tensor.dim())))
    gapped = torch.stack([tensor, tensor, tensor], dim=-1)[..., 1]
    return [wide, tensor.permute(order).contiguous().permute(order), gapped]


def golden(name):
    return json.loads((Path(__file__).parents[1] / "golden" / f"{name}.json").read_text())
