"""The pixel shuffles against a plain copy of the same bytes, and against ATen."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import torch

import torchops
from benchmarks.case import Case, Contender, Settings, Target, Trial
from benchmarks.checks.compare import equal

OPS = ("pixel_shuffle", "pixel_unshuffle")
FACTORS = (2, 3, 4, 8)
DTYPES = (torch.uint8, torch.float16, torch.float32)
LAYOUTS = {"contiguous": torch.contiguous_format, "channels-last": torch.channels_last}
# Of the full-resolution image: a super-resolution output, and a feature map.
CHANNELS = (3, 32)
# Cycled through, so that each factor, type and layout meets several.
CPU_MEGABYTES, CUDA_MEGABYTES = (2, 6, 25, 3, 12), (256,)
# Of the low-resolution side. All but one are no multiple of any vector length.
WIDTHS = (157, 128, 75, 333, 90, 250, 61)


def cases(op: str, settings: Settings) -> Iterator[Case]:
    sizes = CUDA_MEGABYTES if settings.cuda else CPU_MEGABYTES
    grid = product(LAYOUTS, FACTORS, DTYPES, CHANNELS)
    for index, (layout, factor, dtype, channels) in enumerate(grid):
        megabytes, width = sizes[index % len(sizes)], WIDTHS[index % len(WIDTHS)]
        if channels == 3:  # images are wider than feature maps
            width *= 3
        row_bytes = channels * factor**2 * width * dtype.itemsize
        height = -(-megabytes * 1_000_000 // row_bytes)
        shape = (1, channels * factor**2, height, width)
        if op == "pixel_unshuffle":
            shape = (1, channels, height * factor, width * factor)
        slowdown = 1.3 if layout == "contiguous" else 1.5
        yield Case(
            f"factor {factor}, {str(dtype).removeprefix('torch.')}, {layout}, "
            f"{'x'.join(map(str, shape))} ({height * row_bytes / 1e6:.0f} MB)",
            partial(_trial, op, shape, factor, dtype, LAYOUTS[layout], settings.device),
            Target(0.85, "clone") if settings.cuda else Target(slowdown, "clone", at_most=True),
            headline=(layout, factor, dtype, channels) == ("contiguous", 2, torch.float32, 3),
            effort=0.3,
        )


def _trial(
    op: str,
    shape: tuple[int, ...],
    factor: int,
    dtype: torch.dtype,
    layout: torch.memory_format,
    device: torch.device,
) -> Trial:
    image = torch.empty(shape, dtype=dtype, device=device, memory_format=layout).random_(256)
    aten = partial(getattr(torch, op), image, factor)
    return Trial(
        Contender("torchops", partial(getattr(torchops, op), image, factor)),
        [Contender("clone", image.clone, same_job=False), Contender("ATen", aten)],
        verify=lambda answer: equal(answer, aten()),
        compare=equal,
    )
