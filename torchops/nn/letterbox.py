"""How an image was fitted into a network's input."""

import torch
from torch import Tensor

from torchops._arguments import ImageSize, size_tensor
from torchops._torchscript import script_if_tracing


def letterbox_for(image_size: ImageSize, input_size: ImageSize) -> Tensor:
    """The `letterbox` of images that were scaled to fit the network's input and centred in it.

    Each side is rounded to whole pixels, at least one, so the two scales can differ. An odd pixel
    of padding goes right or below.

    Args:
        image_size: the original `(height, width)`, or one such pair per image.
        input_size: the network input's `(height, width)`.

    Returns:
        float32 `[4]` or `[B, 4]`: x scale, y scale, left padding, top padding.
    """
    # float64 rounds halves as the Python code that resized the images did.
    original = _checked("image_size", size_tensor(image_size)).double()
    frame = _checked("input_size", size_tensor(input_size)).to(original)
    ratios = frame / original
    resized = (original * torch.minimum(ratios[..., :1], ratios[..., 1:])).round().clamp(min=1)
    padding = ((frame - resized) / 2).floor()
    return torch.cat([(resized / original).flip(-1), padding.flip(-1)], dim=-1).float()


def scale_and_padding(letterbox: Tensor) -> tuple[Tensor, Tensor]:
    """Each as `[B, 2]` for x and y, or with a 1 for a dimension that it is the same along."""
    rows = letterbox.detach().reshape(-1, letterbox.shape[-1])
    return rows[:, :-2], rows[:, -2:]


@script_if_tracing
def _checked(name: str, sizes: Tensor) -> Tensor:
    if sizes.dim() not in [1, 2] or sizes.shape[-1] != 2:
        raise ValueError(
            f"letterbox_for: {name} must have shape [2] or [B, 2], got {list(sizes.shape)}"
        )
    # A compiled graph cannot branch on values. There the head refuses the scale that results.
    readable = sizes.is_cpu and (torch.jit.is_scripting() or not torch.compiler.is_compiling())
    if readable and not bool((sizes > 0).all()):
        raise ValueError(f"letterbox_for: {name} must be positive, got {sizes.min().item()}")
    return sizes
