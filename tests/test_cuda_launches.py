"""What the CUDA launchers ask of the device, as counted by the emulator."""

import pytest
import torch

import torchops
from tests.support import scenes
from tests.support.emulator import emulating
from tests.support.samples import OPS, VARIABLE_LENGTH, op_samples

LAUNCHES = {"merge_boxes": 2, "multiclass_nms": 3, "detect": 3}


@pytest.mark.parametrize("name", OPS)
def test_launches_and_waits(name):
    with emulating() as counted:
        getattr(torch.ops.detops, name)(*op_samples()[name])
    assert (counted.launches, counted.waits) == (LAUNCHES.get(name, 1), name in VARIABLE_LENGTH)


def test_padded_nms_v4_never_waits():
    with emulating() as counted:
        torchops.nms_v4(*op_samples()["nms_v4"], True)
    assert (counted.launches, counted.waits) == (1, 0)


def test_a_batch_costs_no_more_launches_than_an_image():
    boxes = scenes.clustered(20).expand(200, 20, 4)
    with emulating() as counted:
        torchops.multiclass_nms(boxes, torch.rand(200, 20, 3), 0.5, 0.2, 10)
    assert counted.launches == LAUNCHES["multiclass_nms"]


@pytest.mark.parametrize("op", [torchops.nms, torchops.soft_nms])
def test_one_large_class_gets_every_multiprocessor(op):
    with emulating(processors=7) as counted:
        op(scenes.clustered(4000), torch.rand(4000), 0.5, max_output=100)
    assert (counted.launches, counted.widest_cooperative_grid) == (1, 7)


def test_400_000_boxes_take_linear_memory():
    boxes, scores = scenes.pile(400_000), torch.rand(400_000)
    with emulating(processors=2) as counted:
        keep = torchops.nms(boxes, scores, 0.5)
    assert torch.equal(keep, torchops.nms(boxes, scores, 0.5))
    assert counted.largest_allocation < 48 * len(boxes)


def test_the_emulator_catches_a_removed_barrier():
    boxes = scenes.pile(40)
    expected = torchops.box_iou(boxes, boxes)
    with emulating():
        assert torch.equal(torchops.box_iou(boxes, boxes), expected)
    with emulating(ignore_block_barriers=True):
        assert not torch.equal(torchops.box_iou(boxes, boxes), expected)
