"""What each layer costs over its bare op: eager, scripted and compiled."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import box_convert

from benchmarks.case import Case, Contender, Settings, Target, Trial
from benchmarks.checks.compare import equal
from benchmarks.suites.interfaces import ROUTES
from benchmarks.workloads.pictures import boxes_over, objects_batch, pairs_over
from benchmarks.workloads.shapes import scattered
from torchops import nn

BARE_OP = "the bare op"
LAYER_ROUTES = {"eager": lambda layer: layer, **ROUTES}
OPS = torch.ops.detops

# The layer, its tensors, and the op's call that does the same.
Subject = tuple[torch.nn.Module, tuple[Tensor, ...], Callable[[], Any]]


def cases(settings: Settings) -> Iterator[Case]:
    for name, route in product(SUBJECTS, LAYER_ROUTES):
        build = partial(_trial, name, route, settings)
        yield Case(f"{name}, {route}", build, Target(1.5, BARE_OP, at_most=True), effort=0.25)


def _trial(name: str, route: str, settings: Settings) -> Trial:
    layer, tensors, bare = SUBJECTS[name](settings)
    call = partial(LAYER_ROUTES[route](layer), *tensors)
    return Trial(
        Contender("torchops", call, compiles=route != "eager"),
        [Contender(BARE_OP, bare, same_job=False)],
        # The ops' own suites check their answers.
        verify=lambda answer: _same(answer, bare()),
        compare=_same,
    )


def _same(answer: Any, expected: Any) -> str | None:
    if isinstance(expected, Tensor):
        return equal(answer, expected)
    return next(filter(None, map(equal, answer, expected)), None)


def _plain(layer: Any, op: Any, tensors: tuple[Tensor, ...], *options: Any) -> Subject:
    """For a layer whose options are the op's next arguments."""
    return layer(*options), tensors, partial(op, *tensors, *options)


def _crowd(settings: Settings) -> tuple[Tensor, ...]:
    return boxes_over(settings, "crowd", 0, 0.25).load()


def _decoder(settings: Settings) -> Subject:
    tensors = scattered(120_000), 0.3 * torch.randn(120_000, 4)
    return _plain(nn.BoxDecoder, OPS.decode_boxes, tuple(t.to(settings.device) for t in tensors))


def _shuffle(layer: Any, op: Any, settings: Settings) -> Subject:
    return _plain(layer, op, (torch.randn(1, 12, 270, 480, device=settings.device),), 2)


def _anchor_head(settings: Settings) -> Subject:
    anchors, scores = objects_batch(settings, 8, None)
    logits, deltas = scores.logit(), 0.1 * torch.randn_like(anchors)
    options = {"activation": "sigmoid", "coding": "delta"}
    bare = partial(OPS.detect, deltas, logits, 0.5, 0.05, 100, anchors, **options)
    return nn.DetectionPostProcess(), (logits, deltas, anchors), bare


def _yolo_head(settings: Settings) -> Subject:
    boxes, scores = objects_batch(settings, 8, None)
    output = torch.cat([box_convert(boxes, "xyxy", "cxcywh"), scores], 2).mT.contiguous()
    views = output.mT[..., :4], output.mT[..., 4:]
    bare = partial(OPS.detect, *views, 0.45, 0.25, 300, multi_label=False, coding="cxcywh")
    return nn.YoloPostProcess(scores.shape[2]), (output,), bare


SUBJECTS: dict[str, Callable[[Settings], Subject]] = {
    "NMS": lambda settings: _plain(nn.NMS, OPS.nms, _crowd(settings), 0.5),
    "BatchedNMS": lambda settings: _plain(
        nn.BatchedNMS, OPS.batched_nms, pairs_over(settings, 0, 0.02), 0.6
    ),
    "SoftNMS": lambda settings: _plain(nn.SoftNMS, OPS.soft_nms, _crowd(settings)),
    "MultiClassNMS": lambda settings: _plain(
        nn.MultiClassNMS, OPS.multiclass_nms, objects_batch(settings, 8, None), 0.6, 0.05, 100
    ),
    "BoxDecoder": _decoder,
    "PixelShuffle": partial(_shuffle, nn.PixelShuffle, OPS.pixel_shuffle),
    "PixelUnshuffle": partial(_shuffle, nn.PixelUnshuffle, OPS.pixel_unshuffle),
    "DetectionPostProcess": _anchor_head,
    "YoloPostProcess": _yolo_head,
}
