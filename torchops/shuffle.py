"""Between channels and pixels, with the values and strides of `torch.nn.functional`."""

import torch
from torch import Tensor


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """`[..., C * r * r, H, W]` to `[..., C, H * r, W * r]`, always in new storage."""
    return torch.ops.detops.pixel_shuffle(input, upscale_factor)


def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """`[..., C, H * r, W * r]` to `[..., C * r * r, H, W]`, always in new storage."""
    return torch.ops.detops.pixel_unshuffle(input, downscale_factor)
