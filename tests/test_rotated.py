import math

import numpy as np
import pytest
import torch
import torchvision

import torchops
from tests.reference import rotated
from tests.reference import suppression as reference
from tests.support import scenes
from tests.support.calls import assert_identical, on


def iou(device, a, b, fmt="cxcywhr"):
    return on(device, torchops.box_iou, a, b, fmt)


def varied(boxes, *change):
    return torch.cat([boxes, boxes + torch.tensor(change, dtype=boxes.dtype)])


def thin(n):
    boxes = torch.randn(n, 5) * torch.tensor([3, 0.01, 10, 0.001, 0.01])
    return boxes + torch.tensor([0, 0, 500, 0.02, 0.3])


CASES = {
    "scene": scenes.rotated,
    "identical": lambda n: varied(scenes.rotated(n), 0, 0, 0, 0, 0),
    "quarter turn": lambda n: varied(scenes.rotated(n), 0, 0, 0, 0, 90),
    "half turn": lambda n: varied(scenes.rotated(n), 0, 0, 0, 0, -180),
    "slight turn": lambda n: varied(scenes.rotated(n).double(), 0, 0, 0, 0, 1e-6),
    "many turns": lambda n: varied(scenes.rotated(n), 0, 0, 0, 0, 7200),
    "shared edges": lambda n: torch.randint(1, 5, [n, 5]) * torch.tensor([1, 1, 2, 2, 45.0]),
    "thin": thin,
    "far away": lambda n: scenes.rotated(n) + torch.tensor([1e5, 1e5, 0, 0, 0]),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("dtype, tolerance", [(torch.float, 1e-7), (torch.double, 1e-8)])
def test_iou_against_shapely(device, case, dtype, tolerance):
    boxes = CASES[case](45).to(dtype)
    shapes = rotated.polygons(boxes)
    result = iou(device, boxes, boxes)
    assert result.dtype == dtype
    np.testing.assert_allclose(result, rotated.overlaps(shapes[:, None], shapes), 0, tolerance)
    assert (result.diagonal() == 1).all() and result.max() <= 1 and result.min() >= 0


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("metric", ["iou", "ios"])
def test_nms_against_shapely(device, case, metric):
    boxes = CASES[case](250)
    scores, idxs = torch.rand(len(boxes)), torch.randint(2, [len(boxes)])
    shapes = rotated.polygons(boxes)
    expected, _ = reference.greedy(
        reference.ranking(scores.numpy(), 0.1),
        idxs.numpy(),
        lambda i, rest: rotated.overlaps(shapes[i], shapes[rest], metric) > 0.4321,
    )
    keep = on(device, torchops.nms_rotated, boxes, scores, 0.4321, idxs, 0.1, None, metric)
    assert keep.tolist() == expected


@pytest.mark.parametrize("threshold", [0, 0.1, 0.5, 0.9, 1])
@pytest.mark.parametrize("cap", [None, 20])
def test_nms_agrees_with_pairwise_iou(device, threshold, cap):
    boxes, scores = scenes.spoiled(scenes.rotated(900), 0.01), scenes.tied_scores(900)
    over = iou(device, boxes, boxes).numpy() > np.float32(threshold)
    order = reference.ranking(scores.numpy())
    expected, _ = reference.greedy(order, np.zeros(900), lambda i, rest: over[i, rest])
    for layout in scenes.layouts(boxes)[:2]:
        keep = on(device, torchops.nms_rotated, layout, scores, threshold, max_output=cap)
        assert keep.tolist() == expected[:cap]


@pytest.mark.large
@pytest.mark.parametrize("threshold", [0, 0.5])
def test_the_index_changes_no_answer(device, threshold):
    boxes, scores = scenes.rotated(1200), torch.rand(1200)
    expected = on(device, torchops.nms_rotated, boxes, scores, threshold).tolist()
    *inputs, extra = scenes.padded(boxes, scores)
    assert on(device, torchops.nms_rotated, *inputs, threshold).tolist() == expected + extra


@pytest.mark.parametrize("threshold", [0, 0.25, 1 / 3, 0.5])
def test_right_angles_are_as_exact_as_upright_boxes(device, threshold):
    boxes, scores, turns = scenes.grid(500), torch.rand(500), torch.randint(-5, 6, [500, 1])
    sizes = boxes[:, 2:] - boxes[:, :2]
    turned = torch.cat(
        [boxes[:, :2] + sizes / 2, sizes.where(turns % 2 == 0, sizes.flip(1)), turns * 90], 1
    )
    keep = on(device, torchops.nms_rotated, turned, scores, threshold)
    assert keep.tolist() == reference.nms(boxes, scores, threshold)


def test_unusable_boxes_overlap_nothing(device):
    boxes = torch.tensor([0.0, 0, 4, 4, 10]).repeat(7, 1)
    boxes[range(1, 7), [0, 2, 3, 2, 4, 4]] = torch.tensor(
        [math.nan, 0, -4, math.inf, math.nan, math.inf]
    )
    expected = torch.zeros(7, 7)
    expected[0, 0] = 1
    assert_identical(iou(device, boxes, boxes), expected)


@pytest.mark.skipif(not hasattr(torch.ops.torchvision, "box_iou_rotated"), reason="old torchvision")
@pytest.mark.parametrize("fmt", ["cxcywhr", "xywhr", "xyxyxyxy"])
def test_formats_as_in_torchvision(device, fmt):
    a, b = torchvision.ops.box_convert(scenes.rotated(60), "cxcywhr", fmt).split([25, 35])
    expected = torchvision.ops.box_iou(a, b, fmt)
    assert expected.max() > 0.3
    torch.testing.assert_close(iou(device, a, b, fmt), expected, rtol=0, atol=1e-4)
    assert_identical(iou(device, torch.stack([a, a]), b, fmt)[1], iou(device, a, b, fmt))
