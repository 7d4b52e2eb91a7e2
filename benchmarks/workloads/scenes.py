"""Seeded imitations of three detectors' raw output, before any threshold or suppression.

Each anchor near an object predicts that object's box, with noise, and scores well. The others
predict about their own shape. Scores are then bent, keeping their order, to a real detector's
distribution, so that a score threshold lets about as many boxes through.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torchvision.ops import box_convert


def objects(generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """An everyday scene: 3,549 boxes and 80 classes."""
    anchors = _anchors(416, 416, {8: [28], 16: [56], 32: [112]})
    truth = _scatter(14, (416, 416), 70, 0.6, 0.3, generator)
    boxes, logits, owner = _predict(anchors, truth, generator)
    likeness = 1.2 * torch.randn(len(truth), 80, generator=generator)
    likeness[:, 0] += 1.5  # one class, people, is commoner than the rest
    likeness -= likeness.amax(1, keepdim=True)
    noise = 0.35 * torch.randn(len(anchors), 80, generator=generator)
    pair_logits = 0.36 * logits[:, None] + likeness[owner] + noise
    knots = [(1, 0.8), (80, 0.25), (2_600, 0.05), (14_000, 0.02), (282_000, 0.001), (283_920, 5e-4)]
    return boxes.clamp(0, 416), _bend(pair_logits, knots)


def faces(generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """A group photograph under dense SSD anchors: 17,640 boxes, some outside the image."""
    sizes = {8: [10, 16, 24], 16: [32, 48], 32: [64, 96], 64: [128, 192, 256]}
    anchors = _anchors(480, 640, sizes)
    truth = _scatter(50, (480, 640), 24, 0.2, 0.1, generator)
    boxes, logits, _ = _predict(anchors, truth, generator)
    knots = [(1, 0.999), (530, 0.25), (1_000, 0.09), (15_700, 0.05), (17_640, 0.005)]
    return boxes, _bend(logits, knots)[:, None]


def crowd(generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Nearly a thousand small faces: 33,600 boxes."""
    anchors = _anchors(1280, 1280, {8: [14], 16: [28], 32: [56]})
    truth = _scatter(900, (1280, 1280), 17, 0.3, 0.1, generator)
    boxes, logits, _ = _predict(anchors, truth, generator)
    knots = [(1, 0.95), (1_700, 0.77), (4_000, 0.25), (8_400, 0.05), (24_000, 1e-3), (33_600, 1e-5)]
    return boxes, _bend(logits, knots)[:, None]


def aerial(count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Rotated `cxcywhr` boxes, eight to a vehicle, equally crowded at every count."""
    vehicles = count // 8
    centres = torch.rand(vehicles, 2, generator=generator) * 45 * vehicles**0.5
    scale = torch.exp(0.35 * torch.randn(vehicles, 1, generator=generator))
    angles = torch.rand(vehicles, 1, generator=generator) * 180 - 90
    owner = torch.randint(vehicles, (count,), generator=generator)
    noise = torch.randn(count, 5, generator=generator)
    columns = [
        centres[owner] + 1.5 * scale[owner] * noise[:, :2],
        torch.tensor([40.0, 16.0]) * scale[owner] * torch.exp(0.1 * noise[:, 2:4]),
        angles[owner] + 5 * noise[:, 4:],
    ]
    return torch.cat(columns, 1), 0.05 + 0.95 * torch.rand(count, generator=generator)


def _anchors(height: int, width: int, sizes_by_stride: dict[int, list[int]]) -> Tensor:
    """Square `cxcywh` anchors, level by level and row by row, as a head emits them."""
    levels = []
    for stride, sizes in sizes_by_stride.items():
        rows, columns = ((torch.arange(0, side, stride) + stride / 2) for side in (height, width))
        grid = torch.cartesian_prod(rows, columns, torch.tensor(sizes, dtype=torch.float32))
        levels.append(grid[:, [1, 0, 2, 2]])
    return torch.cat(levels)


def _scatter(
    count: int,
    image_size: tuple[int, int],
    median_size: float,
    size_spread: float,
    shape_spread: float,
    generator: torch.Generator,
) -> Tensor:
    centres = torch.rand(count, 2, generator=generator) * torch.tensor(image_size[::-1])
    log_sizes = size_spread * torch.randn(count, 1, generator=generator)
    log_sizes = log_sizes + shape_spread * torch.randn(count, 2, generator=generator)
    return torch.cat([centres, median_size * log_sizes.exp()], 1)


def _predict(
    anchors: Tensor, truth: Tensor, generator: torch.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """Each anchor's box, its logit and the object nearest to it."""
    owner = torch.cat(
        [torch.cdist(part[:, :2], truth[:, :2]).argmin(1) for part in anchors.split(4096)]
    )
    nearest = truth[owner]
    offset = ((anchors[:, :2] - nearest[:, :2]) / nearest[:, 2:]).square().sum(1)
    size_gap = (anchors[:, 2:] / nearest[:, 2:]).log().mean(1).square()
    affinity = torch.exp(-2 * offset - 0.7 * size_gap)
    pull = torch.sigmoid(16 * (affinity - 0.35))[:, None]
    boxes = torch.lerp(anchors, nearest, pull)
    noise = torch.randn(len(anchors), 5, generator=generator)
    spread = torch.lerp(torch.tensor(0.2), torch.tensor(0.04), pull)
    boxes[:, :2] += boxes[:, 2:] * spread * noise[:, :2]
    boxes[:, 2:] *= torch.exp(spread * noise[:, 2:4])
    return box_convert(boxes, "cxcywh", "xyxy"), 6 * affinity + 0.5 * noise[:, 4], owner


def _bend(logits: Tensor, knots: Sequence[tuple[int, float]]) -> Tensor:
    """Scores in the order of `logits`, through the given (rank, score) points."""
    ranks, values = (
        torch.tensor(column, dtype=torch.float64) for column in zip(*knots, strict=True)
    )
    rank = torch.arange(1, logits.numel() + 1, dtype=torch.float64)
    right = torch.bucketize(rank, ranks).clamp(1, len(knots) - 1)
    along = (rank - ranks[right - 1]) / (ranks[right] - ranks[right - 1])
    scores = torch.empty(logits.numel())
    order = logits.flatten().argsort(descending=True)
    scores[order] = torch.lerp(values.log()[right - 1], values.log()[right], along).exp().float()
    return scores.view_as(logits)
