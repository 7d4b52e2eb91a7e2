"""Layers that stand in for `torch.nn.PixelShuffle` and `torch.nn.PixelUnshuffle`."""

import torch
from torch import Tensor

from torchops.nn._layer import Layer, placeholder


class PixelShuffle(Layer):
    """`torchops.pixel_shuffle`: `[..., C * r * r, H, W]` to `[..., C, H * r, W * r]`."""

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = upscale_factor
        PixelShuffle.forward(self, placeholder(0, 0, 0))

    def forward(self, input: Tensor) -> Tensor:
        return torch.ops.detops.pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(Layer):
    """`torchops.pixel_unshuffle`: `[..., C, H * r, W * r]` to `[..., C * r * r, H, W]`."""

    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = downscale_factor
        PixelUnshuffle.forward(self, placeholder(0, 0, 0))

    def forward(self, input: Tensor) -> Tensor:
        return torch.ops.detops.pixel_unshuffle(input, self.downscale_factor)
