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


def ragged_batches(tensors: list[Tensor], counts: Tensor) -> list[Tensor]:
    """Each `[sum(counts), ...]` tensor as `[B, max(counts), ...]`, padded with any of its rows."""
    if _can_read_layout() and bool((counts == counts[0]).all()):
        return [tensor.unflatten(0, [counts.shape[0], int(counts[0])]) for tensor in tensors]
    starts = counts.cumsum(0) - counts
    longest = counts.max()  # A tensor, or a trace would freeze it.
    steps = torch.arange(longest, device=counts.device)  # type: ignore[call-overload]
    rows = (starts[:, None] + steps).minimum(counts.sum() - 1).to(tensors[0].device)
    return [torch.embedding(tensor, rows) for tensor in tensors]
