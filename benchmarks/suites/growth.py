"""How the time of each suppression op grows with ten times the boxes. `--seed` draws new scenes.

No peer finishes the larger of these, so they have no answer to check here. The tests check the
same scenes, smaller, against references.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

import torchops
from benchmarks.case import Case, Contender, Settings, Target, Trial
from benchmarks.workloads.sparse_scenes import NAMED, NESTED, Scene, random_scene

FEWER, RANDOM_SCENES = 10_000, 12
TENTH = "a tenth of the boxes"
LINEAR = Target(20, TENTH, at_most=True)

Op = Callable[[Tensor, Tensor], Any]


def _head(boxes: Tensor, scores: Tensor, **options: Any) -> Any:
    batch = boxes[None], scores[None, :, None]
    return torch.ops.detops.detect(*batch, 0.5, 0.05, len(boxes), **options)


def _head_of_many_levels(boxes: Tensor, scores: Tensor) -> Any:
    sizes = torch.full([len(boxes) // 4], 4)
    return _head(boxes, scores, level_sizes=sizes, suppress_by="level", top_k=3, top_k_per="level")


UPRIGHT: dict[str, Op] = {
    "nms": partial(torchops.nms, iou_threshold=0.5),
    "nms, IoS": partial(torchops.nms, iou_threshold=0.5, metric="ios"),
    "nms_match": partial(torchops.nms_match, iou_threshold=0.1),
    "fast_nms": partial(torchops.fast_nms, iou_threshold=0.7),
    "soft_nms, linear": torchops.soft_nms,
    "soft_nms, gaussian": partial(torchops.soft_nms, method="gaussian"),
    "fuse_boxes": torchops.fuse_boxes,
}
ROTATED: dict[str, Op] = {
    "nms_rotated": partial(torchops.nms_rotated, iou_threshold=0.3),
    "fast_nms, ProbIoU": partial(
        torchops.fast_nms, iou_threshold=0.7, metric="probiou", fmt="cxcywhr"
    ),
}
HEADS: dict[str, Op] = {
    "a gaussian head with class thresholds": partial(
        _head, method="gaussian", class_thresholds=torch.tensor([0.05])
    ),
    "a head of very many levels": _head_of_many_levels,
}
NEAR_1: dict[str, Op] = {
    f"{op.__name__}, IoU 0.99999": partial(op, iou_threshold=0.99999)
    for op in (torchops.nms, torchops.fast_nms, torchops.soft_nms, torchops.fuse_boxes)
}


def cases(settings: Settings) -> Iterator[Case]:
    seeds = range(settings.seed * RANDOM_SCENES, (settings.seed + 1) * RANDOM_SCENES)
    scenes = NAMED | {f"random scene {seed}": random_scene(seed) for seed in seeds}
    plan = [(name, scene, UPRIGHT | ROTATED) for name, scene in scenes.items()]
    plan += [("timestamps", NAMED["timestamps"], HEADS), ("nested", NESTED, NEAR_1)]
    for scene_name, scene, ops in [] if settings.cuda else plan:
        for name, op in ops.items():
            build = partial(_trial, op, scene, name in ROTATED, settings.seed)
            yield Case(f"{name}, {scene_name}", build, LINEAR, effort=0.2)


def _trial(op: Op, scene: Scene, rotated: bool, seed: int) -> Trial:
    many, few = (partial(op, *scene.draw(count, rotated, seed)) for count in (10 * FEWER, FEWER))
    return Trial(Contender("torchops", many), [Contender(TENTH, few, same_job=False)])
