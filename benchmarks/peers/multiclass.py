"""Peers of `multiclass_nms`. Answers are compared as flat positions in the scores [B,N,C]."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torchvision
from torch import Tensor

from benchmarks.case import Contender
from benchmarks.peers import runtimes
from benchmarks.peers.optional import is_installed

# The customary cut, without which the loop takes seconds at a low score threshold.
MOST_CANDIDATES = 30_000


def multiclass_nms_peers(
    boxes: Tensor, scores: Tensor, iou_threshold: float, score_threshold: float, cap: int
) -> list[Contender]:
    loop = partial(
        torchvision_loop, boxes, scores.contiguous(), iou_threshold, score_threshold, cap
    )
    peers = [Contender("torchvision", loop, partial(_read_loop, scores))]
    if boxes.is_cuda:
        return peers
    # The runtimes can only cap each class. Their transposed scores and the final cut are not timed.
    by_class = scores.transpose(1, 2).contiguous().numpy()
    arguments = (boxes.numpy(), by_class, cap, iou_threshold, score_threshold)
    read = partial(_read_runtime, scores, cap)
    if is_installed("openvino"):
        peers.append(Contender("OpenVINO", runtimes.openvino_nms(*arguments), read))
    if is_installed("onnxruntime") and is_installed("onnx"):
        peers.append(Contender("ONNX Runtime", runtimes.onnxruntime_nms(*arguments), read))
    return peers


def torchvision_loop(
    boxes: Tensor, scores: Tensor, iou_threshold: float, score_threshold: float, cap: int
) -> list[tuple[Tensor, Tensor, Tensor, Tensor]]:
    """Each image's kept boxes, scores, labels and indices, as detectors compute them today."""
    detections = []
    for image_boxes, image_scores in zip(boxes, scores, strict=True):
        rows, labels = torch.where(image_scores > score_threshold)
        values = image_scores[rows, labels]
        if len(values) > MOST_CANDIDATES:
            values, best = values.topk(MOST_CANDIDATES, sorted=False)
            rows, labels = rows[best], labels[best]
        candidates = image_boxes[rows]
        keep = torchvision.ops.batched_nms(candidates, values, labels, iou_threshold)[:cap]
        detections.append((candidates[keep], values[keep], labels[keep], rows[keep]))
    return detections


def detected_positions(scores: Tensor, detections: Sequence[Tensor]) -> Tensor:
    """Our own answer in the form that the peers' are read into."""
    _, _, labels, indices, _ = detections
    images = torch.arange(len(scores), device=scores.device)[:, None]
    return _positions(scores, images, indices, labels)[indices >= 0]


def _read_loop(scores: Tensor, detections: Sequence[Sequence[Tensor]]) -> Tensor:
    return torch.cat(
        [
            _positions(scores, image, rows, labels)
            for image, (_, _, labels, rows) in enumerate(detections)
        ]
    )


def _read_runtime(scores: Tensor, cap: int, output: Any) -> Tensor:
    images, labels, rows = torch.from_numpy(runtimes.kept_rows(output)).T
    order = scores[images, rows, labels].argsort(descending=True, stable=True)
    positions = _positions(scores, images, rows, labels)[order]
    return torch.cat([positions[images[order] == image][:cap] for image in range(len(scores))])


def _positions(scores: Tensor, images: Tensor | int, rows: Tensor, labels: Tensor) -> Tensor:
    return (images * scores.shape[1] + rows) * scores.shape[2] + labels
