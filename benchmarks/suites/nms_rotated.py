"""`nms_rotated` on seeded aerial scenes."""

from collections.abc import Iterator
from functools import partial

import torch

import torchops
from benchmarks.case import Case, Contender, Settings, Target, Trial
from benchmarks.checks.compare import same_selection
from benchmarks.checks.suppression import check_nms_rotated
from benchmarks.peers.suppression import nms_rotated_peers
from benchmarks.workloads.scenes import aerial

IOU_THRESHOLD = 0.5


def cases(settings: Settings) -> Iterator[Case]:
    for count in () if settings.cuda else (1_000, 4_000, 20_000):
        build = partial(_trial, count, settings.seed)
        yield Case(f"{count:,} boxes (seeded aerial)", build, Target(5), headline=count != 4_000)


def _trial(count: int, seed: int) -> Trial:
    arguments = (*aerial(count, torch.Generator().manual_seed(seed)), IOU_THRESHOLD)
    return Trial(
        Contender("torchops", partial(torchops.nms_rotated, *arguments)),
        nms_rotated_peers(*arguments),
        verify=lambda keep: check_nms_rotated(keep, *arguments),
        compare=same_selection,
    )
