from contextlib import contextmanager
from types import SimpleNamespace

import torch
from torch.utils._pytree import tree_map_only


def on(device, function, *args, **kwargs):
    """Calls `function` with its tensors on `device`, and brings the results back."""

    def moved(tensor):
        if device == "cpu":
            return tensor
        # By way of the storage, which keeps strides and offsets.
        whole = tensor.new_empty(0).set_(tensor.untyped_storage()).to(device)
        return whole.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def back(tensor):
        assert tensor.device.type == device
        return tensor.cpu()

    args, kwargs = tree_map_only(torch.Tensor, moved, (args, kwargs))
    return tree_map_only(torch.Tensor, back, function(*args, **kwargs))


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


@contextmanager
def index_usage():
    """Afterwards, says how many boxes the CPU engine put in `grids`, `trees` and `tiles`."""
    usage, before = SimpleNamespace(), torch.ops.detops._index_usage()
    yield usage
    after = torch.ops.detops._index_usage()
    usage.grids, usage.trees, usage.tiles = (b - a for a, b in zip(before, after, strict=True))


@contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
