"""nms_match and merge_boxes."""

import math

import pytest
import torch

import torchops
from tests.reference import suppression as reference
from tests.support import scenes
from tests.support.calls import assert_identical, on


def check_match(device, *arguments):
    keep, group = on(device, torchops.nms_match, *arguments)
    assert (keep.tolist(), group.tolist()) == reference.nms_match(*arguments)


@pytest.mark.parametrize("shape", scenes.SHAPES)
@pytest.mark.parametrize("threshold", [0, 0.25, 0.5, 1])
def test_match_shapes(device, shape, threshold):
    check_match(device, shape(800), scenes.spoiled(scenes.tied_scores(800)), threshold)


@pytest.mark.large
@pytest.mark.parametrize("shape", scenes.SHAPES)
@pytest.mark.parametrize("threshold", [0.25, 0.9])
def test_match_shapes_in_the_index(device, shape, threshold):
    boxes, scores = shape(1200), torch.rand(1200)
    expected_keep, expected_group = reference.nms_match(boxes, scores, threshold)
    *inputs, extra = scenes.padded(boxes, scores)
    keep, group = on(device, torchops.nms_match, *inputs, threshold)
    assert keep.tolist() == expected_keep + extra
    assert group.tolist() == expected_group + list(range(len(expected_keep), len(keep)))


@pytest.mark.parametrize("n", [0, 1, 2, 33, 300, 2500])
@pytest.mark.parametrize("metric", ["iou", "ios"])
@pytest.mark.parametrize("threshold", [0, 0.5])
def test_match_by_class(device, n, metric, threshold):
    check_match(
        device, scenes.grid(n).long(), torch.rand(n), threshold, torch.randint(3, [n]), metric
    )


def test_mmcv_answers(device):
    for scene in scenes.golden("mmcv"):
        boxes, scores = torch.tensor(scene["boxes"]), torch.tensor(scene["scores"])
        for case in scene["nms_match"]:
            keep, group = on(device, torchops.nms_match, boxes, scores, case["iou_threshold"])
            assert keep.tolist() == [members[0] for members in case["groups"]]
            for position, members in enumerate(case["groups"]):
                assert (group[members] == position).all()


@pytest.mark.parametrize("mode", ["weighted", "union"])
@pytest.mark.parametrize("metric", ["iou", "ios"])
@pytest.mark.parametrize("n", [0, 1, 50, 700])
@pytest.mark.parametrize("dtype", [torch.half, torch.float, torch.double, torch.int16])
def test_merge(device, mode, metric, n, dtype):
    boxes = scenes.layouts(scenes.clustered(n).to(dtype))[n % 3]
    arguments = boxes, torch.rand(n), 0.4, torch.randint(2, [n]), metric, mode
    merged, keep = on(device, torchops.merge_boxes, *arguments)
    expected, expected_keep = reference.merge_boxes(*arguments)
    assert keep.tolist() == expected_keep
    torch.testing.assert_close(
        merged, expected.to(dtype if dtype.is_floating_point else torch.double)
    )


@pytest.mark.parametrize("scores", [[0, 0], [1, -1], [-1, -2], [math.inf, 1], [1, math.nan]])
def test_merge_without_a_positive_weight_gives_the_keeper(device, scores):
    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 11, 11]])
    merged, _ = on(device, torchops.merge_boxes, boxes, torch.tensor(scores).float(), 0.5)
    assert_identical(merged, boxes[:1])


@pytest.mark.parametrize("mode", ["weighted", "union"])
def test_a_box_that_is_alone_is_unchanged(device, mode):
    boxes = torch.tensor([[0.1, 0.2, 0.7, 0.9], [5, 5, math.inf, 6], [7, math.nan, 8, 9]])
    merged, _ = on(
        device, torchops.merge_boxes, boxes, torch.tensor([0.7, 0.3, 0.1]), 0.5, mode=mode
    )
    assert_identical(merged, boxes)
