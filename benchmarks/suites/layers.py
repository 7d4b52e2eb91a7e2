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
from benchmarks.workloads import yolo
from benchmarks.workloads.pictures import boxes_over, objects_batch, pairs_over
from benchmarks.workloads.shapes import scattered
from torchops import nn

BARE_OP = "the bare op"
LAYER_ROUTES = {"eager": lambda layer: layer, **ROUTES}
OPS = torch.ops.detops

# The layer, its tensors, and the op's call that does the same.
Subject = tuple[torch.nn.Module, tuple[Tensor, ...], Callable[[], Any]]


def cases(settings: Settings) -> Iterator[Case]:
    for name, route in product(SUBJECTS | LONGER_HEADS, LAYER_ROUTES):
        target = Target(1.5, BARE_OP, at_most=True) if name in SUBJECTS else None
        yield Case(f"{name}, {route}", partial(_trial, name, route, settings), target, effort=0.25)


def _trial(name: str, route: str, settings: Settings) -> Trial:
    layer, tensors, bare = (SUBJECTS | LONGER_HEADS)[name](settings)
    call = partial(LAYER_ROUTES[route](layer), *tensors)
    return Trial(
        Contender("torchops", call, compiles=route != "eager"),
        [Contender(BARE_OP, bare, same_job=False)],
        # The ops' own suites check their answers.
        verify=(lambda answer: _same(answer, bare())) if name in SUBJECTS else None,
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


def _yolo_task(task: str, layer: Any, settings: Settings) -> Subject:
    """The bare op only selects the boxes."""
    generator = torch.Generator().manual_seed(settings.seed)
    output, prototypes = (t.to(settings.device) for t in yolo.head_output(task, 15, 20, generator))
    size, letterbox = torch.tensor([720, 1280]), nn.letterbox_for((720, 1280), yolo.INPUT_SIZE)
    others = {"segment": (prototypes, size), "pose": (size,), "obb": ()}[task]
    views = output.mT[..., :4], output.mT[..., 4:19]
    bare = partial(OPS.detect, *views, 0.45, 0.25, 300, multi_label=False, coding="cxcywh")
    return layer(15), (output, *others, letterbox), bare


def _detr_head(settings: Settings) -> Subject:
    logits, boxes = (torch.randn(2, 300, n, device=settings.device) for n in (80, 4))
    tensors = 2 * logits - 5, boxes.sigmoid(), torch.tensor([480, 640])
    options = {"activation": "sigmoid", "coding": "cxcywh"}
    bare = partial(OPS.detect, tensors[1], tensors[0], None, 0.5, 300, **options)
    return nn.DetrPostProcess(0.5, 300, "sigmoid"), tensors, bare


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
# These go on from their op's result, so their answers differ from its.
LONGER_HEADS: dict[str, Callable[[Settings], Subject]] = {
    "YoloSegmentPostProcess": partial(_yolo_task, "segment", nn.YoloSegmentPostProcess),
    "YoloPosePostProcess": partial(_yolo_task, "pose", nn.YoloPosePostProcess),
    "YoloOrientedPostProcess": partial(_yolo_task, "obb", nn.YoloOrientedPostProcess),
    "DetrPostProcess": _detr_head,
}
