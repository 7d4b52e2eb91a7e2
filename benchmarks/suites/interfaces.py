"""Whether the lead survives each way of calling an op, and each kind of tensor.

A row times one such variant beside the usual peer, called the same way where it can be, and
beside our plain call: the Python function on contiguous float32.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import torch
import torchvision
from torch import Tensor

import torchops
from benchmarks.case import Case, Contender, Settings, Target, Trial
from benchmarks.checks import suppression
from benchmarks.checks.compare import close, same_selection
from benchmarks.peers.multiclass import torchvision_loop
from benchmarks.suites.box_coding import CODER
from benchmarks.workloads.pictures import boxes_over, objects_batch, pairs_over
from benchmarks.workloads.shapes import scattered

ROUTES: dict[str, Callable[[Callable[..., Any]], Callable[..., Any]]] = {
    "TorchScript": lambda function: torch.jit.script(function),
    "torch.compile": lambda function: torch.compile(function, fullgraph=True, dynamic=False),
}
TENSOR_KINDS: dict[str, Callable[[Tensor], Tensor]] = {
    "float16": lambda tensor: tensor.half(),
    "float64": lambda tensor: tensor.double(),
    # Every second element of a wider tensor.
    "strided": lambda tensor: torch.stack([tensor, tensor], -1)[..., 0],
}
PLAIN_CALL = "our plain call"
VARIANTS = ("torch.ops.detops", *ROUTES, *TENSOR_KINDS)


@dataclass(frozen=True)
class Subject:
    # The op's arguments, large or tiny.
    arguments: Callable[[Settings, bool], tuple[Any, ...]]
    # Takes the same arguments.
    peer: Callable[..., Any]
    # Takes our answer and the arguments. None compares with the peer's values.
    check: Callable[..., str | None] | None = None
    # Compiling the others takes seconds a row, and their own suites do it.
    peer_follows_route: bool = False


def cases(settings: Settings) -> Iterator[Case]:
    if settings.cuda:
        return
    for op, size, variant in product(SUBJECTS, ("tiny", "large"), VARIANTS):
        build = partial(_trial, op, size == "large", variant, settings)
        yield Case(f"{op}, {size}, {variant}", build, Target(1), effort=0.25)


def _trial(op: str, large: bool, variant: str, settings: Settings) -> Trial:
    subject, function = SUBJECTS[op], getattr(torchops, op)
    plain = subject.arguments(settings, large)
    arguments = map_floats(TENSOR_KINDS[variant], plain) if variant in TENSOR_KINDS else plain
    # We compute half precision in float32, and torchvision's `nms` takes nothing less.
    widened = map_floats(Tensor.float, arguments) if variant == "float16" else arguments

    ours, peer = function, subject.peer
    if variant == "torch.ops.detops":
        ours = getattr(torch.ops.detops, op)
    elif variant in ROUTES:
        ours = ROUTES[variant](function)
        peer = ROUTES[variant](peer) if subject.peer_follows_route else peer

    def verify(answer: Any) -> str | None:
        if subject.check:
            return subject.check(answer, *widened)
        return close(answer, subject.peer(*widened), atol=1e-3)

    def compare(theirs: Any, answer: Any) -> str | None:
        if op == "multiclass_nms":
            return same_selection(
                torch.cat([each[3] for each in theirs]), answer[3][answer[3] >= 0]
            )
        return same_selection(theirs, answer) if subject.check else close(answer, theirs, 1e-3)

    return Trial(
        Contender("torchops", partial(ours, *arguments), compiles=variant in ROUTES),
        [
            Contender(PLAIN_CALL, partial(function, *plain), same_job=False),
            Contender("torchvision or ATen", partial(peer, *widened), compiles=variant in ROUTES),
        ],
        verify,
        compare,
    )


def map_floats(convert: Callable[[Tensor], Tensor], arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(
        convert(value) if isinstance(value, Tensor) and value.is_floating_point() else value
        for value in arguments
    )


def _nms_arguments(settings: Settings, large: bool) -> tuple[Any, ...]:
    return (*boxes_over(settings, "crowd" if large else "objects", 0, 0.25).load(), 0.45)


def _batched_nms_arguments(settings: Settings, large: bool) -> tuple[Any, ...]:
    return (*pairs_over(settings, 3, 0.02 if large else 0.25), 0.7)


def _multiclass_nms_arguments(settings: Settings, large: bool) -> tuple[Any, ...]:
    batch = objects_batch(settings, 8, None) if large else objects_batch(settings, 1, 100)
    return (*batch, 0.7, 0.1 if large else 0.01, 300 if large else 10)


def _decode_boxes_arguments(settings: Settings, large: bool) -> tuple[Any, ...]:
    count = 120_000 if large else 20
    return scattered(count), 0.3 * torch.randn(count, 4)


def _box_iou_arguments(settings: Settings, large: bool) -> tuple[Any, ...]:
    return (scattered(900), scattered(1_100)) if large else (scattered(10), scattered(13))


def _pixel_shuffle_arguments(settings: Settings, large: bool) -> tuple[Any, ...]:
    return torch.randn(1, 12, *((270, 481) if large else (9, 11))), 2


def _decode_with_box_coder(boxes: Tensor, deltas: Tensor) -> Tensor:
    return CODER.decode_single(deltas, boxes)


def _aten_pixel_shuffle(image: Tensor, factor: int) -> Tensor:
    return torch.pixel_shuffle(image, factor)


SUBJECTS = {
    "nms": Subject(_nms_arguments, torchvision.ops.nms, suppression.check_nms, True),
    "batched_nms": Subject(
        _batched_nms_arguments, torchvision.ops.batched_nms, suppression.check_batched_nms
    ),
    "multiclass_nms": Subject(
        _multiclass_nms_arguments, torchvision_loop, suppression.check_multiclass_nms
    ),
    "decode_boxes": Subject(_decode_boxes_arguments, _decode_with_box_coder),
    "box_iou": Subject(_box_iou_arguments, torchvision.ops.box_iou),
    "pixel_shuffle": Subject(
        _pixel_shuffle_arguments, _aten_pixel_shuffle, peer_follows_route=True
    ),
}
