"""Detections for a batch of images in one call."""

from typing import NamedTuple, cast, no_type_check

import torch
from torch import Tensor
from torch.utils._pytree import _register_namedtuple

from torchops._native import native
from torchops.masks import Masks, unpack_masks

_multiclass_nms = native("multiclass_nms", tensor_thresholds=True)


class Detections(NamedTuple):
    """Each image's detections, best first, padded to a fixed number K.

    Past an image's count, boxes and scores are 0, and labels and indices -1.
    """

    boxes: Tensor  # [B, K, 4]
    scores: Tensor  # [B, K]
    labels: Tensor  # [B, K]
    indices: Tensor  # [B, K]: which of the N input boxes, for gathering masks or keypoints
    counts: Tensor  # [B]


class MaskDetections(NamedTuple):
    """`Detections`, and for each image K masks of its own size. Past its count they are empty."""

    boxes: Tensor
    scores: Tensor
    labels: Tensor
    indices: Tensor
    counts: Tensor
    masks: list[Masks]


class KeypointDetections(NamedTuple):
    """`Detections`, and P keypoints for each. Past an image's count they are 0."""

    boxes: Tensor
    scores: Tensor
    labels: Tensor
    indices: Tensor
    counts: Tensor
    keypoints: Tensor  # [B, K, P, 2 or 3]: x, y and perhaps a confidence


# torch.export.save stores the type of a program's result by this name.
for _result in (Detections, MaskDetections, KeypointDetections):
    _register_namedtuple(_result, serialized_type_name=f"torchops.{_result.__name__}")


# TorchScript takes a named tuple that comes from Python for a plain one, if it is part of a union.
_Fields = tuple[Tensor, Tensor, Tensor, Tensor, Tensor]
_MaskFields = tuple[Tensor, Tensor, Tensor, Tensor, Tensor, list[tuple[Tensor, int]]]
_KeypointFields = tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]
_Named = Detections | MaskDetections | KeypointDetections
AnyDetections = _Named | _Fields | _MaskFields | _KeypointFields


def to_dicts(detections: AnyDetections, indices: bool = False) -> list[dict[str, Tensor]]:
    """Each image's `boxes`, `scores` and `labels` unpadded, as torchvision and torchmetrics use.

    These are views. Reading the counts waits for an accelerator, once.

    Args:
        detections: their masks, if any, come as bool `masks` `[n, H, W]`, and their keypoints as
            `keypoints` `[n, P, 3]`, whose third value is 1 if the head gives none.
        indices: add `indices`, which of the input boxes each detection is.
    """
    found = _named(detections) if torch.jit.is_scripting() else cast(_Named, detections)
    if isinstance(found, MaskDetections):
        boxes, scores, labels, rows, counts, masks = found
        images = _unpadded(Detections(boxes, scores, labels, rows, counts), indices)
        for i, image in enumerate(images):
            bits, width = masks[i]
            image["masks"] = unpack_masks(Masks(bits[: image["boxes"].shape[0]], width))
    elif isinstance(found, KeypointDetections):
        boxes, scores, labels, rows, counts, keypoints = found
        images = _unpadded(Detections(boxes, scores, labels, rows, counts), indices)
        triples = torch.cat([keypoints, torch.ones_like(keypoints[..., :1])], 3)[..., :3]
        for i, image in enumerate(images):
            image["keypoints"] = triples[i, : image["boxes"].shape[0]]
    else:
        images = _unpadded(found, indices)
    return images


@no_type_check  # Only TorchScript's isinstance takes such types.
def _named(fields: AnyDetections) -> _Named:
    if isinstance(fields, MaskDetections):
        return fields
    if isinstance(fields, _MaskFields):
        boxes, scores, labels, indices, counts, pairs = fields
        masks = [Masks(bits, width) for bits, width in pairs]
        return MaskDetections(boxes, scores, labels, indices, counts, masks)
    if isinstance(fields, _KeypointFields):
        return KeypointDetections(*fields)
    return Detections(*fields)


def _unpadded(detections: Detections, with_indices: bool) -> list[dict[str, Tensor]]:
    boxes, scores, labels, indices, counts = detections
    fields = {"boxes": boxes, "scores": scores, "labels": labels}
    if with_indices:
        fields["indices"] = indices
    return [
        {name: values[i, :count] for name, values in fields.items()}
        for i, count in enumerate(integers_in(counts))
    ]


def integers_in(values: Tensor) -> list[int]:
    """`tolist`, but a trace would freeze numbers, so it gets tensors."""
    if torch.jit.is_scripting():
        numbers: list[int] = values.tolist()
        return numbers
    return cast(list[int], values.cpu().unbind() if torch.jit.is_tracing() else values.tolist())


def multiclass_nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float | None,
    score_threshold: float | None,
    max_output: int,
    class_agnostic: bool = False,
    multi_label: bool = True,
    pre_nms_top_k: int | None = None,
    max_per_class: int | None = None,
    class_thresholds: Tensor | None = None,
) -> Detections:
    """Thresholds, ranks and suppresses the (box, class) pairs of each image.

    Equal scores rank by box, then by class.

    Args:
        boxes: `[B, N, 4]`, or `[B, N, C, 4]` with a box per class.
        scores: `[B, N, C]`. A transposed view of `[B, C, N]` is read where it lies.
        iou_threshold: a pair goes when its IoU with a kept one of its class is above this.
            None suppresses nothing.
        score_threshold: only pairs that score above it take part.
        max_output: K, the most detections per image.
        class_agnostic: let different classes suppress each other.
        multi_label: if false, a box takes part only with its best class.
        pre_nms_top_k: admit only this many of each image's best pairs.
        max_per_class: of the pairs that suppression leaves, report only this many per class.
        class_thresholds: `[C]`, replaces `score_threshold` class by class.
    """
    kept_boxes, kept_scores, labels, indices, counts = _multiclass_nms(
        boxes,
        scores,
        iou_threshold,
        score_threshold,
        max_output,
        class_agnostic,
        multi_label,
        pre_nms_top_k,
        max_per_class,
        class_thresholds,
    )
    return Detections(kept_boxes, kept_scores, labels, indices, counts)
