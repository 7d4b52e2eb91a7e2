"""Checks Soft-NMS by replaying its picks, since rounding may settle a near tie either way."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

TOLERANCE = 1e-4


def check_soft_nms(
    answer: Sequence[Tensor],
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    sigma: float,
    min_score: float,
    method: str,
) -> str | None:
    x1, y1, x2, y2 = boxes.cpu().T.contiguous().numpy()
    areas = (x2 - x1) * (y2 - y1)
    current = scores.cpu().numpy().copy()
    for box, reported in zip(answer[0].tolist(), answer[1].tolist(), strict=True):
        score = current[box]
        if score < max(current.max(), min_score) * (1 - TOLERANCE):
            return f"box {box} is picked at {score:g}, while the best score is {current.max():g}"
        if not abs(reported - score) <= TOLERANCE * score:
            return f"box {box} has score {reported:g}, not {score:g}"
        current[box] = -1
        near = np.flatnonzero((x1 < x2[box]) & (x2 > x1[box]) & (y1 < y2[box]) & (y2 > y1[box]))
        width = np.minimum(x2[near], x2[box]) - np.maximum(x1[near], x1[box])
        height = np.minimum(y2[near], y2[box]) - np.maximum(y1[near], y1[box])
        inter = width * height
        iou = inter / (areas[near] + areas[box] - inter)
        if method == "gaussian":
            current[near] *= np.exp(-iou * iou / sigma)
        else:
            current[near] *= np.where(iou >= iou_threshold, 1 - iou if method == "linear" else 0, 1)
    if current.max() >= min_score * (1 + TOLERANCE):
        return f"box {current.argmax()} is dropped with score {current.max():g}"
    return None
