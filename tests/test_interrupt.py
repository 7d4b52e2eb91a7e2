"""A signal's handler runs during a long call, and stops it by raising."""

import signal
from contextlib import contextmanager

import pytest
import torch

import torchops
from tests.support import scenes
from tests.support.calls import threads


class Handled(BaseException):
    pass


@contextmanager
def alarm(handler):
    """Goes off once the process has computed for a moment, and again and again."""
    before = signal.signal(signal.SIGPROF, handler)
    signal.setitimer(signal.ITIMER_PROF, 0.05, 0.05)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def stop_from_within_the_op(_, frame):
    # Left until the op returns, a handler would be given the caller's frame.
    if frame.f_code.co_filename.endswith("_library.py"):
        raise Handled


def fan(n):
    """Rotated strips that all cross."""
    return torch.column_stack([torch.tensor([0, 0, 1e7, 1]).expand(n, 4), torch.rand(n) * 180])


def gaussian(n, classes=None):
    return torchops.soft_nms(scenes.pile(n), torch.rand(n), 0.3, 1e6, 0, "gaussian", 0, classes)


def noise_masks(n):
    return torchops.Masks(torch.randint(256, [n, 256, 32], dtype=torch.uint8), 256)


LONG_CALLS = {
    "soft_nms": lambda: gaussian(200_000),
    "a long class beside a short one": lambda: gaussian(200_000, torch.arange(200_000) > 0),
    "a short class beside a long one": lambda: gaussian(200_000, torch.arange(200_000) == 0),
    "nms_rotated": lambda: torchops.nms_rotated(fan(30_000), torch.rand(30_000), 0.9, metric="ios"),
    "box_iou": lambda: torchops.box_iou(fan(8_000), fan(8_000), "cxcywhr"),
    "mask_nms": lambda: torchops.mask_nms(noise_masks(3_000), torch.rand(3_000), 0.5),
    "mask_iou": lambda: torchops.mask_iou(noise_masks(3_000), noise_masks(3_000)),
}


@pytest.mark.parametrize("name", LONG_CALLS)
@pytest.mark.parametrize("thread_count", [1, 3])
def test_a_handler_stops_the_call(name, thread_count):
    boxes, scores = scenes.clustered(40_000), torch.rand(40_000)
    expected = torchops.nms(boxes, scores, 0.5)
    with threads(thread_count):
        with pytest.raises(Handled), alarm(stop_from_within_the_op):
            LONG_CALLS[name]()
        assert torch.equal(torchops.nms(boxes, scores, 0.5), expected)


def test_a_handler_that_returns_may_use_the_ops_and_changes_nothing():
    boxes, scores, calls = scenes.pile(40_000), torch.rand(40_000), []
    arguments = boxes, scores, 0.3, 1e6, 0, "gaussian", 0, torch.arange(40_000) % 2
    expected = torchops.soft_nms(*arguments)

    def handler(_, frame):
        torchops.nms(boxes, scores, 0.5)
        calls.append(frame.f_code.co_filename)

    with threads(2), alarm(handler):
        while not any(name.endswith("_library.py") for name in calls) and len(calls) < 100:
            assert all(map(torch.equal, torchops.soft_nms(*arguments), expected))
    assert any(name.endswith("_library.py") for name in calls)
