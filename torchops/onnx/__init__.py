"""ONNX export, in standard operators only. onnx and onnxscript are needed only to export."""

from collections.abc import Callable
from typing import Any

import torch

from torchops.onnx._table import TRANSLATIONS, overload

__all__ = ["translation_table"]

if hasattr(torch.onnx, "register_custom_op_symbolic"):  # The deprecated `dynamo=False` exporter.
    from torchops.onnx import _legacy

    _legacy.register()


def translation_table() -> dict[Callable[..., Any], Callable[..., Any]]:
    """The `custom_translation_table` for `torch.onnx.export(..., dynamo=True)`."""
    from torchops.onnx._dynamo import translator

    return {overload(name): translator(name) for name in TRANSLATIONS}
