"""What only a GPU can show: streams, graphs, waits and full sizes."""

import contextlib
import math
import warnings

import pytest
import torch
from torch.utils._pytree import tree_map_only

import torchops
from tests.support import scenes
from tests.support.calls import assert_identical, on
from tests.support.samples import OPS, VARIABLE_LENGTH, op_samples


def sample(name, device, n=1500):
    """Large enough for a cooperative grid. Thresholds and image sizes stay on the CPU."""
    arguments = tree_map_only(
        torch.Tensor, lambda t: t.to(device) if t.numel() > 2 else t, op_samples(n)[name]
    )
    return getattr(torch.ops.detops, name), arguments


@contextlib.contextmanager
def recorded_waits():
    torch.cuda.set_sync_debug_mode("warn")
    waits = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield waits
    finally:
        torch.cuda.set_sync_debug_mode("default")
    waits += [warning for warning in caught if "synchronizing" in str(warning.message)]


@pytest.mark.parametrize("name", OPS)
def test_waits(cuda, name):
    op, arguments = sample(name, cuda)
    with recorded_waits() as waits:
        op(*arguments)
    assert len(waits) == (name in VARIABLE_LENGTH)


@pytest.mark.parametrize("name", OPS)
def test_side_stream(cuda, name):
    op, (first, *rest) = sample(name, cuda)
    expected = op(first, *rest)
    late = torch.empty_like(first)
    late.view(torch.uint8).zero_()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(20_000_000)  # A kernel on any other stream would see zeros.
        result = op(late.copy_(first), *rest)
    torch.cuda.synchronize()
    assert_identical(result, expected)


@pytest.mark.parametrize("name", [*(name for name in OPS if name not in VARIABLE_LENGTH), "nms_v4"])
def test_graph_replays_on_new_inputs(cuda, name):
    op, arguments = sample(name, cuda)
    first, *rest = (*arguments, True) if name == "nms_v4" else arguments
    first = first.contiguous()
    op(first, *rest)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = op(first, *rest)
    for _ in range(2):
        first.copy_(sample(name, cuda)[1][0])
        graph.replay()
        assert_identical(result, op(first, *rest))


@pytest.mark.parametrize("given, meant", [(0.4, 0.4), (-1.0, 0.0), (7.0, 1.0), (math.nan, 1.0)])
def test_thresholds_on_the_device_are_clamped(cuda, given, meant):
    inputs = scenes.clustered(300), torch.rand(300), 300
    result = on(cuda, torchops.nms_v4, *inputs, torch.tensor(given), torch.tensor(0.2))
    assert_identical(result, torchops.nms_v4(*inputs, meant, 0.2))


def test_the_inputs_choose_the_device(cuda):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    boxes, scores = scenes.clustered(1500), torch.rand(1500)
    keep = torchops.nms(boxes.to("cuda:1"), scores.to("cuda:1"), 0.5)
    assert keep.device.index == 1 and torch.equal(keep.cpu(), torchops.nms(boxes, scores, 0.5))


@pytest.mark.large
def test_400_000_boxes(cuda):
    boxes, scores = scenes.clustered(400_000), torch.rand(400_000)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    assert_identical(on(cuda, torchops.nms, boxes, scores, 0.5), torchops.nms(boxes, scores, 0.5))
    assert torch.cuda.max_memory_allocated() - before < 100 * len(boxes)
