"""From torchvision's lists to batches, without copying where that can be avoided."""

import torch
from torch import Tensor


def joined(parts: list[Tensor], dim: int) -> Tensor:
    """`torch.cat`, but a view if the parts were split from one tensor."""
    if not _can_read_layout() or not _are_adjacent(parts, dim):
        return torch.cat(parts, dim)
    first = parts[0].detach()
    shape = list(first.shape)
    shape[dim] = sum([part.shape[dim] for part in parts])
    return first.as_strided(shape, first.stride())


def _can_read_layout() -> bool:
    # A captured graph would hold on to the strides and offsets of one call.
    if torch.jit.is_scripting():
        return True
    return not (torch.jit.is_tracing() or torch.compiler.is_compiling())


def _are_adjacent(parts: list[Tensor], dim: int) -> bool:
    first = parts[0]
    offset = first.storage_offset()
    for part in parts:
        # TorchScript has no data_ptr, but it can tell whether two empty views share a storage.
        if part.stride() != first.stride() or not _start(part).is_set_to(
            first.as_strided([0], [1], offset)
        ):
            return False
        offset += part.shape[dim] * part.stride(dim)
    return True


def _start(tensor: Tensor) -> Tensor:
    return tensor.as_strided([0], [1])


def anchor_batch(anchors: list[Tensor], shared: bool) -> Tensor:
    return anchors[0] if shared else torch.stack(anchors)


def are_equal(counts: list[int]) -> bool:
    """False where a graph is being captured, which must hold for other counts too."""
    return _can_read_layout() and min(counts) == max(counts)
