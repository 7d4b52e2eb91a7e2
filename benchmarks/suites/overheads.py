"""What each way of calling, and each kind of tensor, costs the functions not in `interfaces`.

The yardstick is our own plain call, which each function's suite checks and times beside its peers.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import torch

import torchops
from benchmarks.case import Case, Contender, Settings, Target, Trial
from benchmarks.suites.interfaces import PLAIN_CALL, ROUTES, TENSOR_KINDS, map_floats
from benchmarks.workloads import masks
from benchmarks.workloads.pictures import boxes_over
from benchmarks.workloads.scenes import aerial
from benchmarks.workloads.shapes import scattered

# From the settings and whether the input is to be large.
Arguments = Callable[[Settings, bool], tuple[Any, ...]]


def _detections(settings: Settings, large: bool) -> tuple[Any, ...]:
    return (*boxes_over(settings, "crowd" if large else "objects", 0, 0.2).load(), 0.4)


def _rotated(settings: Settings, large: bool) -> tuple[Any, ...]:
    return (*aerial(6_000 if large else 40, torch.Generator().manual_seed(settings.seed)), 0.4)


def _pairs(_: Settings, large: bool) -> tuple[Any, ...]:
    return tuple(scattered(50_000 if large else 30) for _ in range(2))


def _scale(large: bool) -> tuple[int, masks.Size]:
    return (40, (600, 900)) if large else (2, (90, 120))


def _logits(settings: Settings, large: bool) -> tuple[Any, ...]:
    count, size = _scale(large)
    return masks.logits(settings, count), size


def _prototypes(settings: Settings, large: bool) -> tuple[Any, ...]:
    count, size = _scale(large)
    head = masks.prototype_head(settings, count, size)
    return head.coefficients, head.prototypes, head.boxes, size, head.region


def _rois(settings: Settings, large: bool) -> tuple[Any, ...]:
    count, size = _scale(large)
    return *masks.roi_masks(settings, count, size), size


def _heatmaps(settings: Settings, large: bool) -> tuple[Any, ...]:
    count, size = _scale(large)
    maps = masks.bumps(count * 17, 56, 0.1).unflatten(0, (count, 17))
    return maps, masks.roi_masks(settings, count, size)[1]


def _dense(settings: Settings, large: bool) -> tuple[Any, ...]:
    return (masks.dense(settings, *_scale(large)).float(),)


def _scored_masks(settings: Settings, large: bool) -> tuple[Any, ...]:
    count, size = _scale(large)
    return torchops.pack_masks(masks.dense(settings, count, size)), torch.rand(count), 0.6


SUBJECTS: dict[str, Arguments] = {
    **dict.fromkeys(
        ["soft_nms", "nms_match", "merge_boxes", "fast_nms", "fuse_boxes"], _detections
    ),
    "nms_rotated": _rotated,
    **dict.fromkeys(["encode_boxes", "complete_box_iou_loss"], _pairs),
    "resize_masks": _logits,
    "decode_masks": _prototypes,
    **dict.fromkeys(["paste_masks", "paste_masks_in_image"], _rois),
    "heatmaps_to_keypoints": _heatmaps,
    "pack_masks": _dense,
    "mask_nms": _scored_masks,
}


def cases(settings: Settings) -> Iterator[Case]:
    for op, size, variant in product(SUBJECTS, ("tiny", "large"), (*ROUTES, *TENSOR_KINDS)):
        if not settings.cuda:
            build = partial(_trial, op, size == "large", variant, settings)
            target = Target(3, PLAIN_CALL, at_most=True)
            yield Case(f"{op}, {size}, {variant}", build, target, effort=0.15)


def _trial(op: str, large: bool, variant: str, settings: Settings) -> Trial:
    function, plain = getattr(torchops, op), SUBJECTS[op](settings, large)
    if variant in ROUTES:
        call = partial(ROUTES[variant](function), *plain)
    else:
        call = partial(function, *map_floats(TENSOR_KINDS[variant], plain))
    return Trial(
        Contender("torchops", call, compiles=variant in ROUTES),
        [Contender(PLAIN_CALL, partial(function, *plain), same_job=False)],
    )
