"""`multiclass_nms` on a batch of everyday scenes, with the scores in either layout."""

from collections.abc import Iterator
from functools import partial

import torchops
from benchmarks.case import Case, Contender, Settings, Target, Trial
from benchmarks.checks.compare import same_selection
from benchmarks.checks.suppression import check_multiclass_nms
from benchmarks.peers.multiclass import detected_positions, multiclass_nms_peers
from benchmarks.peers.pytorch import round_trip
from benchmarks.workloads.pictures import objects_batch

IOU_THRESHOLD, MAX_OUTPUT = 0.6, 100
CUDA_LEADS = {1: 5, 32: 20}  # By batch size.


def cases(settings: Settings) -> Iterator[Case]:
    for size, anchors in [(1, 8_400), (32, 8_400)] if settings.cuda else [(4, None)]:
        name = f"{size}x{anchors:,}x80" if anchors else f"batch of {size}"
        for threshold, lead in [(0.25, 6), (0.05, 6), (0.001, 160)]:
            for transposed in (False, True):
                yield Case(
                    f"{name} (objects > {threshold}){', transposed' if transposed else ''}",
                    partial(_trial, settings, size, anchors, threshold, transposed),
                    Target(CUDA_LEADS[size] if settings.cuda else lead),
                    headline=not transposed,
                )


def _trial(
    settings: Settings, size: int, anchors: int | None, threshold: float, transposed: bool
) -> Trial:
    boxes, scores = objects_batch(settings, size, anchors)
    reading = Contender("reading the scores", scores.sum, same_job=False)
    if transposed:
        scores = scores.transpose(1, 2).contiguous().transpose(1, 2)
    arguments = (boxes, scores, IOU_THRESHOLD, threshold, MAX_OUTPUT)
    return Trial(
        Contender("torchops", partial(torchops.multiclass_nms, *arguments)),
        [
            *multiclass_nms_peers(*arguments),
            reading,
            *round_trip(torchops.multiclass_nms, *arguments),
        ],
        verify=lambda answer: check_multiclass_nms(answer, *arguments),
        compare=lambda theirs, ours: same_selection(theirs, detected_positions(scores, ours)),
    )
