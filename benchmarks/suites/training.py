"""A forward and backward pass, beside torchvision's or ATen's."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torchvision.ops as tv
from torch import Tensor
from torchvision.models.detection._utils import BoxCoder

import torchops
from benchmarks.case import Case, Contender, Settings, Target, Trial
from benchmarks.checks.compare import close
from benchmarks.workloads.shapes import scattered

# Our function and the peer's, each of the one tensor that needs a gradient, and that tensor.
Subject = tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor], Tensor]


def cases(settings: Settings) -> Iterator[Case]:
    for name, subject in SUBJECTS.items():
        yield Case(name, partial(_trial, subject, settings.device), Target(1), effort=0.5)


def _trial(subject: Callable[[torch.device], Subject], device: torch.device) -> Trial:
    ours, theirs, leaf = subject(device)
    leaf.requires_grad_()
    upstream = torch.rand_like(ours(leaf))

    def gradient(function: Callable[[Tensor], Tensor]) -> Tensor:
        return torch.autograd.grad(function(leaf), leaf, upstream)[0]

    agree = partial(close, atol=1e-3)
    return Trial(
        Contender("torchops", partial(gradient, ours)),
        [Contender("torchvision or ATen", partial(gradient, theirs))],
        verify=lambda answer: agree(answer, gradient(theirs)),
        compare=agree,
    )


def _iou(name: str, rows: int, columns: int, device: torch.device) -> Subject:
    targets = scattered(columns).to(device)
    ours, theirs = (partial(getattr(library, name), boxes2=targets) for library in (torchops, tv))
    return ours, theirs, scattered(rows).to(device)


def _decoder(count: int, device: torch.device) -> Subject:
    boxes, coder = scattered(count).to(device), BoxCoder((1.0, 1.0, 1.0, 1.0))
    deltas = 0.3 * torch.randn(count, 4, device=device)
    return partial(torchops.decode_boxes, boxes), partial(coder.decode_single, boxes=boxes), deltas


def _shuffle(device: torch.device) -> Subject:
    libraries: list[Any] = [torchops, torch]
    ours, theirs = (partial(each.pixel_shuffle, upscale_factor=2) for each in libraries)
    return ours, theirs, torch.randn(1, 12, 270, 480, device=device)


SUBJECTS: dict[str, Callable[[torch.device], Subject]] = {
    "box_iou, 1,000x1,000": partial(_iou, "box_iou", 1000, 1000),
    "generalized_box_iou, 100x20": partial(_iou, "generalized_box_iou", 100, 20),
    "generalized_box_iou, 1,000x1,000": partial(_iou, "generalized_box_iou", 1000, 1000),
    "decode_boxes, 500": partial(_decoder, 500),
    "decode_boxes, 200,000": partial(_decoder, 200_000),
    "pixel_shuffle, 6 MB": _shuffle,
}
