"""What the layers share.

A constructor checks its options by running `forward` on no boxes, so the op's checks are the only
ones. A `forward` calls the op itself, not the function around it, to keep small calls quick.
"""

import inspect
from collections.abc import Sequence

import torch
from torch import Tensor


class Layer(torch.nn.Module):
    """Keeps each constructor argument in an attribute of the same name, and shows them."""

    def extra_repr(self) -> str:
        shown = []
        for name, parameter in inspect.signature(type(self)).parameters.items():
            value = getattr(self, name, parameter.default)
            if isinstance(value, Tensor):
                shown.append(f"{name}=<{value.numel()} values>")
            elif value != parameter.default or name.endswith("_threshold"):
                shown.append(f"{name}={value!r}")
        return ", ".join(shown)

    def _keep_class_thresholds(self, values: Tensor | Sequence[float] | None) -> None:
        # A buffer follows the model to its device. Checkpoints do not hold this one.
        buffer = None if values is None else torch.as_tensor(values, device="cpu").detach().clone()
        self.register_buffer("class_thresholds", buffer, persistent=False)


def placeholder(*shape: int) -> Tensor:
    """An input for checking options, on the CPU whatever the default device."""
    return torch.empty(shape, dtype=torch.float32, device="cpu")


def optional_float(value: float | None) -> float | None:
    """TorchScript types an attribute by its value, so a threshold of 0 must become 0.0."""
    return None if value is None else float(value)
