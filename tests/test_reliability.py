"""Threads, forks, memory and very large inputs."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.data import DataLoader

import torchops
from tests.support import scenes
from tests.support.calls import assert_identical
from tests.support.samples import op_samples
from tests.support.workspace import python


def run_all(samples):
    return {
        name: getattr(torch.ops.detops, name)(*arguments) for name, arguments in samples.items()
    }


def test_many_python_threads():
    samples = [op_samples(n) for n in (30, 700, 3000)] * 8
    with ThreadPoolExecutor(8) as pool:
        assert_identical(list(pool.map(run_all, samples)), [run_all(one) for one in samples])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_after_the_parent_used_threads():
    samples = [op_samples(n) for n in (50, 9000, 9001)]
    expected = [run_all(one) for one in samples]
    loader = DataLoader(
        samples,
        None,
        collate_fn=run_all,
        num_workers=2,
        multiprocessing_context="fork",
        timeout=120,
    )
    assert_identical(list(loader), expected)


# In a process of its own, where nothing else allocates. glibc counts the bytes that are in use.
HEAP = """
import ctypes, gc, torch, torchops
from tests.support import scenes
from tests.support.samples import op_samples

class Heap(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in "a b c d mapped f g used i j".split()]

def in_use():
    gc.collect()
    libc = ctypes.CDLL(None)
    libc.mallinfo2.restype = Heap
    heap = libc.mallinfo2()
    return heap.mapped + heap.used

def growth(call):
    call(1)
    before = in_use()
    call(2)
    return in_use() - before
"""


@pytest.mark.heap
def test_100_000_calls_leak_nothing():
    script = """
torch.set_num_threads(1)  # On a busy machine a worker may take its scratch block after the warm-up.
calls = [(getattr(torch.ops.detops, name), given) for name, given in op_samples().items()]
def call(stage):
    for _ in range(100 if stage == 1 else 100_000 // len(calls) + 1):
        for op, given in calls:
            op(*given)
print(growth(call))
"""
    assert int(python("-c", HEAP + script)) < 40_000  # 8 bytes a call of one op would show.


@pytest.mark.heap
def test_a_huge_call_leaves_no_scratch_behind():
    script = """
sizes = {1: 9000, 2: 2 * 10**6}
inputs = {k: (scenes.clustered(n), torch.rand(n), torch.randint(2, [n])) for k, n in sizes.items()}
print(growth(lambda stage: torchops.batched_nms(*inputs[stage], 0.5)))
"""
    # A thread that had no work in the first call may yet take its fixed 16 MiB block.
    assert int(python("-c", HEAP + script, OMP_NUM_THREADS="2")) < 17 * 2**20


def test_ten_million_boxes():
    tile, copies = scenes.grid(10_000), 1000
    scores = torch.randperm(len(tile)).float()
    steps = (
        torch.stack([torch.arange(copies) % 32, torch.arange(copies) // 32], 1).repeat(1, 2) * 128
    )
    keep = torchops.nms((tile + steps[:, None]).view(-1, 4), scores.repeat(copies), 0.3)
    expected = torchops.nms(tile, scores, 0.3)[:, None] + torch.arange(copies) * len(tile)
    assert torch.equal(keep, expected.flatten())


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_shuffle_past_2_to_the_31_elements(layout):
    deep = torch.empty([1, 12, 13_500, 13_500], dtype=torch.uint8, memory_format=layout).zero_()
    assert deep.numel() > 2**31
    corner = deep[..., -9:, -50:].random_(1, 256)
    wide = torchops.pixel_shuffle(deep, 2)
    assert torch.equal(wide[..., -18:, -100:], torch.nn.functional.pixel_shuffle(corner, 2))
    assert wide.count_nonzero() == corner.numel()
    assert torch.equal(torchops.pixel_unshuffle(wide, 2), deep)
