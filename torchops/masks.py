"""Binary masks, packed eight pixels to a byte: their areas, boxes, overlaps and suppression.

A function that takes `Masks` takes a dense `[K, H, W]` tensor too, where non-zero means inside.
"""

from typing import NamedTuple, cast

import torch
from torch import Tensor
from torch.utils._pytree import _register_namedtuple

from torchops import _mask_fakes  # noqa: F401
from torchops._native import native

_pack_masks = native("pack_masks")
_unpack_masks = native("unpack_masks")
_mask_area = native("mask_area")
_masks_to_boxes = native("masks_to_boxes")
_mask_iou = native("mask_iou")
_mask_nms = native("mask_nms", tensor_thresholds=True)


class Masks(NamedTuple):
    """K binary masks of one size. `Masks(masks.bits[keep], masks.width)` selects some."""

    bits: Tensor  # uint8 [K, H, ceil(W / 8)], as numpy.packbits(dense, axis=-1) gives it
    width: int  # W


# TorchScript takes a named tuple that comes from Python for a plain one, if it is part of a union.
AnyMasks = Masks | Tensor | tuple[Tensor, int]

# torch.export.save stores the type of a program's result by this name.
_register_namedtuple(Masks, serialized_type_name="torchops.Masks")


def masks_of(bits: Tensor, width: int) -> Masks:
    """`Masks`, which a trace or an ONNX graph can return: there every result must be a tensor."""
    if not torch.jit.is_scripting():  # noqa: SIM102  (TorchScript must skip the second test.)
        if _returns_only_tensors() and isinstance(width, int):
            return Masks(bits, cast(int, torch.tensor(width, device="cpu")))
    return Masks(bits, width)


def _returns_only_tensors() -> bool:
    if torch.compiler.is_compiling():
        return torch.onnx.is_in_onnx_export()
    return torch.jit.is_tracing()


def pack_masks(dense: Tensor) -> Masks:
    """`[K, H, W]` in any real dtype, where non-zero means inside, as `Masks`."""
    return masks_of(_pack_masks(dense), dense.shape[-1])


def as_masks(masks: AnyMasks, function: str, name: str = "masks") -> tuple[Tensor, int]:
    """The bits and width of the argument `name` of `function`, packed if it is dense."""
    if isinstance(masks, Tensor):
        if masks.dim() != 3:
            raise RuntimeError(
                f"{function}: {name} must have shape [K, H, W], got {list(masks.shape)}"
            )
        return pack_masks(masks)
    if not torch.jit.is_scripting():  # noqa: SIM102  (TorchScript must skip the second test.)
        if not isinstance(masks, Masks):
            raise TypeError(
                f"{function}: {name} must be Masks or a torch.Tensor, got "
                f"{type(masks).__name__}: pass a tensor"
            )
    return masks


def unpack_masks(masks: AnyMasks) -> Tensor:
    """The masks as bool `[K, H, W]`."""
    bits, width = as_masks(masks, "unpack_masks")
    return _unpack_masks(bits, width)


def mask_area(masks: AnyMasks) -> Tensor:
    """Each mask's number of pixels, as int64 `[K]`."""
    bits, width = as_masks(masks, "mask_area")
    return _mask_area(bits, width)


def masks_to_boxes(masks: AnyMasks) -> Tensor:
    """Each mask's first and last column and row, as float32 `[K, 4]`. Zeros for an empty mask."""
    bits, width = as_masks(masks, "masks_to_boxes")
    return _masks_to_boxes(bits, width)


def mask_iou(masks1: AnyMasks, masks2: AnyMasks, metric: str = "iou") -> Tensor:
    """The overlap of every pair, from exact pixel counts. An empty mask's is 0.

    Args:
        masks1: K1 masks.
        masks2: K2 masks of the same height and width.
        metric: `"iou"`, `"ios"` to divide by the smaller area, or `"iof"` by the first mask's.

    Returns:
        float32 `[K1, K2]`.
    """
    bits1, width1 = as_masks(masks1, "mask_iou", "masks1")
    bits2, width2 = as_masks(masks2, "mask_iou", "masks2")
    return _mask_iou(bits1, width1, bits2, width2, metric)


def mask_nms(
    masks: AnyMasks,
    scores: Tensor,
    iou_threshold: float,
    idxs: Tensor | None = None,
    max_output: int | None = None,
    metric: str = "iou",
) -> Tensor:
    """Greedy NMS: a mask goes when its `mask_iou` with a kept mask is above `iou_threshold`.

    Masks are ranked by descending score, equal scores by ascending index, and NaN scores last.

    Args:
        masks: K masks.
        scores: `[K]`.
        iou_threshold: in [0, 1].
        idxs: `[K]` class ids. Only masks of one class suppress each other.
        max_output: stop at this many, which gives the start of the full result.
        metric: `"iou"`, or `"ios"` for the intersection over the smaller area.

    Returns:
        The int64 indices of the kept masks, best first.
    """
    bits, width = as_masks(masks, "mask_nms")
    return _mask_nms(bits, width, scores, iou_threshold, idxs, max_output, metric)
