"""The dtype that the ops compute in."""

import torch

from torchops.onnx._graph import Value


def compute_type(*values: Value) -> torch.dtype:
    """float64 if any value is float64 or an integer of 32 bits or more, else float32."""
    wide = any(value.dtype != torch.float32 and value.dtype.itemsize >= 4 for value in values)
    return torch.float64 if wide else torch.float32


def coded_type(first: Value, second: Value) -> torch.dtype:
    """The dtype of boxes that are worked out from these two."""
    if first.dtype.is_floating_point or second.dtype.is_floating_point:
        return torch.promote_types(first.dtype, second.dtype)
    return compute_type(first, second)
