"""`nms` on detector output, and on the arrangements that defeat spatial indexes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

import torchops
from benchmarks.case import Case, Contender, Settings, Target, Trial
from benchmarks.checks.compare import same_selection
from benchmarks.checks.suppression import check_nms
from benchmarks.peers.pytorch import ROUND_TRIP, round_trip
from benchmarks.peers.suppression import nms_peers
from benchmarks.suites.growth import TENTH
from benchmarks.workloads import shapes
from benchmarks.workloads.pictures import (
    Workload,
    boxes_over,
    corner_of,
    single_pictures,
    tiled_crowd,
)

IOU_THRESHOLD = 0.5
ONE_THREAD = "one thread"
CUDA_SWITCHES = (512, 24_576)
HARD_SHAPES = {
    "one pile": (shapes.one_pile, 20_000),
    "nested": (shapes.nested, 10_000),
    "long and thin": (shapes.long_and_thin, 5_000),
    "one far outlier": (shapes.one_far_outlier, 8_000),
    "sizes 1 to 10,000": (shapes.four_orders_of_size, 8_000),
    "all disjoint": (shapes.all_disjoint, 8_000),
}


def cases(settings: Settings) -> Iterator[Case]:
    if settings.cuda:
        targets = [Target(3)] * 5 + [Target(20)]
    else:
        targets = [Target(4, "torchvision"), Target(5), Target(6), Target(6), *[Target(30)] * 2]
    for workload, target in zip(single_pictures(settings), targets, strict=False):
        yield Case(workload.name, partial(_trial, workload), target, headline=True)
    large, huge = tiled_crowd(settings, 4, 4), tiled_crowd(settings, 10, 16)
    yield Case(large.name, partial(_trial, large), targets[-1], headline=True, measure_memory=True)
    linear = Target(15 if settings.cuda else 13, TENTH, at_most=True)
    yield Case(huge.name, partial(_growth_trial, huge, large), linear, measure_memory=True)
    for workload in [large, huge] if torch.get_num_threads() > 1 and not settings.cuda else []:
        build = partial(_threads_trial, workload)
        yield Case(f"{workload.name}, on threads", build, Target(1.6, ONE_THREAD))


def switch_cases(settings: Settings) -> Iterator[Case]:
    """Either side of the sizes at which the CUDA engine changes its method."""
    for size in CUDA_SWITCHES if settings.cuda else ():
        for count in (size // 2, size, size + 1, 2 * size):
            workload = corner_of(tiled_crowd(settings, 3, 3), count)
            yield Case(workload.name, partial(_trial, workload), Target(1, ROUND_TRIP), effort=0.5)


def hard_shape_cases(settings: Settings) -> Iterator[Case]:
    target = Target(1, ROUND_TRIP if settings.cuda else None)
    for name, (arrange, count) in HARD_SHAPES.items():
        load = partial(_with_scores, arrange, count, settings.device)
        workload = Workload(f"{count:,} boxes, {name}", load)
        yield Case(workload.name, partial(_trial, workload), target, effort=0.5)
    # A high threshold keeps much of a pile, and every kept box then overlaps every other.
    pile = Workload(
        "8,000 boxes, one pile", partial(_with_scores, shapes.one_pile, 8_000, settings.device)
    )
    crowd = boxes_over(settings, "crowd", 0, 0.25)
    for workload, threshold in [
        (pile, 0.9),
        (crowd, 0.0),
        (crowd, 0.1),
        (crowd, 0.9),
        (crowd, 1.0),
    ]:
        build = partial(_trial, workload, threshold)
        yield Case(f"{workload.name}, IoU {threshold:g}", build, target, effort=0.5)


def _trial(workload: Workload, threshold: float = IOU_THRESHOLD) -> Trial:
    boxes, scores = workload.load()
    return Trial(
        Contender("torchops", partial(torchops.nms, boxes, scores, threshold)),
        nms_peers(boxes, scores, threshold) + round_trip(torchops.nms, boxes, scores, threshold),
        verify=lambda keep: check_nms(keep, boxes, scores, threshold),
        compare=same_selection,
    )


def _growth_trial(workload: Workload, tenth: Workload) -> Trial:
    trial = _trial(workload)
    smaller = partial(torchops.nms, *tenth.load(), IOU_THRESHOLD)
    return replace(trial, peers=[*trial.peers, Contender(TENTH, smaller, same_job=False)])


def _threads_trial(workload: Workload) -> Trial:
    trial, threads = _trial(workload), torch.get_num_threads()

    def on_one_thread() -> Tensor:
        torch.set_num_threads(1)
        keep: Tensor = trial.ours.call()
        torch.set_num_threads(threads)
        return keep

    return replace(trial, peers=[Contender(ONE_THREAD, on_one_thread, same_job=False)])


def _with_scores(
    arrange: Callable[[int], Tensor], count: int, device: torch.device
) -> tuple[Tensor, Tensor]:
    return arrange(count).to(device), ((torch.randperm(count) + 1) / count).to(device)
