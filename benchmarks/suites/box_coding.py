"""The box coders against torchvision's BoxCoder and, on a GPU, against a copy."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torchvision.models.detection._utils import BoxCoder

import torchops
from benchmarks.case import Case, Contender, Settings, Target, Trial
from benchmarks.checks import box_coding as reference
from benchmarks.checks.compare import close
from benchmarks.peers.pytorch import as_yardstick, device_copy, eager_and_compiled
from benchmarks.workloads.shapes import scattered

CODER = BoxCoder((1.0, 1.0, 1.0, 1.0))
IMAGE_SIZE = (1000, 1000)
BOXES_SCALE, DELTAS_SCALE, DELTAS_ZERO_POINT = 0.125, 0.01, 128
# (boxes, classes). Those for a GPU are far larger than its cache.
CPU_SHAPES = [(1_000, 1), (1_000, 91), (200_000, 1)]
CUDA_SHAPES = [(16_000_000, 1), (200_000, 91)]

same_boxes = partial(close, atol=1e-2)


def cases(op: str, settings: Settings) -> Iterator[Case]:
    target = Target(0.85, "copy") if settings.cuda else Target(4, "compiled BoxCoder")
    for count, classes in CUDA_SHAPES if settings.cuda else CPU_SHAPES:
        build = partial(_trial, op, count, classes, settings.device)
        yield Case(f"{count:,}x{classes}", build, target, headline=op == "decode_boxes", effort=0.7)


def _trial(op: str, count: int, classes: int, device: torch.device) -> Trial:
    boxes = scattered(count).clamp(min=0).to(device)
    deltas = 0.3 * torch.randn(count, 4 * classes, device=device)
    trial = TRIALS[op](boxes, deltas)
    if device.type != "cuda":
        return trial
    # Bytes of each box coordinate, and of each delta with its output.
    box_bytes, delta_bytes = (2, 3) if op == "bbox_transform_quantized" else (4, 8)
    copy = device_copy(boxes.numel() * box_bytes + deltas.numel() * delta_bytes, device)
    # The copy is the yardstick here, so no time goes on compiling.
    return replace(trial, peers=[*(peer for peer in trial.peers if not peer.compiles), copy])


def _decode_boxes(boxes: Tensor, deltas: Tensor) -> Trial:
    return Trial(
        Contender("torchops", partial(torchops.decode_boxes, boxes, deltas)),
        eager_and_compiled("BoxCoder", CODER.decode_single, deltas, boxes),
        verify=lambda answer: same_boxes(answer, CODER.decode_single(deltas, boxes)),
        compare=same_boxes,
    )


def _encode_boxes(boxes: Tensor, deltas: Tensor) -> Trial:
    targets = CODER.decode_single(deltas, boxes)
    # BoxCoder encodes one target for each box.
    flat = (targets.view(-1, 4), boxes.repeat_interleave(deltas.shape[1] // 4, 0))
    return Trial(
        Contender("torchops", partial(torchops.encode_boxes, boxes, targets)),
        eager_and_compiled("BoxCoder", CODER.encode_single, *flat),
        verify=lambda answer: close(answer, CODER.encode_single(*flat).view_as(deltas), atol=1e-4),
        compare=lambda theirs, ours: close(theirs.reshape_as(ours), ours, atol=1e-4),
    )


def _bbox_transform(boxes: Tensor, deltas: Tensor) -> Trial:
    return Trial(
        Contender("torchops", partial(torchops.bbox_transform, boxes, deltas, _image_size(boxes))),
        _decoder_yardsticks(boxes, deltas),
        verify=lambda answer: same_boxes(
            answer, reference.bbox_transform(boxes, deltas, IMAGE_SIZE)
        ),
        compare=same_boxes,
    )


def _bbox_transform_quantized(boxes: Tensor, deltas: Tensor) -> Trial:
    box_steps = (boxes / BOXES_SCALE).round()
    delta_steps = (deltas / DELTAS_SCALE).round().clamp(-DELTAS_ZERO_POINT, 255 - DELTAS_ZERO_POINT)
    call = partial(
        torchops.bbox_transform_quantized,
        box_steps.to(torch.uint16),
        (delta_steps + DELTAS_ZERO_POINT).to(torch.uint8),
        BOXES_SCALE,
        0,
        DELTAS_SCALE,
        DELTAS_ZERO_POINT,
        _image_size(boxes),
    )
    exact = reference.bbox_transform(
        box_steps * BOXES_SCALE, delta_steps * DELTAS_SCALE, IMAGE_SIZE
    )
    return Trial(
        Contender("torchops", call),
        _decoder_yardsticks(boxes, deltas),
        verify=lambda answer: close(answer.float(), exact / BOXES_SCALE, atol=0.51),
        compare=same_boxes,
    )


def _decoder_yardsticks(boxes: Tensor, deltas: Tensor) -> list[Contender]:
    """BoxCoder has another pixel convention and does not clip, so it does a little less."""
    peers = eager_and_compiled("BoxCoder", CODER.decode_single, deltas, boxes)
    return [as_yardstick(peer) for peer in peers]


def _image_size(boxes: Tensor) -> Tensor:
    return torch.tensor(IMAGE_SIZE, device=boxes.device)


TRIALS = {
    "decode_boxes": _decode_boxes,
    "encode_boxes": _encode_boxes,
    "bbox_transform": _bbox_transform,
    "bbox_transform_quantized": _bbox_transform_quantized,
}
