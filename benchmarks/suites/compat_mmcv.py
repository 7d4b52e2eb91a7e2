"""mmcv's interface, beside the same `dets, inds` put together from torchvision."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
import torchvision.ops as tv
from torch import Tensor

from benchmarks.case import Case, Contender, Settings, Target, Trial
from benchmarks.checks.compare import same_selection
from benchmarks.workloads.pictures import boxes_over, pairs_over
from torchops.compat import mmcv

IOU_THRESHOLD = 0.5


def cases(settings: Settings) -> Iterator[Case]:
    few, many = boxes_over(settings, "objects", 1, 0.25), boxes_over(settings, "crowd", 0, 0.25)
    pairs = partial(pairs_over, settings, 0, 0.05)
    for name, build in [
        (f"nms, {few.name}", partial(_trial, "nms", few.load)),
        (f"nms, {many.name}", partial(_trial, "nms", many.load)),
        ("batched_nms, pairs (objects > 0.05)", partial(_trial, "batched_nms", pairs)),
    ]:
        yield Case(name, build, Target(1), effort=0.5)


def _trial(name: str, load: Callable[[], tuple[Tensor, ...]]) -> Trial:
    tensors = load()
    boxes, scores = tensors[:2]
    option = IOU_THRESHOLD if name == "nms" else {"type": "nms", "iou_threshold": IOU_THRESHOLD}

    def from_torchvision() -> tuple[Tensor, Tensor]:
        keep = getattr(tv, name)(*tensors, IOU_THRESHOLD)
        return torch.cat([boxes[keep], scores[keep, None]], 1), keep

    return Trial(
        Contender("torchops", partial(getattr(mmcv, name), *tensors, option)),
        [Contender("torchvision", from_torchvision)],
        verify=lambda answer: same_selection(answer[1], from_torchvision()[1]),
        compare=lambda theirs, ours: same_selection(theirs[1], ours[1]),
    )
