"""The `detect` op under torchvision's limits, which cost nothing however large they are."""

from typing import cast

import torch
from torch import Tensor

from torchops._native import native
from torchops.detection import Detections, to_dicts

detect = native("detect")


def output_size(scores: Tensor, limit: int | None, admitted: int | None = None) -> int:
    """How many detections to make room for: `detect` pads its results to this.

    Args:
        scores: `[B, N, C]`, one for each candidate.
        limit: as in `detections[:limit]`.
        admitted: the most candidates that the top-k lets in.
    """
    size = scores.shape[1] * scores.shape[2]
    if admitted is not None:
        size = _smaller(size, admitted)
    return size if limit is None or limit < 0 else _smaller(size, limit)


def _smaller(size: int, limit: int) -> int:
    if torch.jit.is_scripting():
        return min(size, limit)
    if torch.compiler.is_dynamo_compiling():  # Its min is symbolic. In 2.11 it refuses sym_min.
        return min(size, limit)
    # Python's min would freeze a captured graph at this call's size.
    smaller = size.clamp(max=limit) if isinstance(size, Tensor) else torch.sym_min(size, limit)
    return cast(int, smaller)


def limited(
    found: tuple[Tensor, Tensor, Tensor, Tensor, Tensor], limit: int | None
) -> list[dict[str, Tensor]]:
    """Each image's detections. A negative limit counts from the end, as a slice does."""
    boxes, scores, labels, indices, counts = found
    if limit is not None and limit < 0:
        counts = (counts + limit).clamp(min=0)
    return to_dicts(Detections(boxes, scores, labels, indices, counts))
