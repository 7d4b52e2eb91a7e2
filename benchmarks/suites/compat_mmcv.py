"""mmcv's interface, beside the same `dets, inds` put together from torchvision."""

from collections.abc import Iterator
from functools import partial

import torch
import torchvision.ops as tv
from torch import Tensor

from benchmarks.case import Case, Contender, Settings, Target, Trial
from benchmarks.checks.compare import same_selection
from benchmarks.workloads.pictures import Workload, boxes_over, pairs_over
from torchops.compat import mmcv

IOU_THRESHOLD = 0.5


def cases(settings: Settings) -> Iterator[Case]:
    for name, workload in [
        ("nms", boxes_over(settings, "objects", 1, 0.25)),
        ("nms", boxes_over(settings, "crowd", 0, 0.25)),
        ("batched_nms", pairs_over(settings, 0, 0.05)),
    ]:
        yield Case(
            f"{name}, {workload.name}", partial(_trial, name, workload), Target(1), effort=0.5
        )


def _trial(name: str, workload: Workload) -> Trial:
    tensors = workload.load()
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
