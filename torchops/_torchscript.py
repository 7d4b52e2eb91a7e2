"""The deprecated parts of TorchScript that the import uses, which do nothing once torch drops them.

They outlive `torch.jit.script`, since the `dynamo=False` ONNX exporter still traces and scripts.
"""

from collections.abc import Callable
from typing import Any

import torch

script_if_tracing = getattr(torch.jit, "script_if_tracing", lambda function: function)


def register_builtin(function: Callable[..., Any], op_name: str) -> None:
    """Makes TorchScript compile a call of `function` as that op."""
    if builtins := getattr(torch.jit, "_builtins", None):
        builtins._register_builtin(function, op_name)
