"""Comparisons of an answer with the expected one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor


def equal(answer: Tensor, expected: Tensor) -> str | None:
    if answer.shape != expected.shape:
        return f"shape {list(answer.shape)}, not {list(expected.shape)}"
    wrong = int((answer != expected.to(answer.device)).sum())
    return f"{wrong:,} of {expected.numel():,} values differ" if wrong else None


def close(answer: Tensor, expected: Tensor, atol: float, rtol: float = 1e-5) -> str | None:
    """Also allows for the rounding of a half-precision answer."""
    if answer.shape != expected.shape:
        return f"shape {list(answer.shape)}, not {list(expected.shape)}"
    rtol = max(rtol, torch.finfo(answer.dtype).eps)
    wrong = int((~torch.isclose(answer.to(expected), expected, rtol, atol)).sum())
    return f"{wrong:,} of {expected.numel():,} values are off" if wrong else None


def same_selection(answer: Any, expected: Any) -> str | None:
    """For peers: the same indices in any order, since they order tied scores as they like."""
    theirs, ours = _as_indices(answer), _as_indices(expected)
    different = len(np.setxor1d(theirs, ours))
    return f"keeps {len(theirs):,}, not {len(ours):,}; {different:,} differ" if different else None


def same_scored_selection(answer: Sequence[Any], expected: Sequence[Tensor]) -> str | None:
    """For Soft-NMS peers: the same boxes, with about the same scores."""
    if problem := same_selection(answer[0], expected[0]):
        return problem
    theirs = torch.as_tensor(answer[1])[np.argsort(_as_indices(answer[0]))]
    return close(theirs, expected[1][expected[0].argsort()], atol=1e-6, rtol=1e-3)


def _as_indices(indices: Any) -> np.ndarray:
    values = indices.cpu().numpy() if isinstance(indices, Tensor) else np.asarray(indices)
    return values.astype(np.int64).ravel()
