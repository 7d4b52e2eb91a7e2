"""Output shapes, dtypes and strides for torch.compile and torch.export.

Arguments are checked by the real kernels, when the captured program runs.
"""

from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.library import get_ctx, register_fake

from torchops import _library  # noqa: F401  (defines the ops)


def _kept(boxes: Tensor, dtype: torch.dtype = torch.int64) -> Tensor:
    return boxes.new_empty([get_ctx().new_dynamic_size()], dtype=dtype)


def _coded_dtype(a: Tensor, b: Tensor) -> torch.dtype:
    if a.is_floating_point() or b.is_floating_point():
        return torch.promote_types(a.dtype, b.dtype)
    return torch.float64 if max(a.element_size(), b.element_size()) >= 4 else torch.float32


@register_fake("detops::nms")
@register_fake("detops::batched_nms")
@register_fake("detops::nms_rotated")
def _nms(boxes: Tensor, *_: Any, **__: Any) -> Tensor:
    return _kept(boxes)


@register_fake("detops::nms_match")
def _nms_match(boxes: Tensor, scores: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
    return _kept(boxes), scores.new_empty(scores.shape, dtype=torch.int64)


@register_fake("detops::merge_boxes")
def _merge_boxes(boxes: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
    keep = _kept(boxes)
    dtype = boxes.dtype if boxes.is_floating_point() else torch.float64
    return boxes.new_empty([keep.shape[0], 4], dtype=dtype), keep


@register_fake("detops::soft_nms")
def _soft_nms(boxes: Tensor, scores: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
    keep = _kept(boxes)
    return keep, scores.new_empty(keep.shape)


@register_fake("detops::nms_v4")
def _nms_v4(
    boxes: Tensor,
    scores: Tensor,
    max_output_size: int,
    iou_threshold: Tensor,
    scores_threshold: Tensor,
    pad_to_max_output_size: bool = False,
) -> tuple[Tensor, Tensor]:
    valid = boxes.new_empty([], dtype=torch.int32)
    if not pad_to_max_output_size:
        return _kept(boxes, torch.int32), valid
    return valid.new_empty([max_output_size]), valid


def _detections(
    scores: Tensor, max_output: int, box_dtype: torch.dtype, score_dtype: torch.dtype
) -> tuple[Tensor, ...]:
    size = [scores.shape[0], max_output]
    return (
        scores.new_empty([*size, 4], dtype=box_dtype),
        scores.new_empty(size, dtype=score_dtype),
        scores.new_empty(size, dtype=torch.int64),
        scores.new_empty(size, dtype=torch.int64),
        scores.new_empty(size[:1], dtype=torch.int64),
    )


@register_fake("detops::multiclass_nms")
def _multiclass_nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    score_threshold: float | None,
    max_output: int,
    *_: Any,
    **__: Any,
) -> tuple[Tensor, ...]:
    return _detections(scores, max_output, boxes.dtype, scores.dtype)


@register_fake("detops::detect")
def _detect(
    regression: Tensor,
    scores: Tensor,
    iou_threshold: float,
    score_threshold: float | None,
    max_output: int,
    anchors: Tensor | None = None,
    *_: Any,
    **__: Any,
) -> tuple[Tensor, ...]:
    box_dtype = _coded_dtype(regression, regression if anchors is None else anchors)
    return _detections(scores, max_output, box_dtype, _coded_dtype(scores, scores))


@register_fake("detops::decode_boxes")
@register_fake("detops::encode_boxes")
@register_fake("detops::bbox_transform")
def _coded(boxes: Tensor, values: Tensor, *_: Any, **__: Any) -> Tensor:
    return values.new_empty(values.shape, dtype=_coded_dtype(boxes, values))


@register_fake("detops::bbox_transform_quantized")
def _quantized(boxes: Tensor, deltas: Tensor, *_: Any, **__: Any) -> Tensor:
    return boxes.new_empty(deltas.shape)


@register_fake("detops::box_iou")
@register_fake("detops::generalized_box_iou")
@register_fake("detops::distance_box_iou")
@register_fake("detops::complete_box_iou")
def _pairwise(boxes1: Tensor, boxes2: Tensor, *_: Any, **__: Any) -> Tensor:
    leading = torch.broadcast_shapes(boxes1.shape[:-2], boxes2.shape[:-2])
    dtype = torch.float64 if torch.float64 in (boxes1.dtype, boxes2.dtype) else torch.float32
    return boxes1.new_empty([*leading, boxes1.shape[-2], boxes2.shape[-2]], dtype=dtype)


@register_fake("detops::_iou_gradients")
def _iou_gradients(op: str, boxes1: Tensor, boxes2: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return boxes1.new_empty(boxes1.shape), boxes2.new_empty(boxes2.shape)


def _shuffled(input: Tensor, channels: int, height: int, width: int) -> Tensor:
    # At the top of the file, this would make every import of torchops load SymPy.
    from torch.fx.experimental.symbolic_shapes import guard_or_false

    channels_last = (
        input.device.type == "cpu"
        and not guard_or_false(input.numel() == 0)
        and suggest_memory_format(input) == torch.channels_last
    )
    return torch.empty(
        [*input.shape[:-3], channels, height, width],
        dtype=input.dtype,
        device=input.device,
        memory_format=torch.channels_last if channels_last else torch.contiguous_format,
    )


@register_fake("detops::pixel_shuffle")
def _pixel_shuffle(input: Tensor, factor: int) -> Tensor:
    torch._check(
        factor > 0, lambda: f"pixel_shuffle: upscale_factor must be positive, got {factor}"
    )
    channels, height, width = input.shape[-3:]
    return _shuffled(input, channels // factor**2, height * factor, width * factor)


@register_fake("detops::pixel_unshuffle")
def _pixel_unshuffle(input: Tensor, factor: int) -> Tensor:
    torch._check(
        factor > 0, lambda: f"pixel_unshuffle: downscale_factor must be positive, got {factor}"
    )
    channels, height, width = input.shape[-3:]
    return _shuffled(input, channels * factor**2, height // factor, width // factor)
