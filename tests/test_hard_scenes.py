"""Scenes that defeat the hashed grids, and the random ones of the growth benchmark."""

import pytest
import torch

import torchops
from benchmarks.workloads.sparse_scenes import NAMED, Population, Scene, random_scene
from tests import test_fast_nms, test_fusion, test_matching, test_nms, test_soft_nms
from tests.reference import suppression as reference
from tests.support import scenes
from tests.support.calls import index_usage, on

pytestmark = pytest.mark.large


def check_rotated(device, boxes, scores, threshold, metric):
    """Against the whole matrix of overlaps, which has tests of its own."""
    overlaps = torchops.box_iou(boxes, boxes, "cxcywhr", metric)
    over = (overlaps > torch.tensor(threshold, dtype=overlaps.dtype)).numpy()
    order, classes = reference.ranking(scores.numpy()), reference.class_numbers(None, len(boxes))
    expected, _ = reference.greedy(order, classes, lambda best, rest: over[best, rest])
    keep = on(device, torchops.nms_rotated, boxes, scores, threshold, metric=metric)
    assert keep.tolist() == expected
    test_fast_nms.check(device, boxes, scores, threshold, metric=metric, fmt="cxcywhr")


@pytest.mark.parametrize("scene", [*NAMED.values(), *map(random_scene, range(12))])
def test_the_benchmarks_scenes(device, scene):
    boxes, scores = scene.draw(1500)
    test_nms.check(device, boxes, scores, 0.5, metric="ios")
    test_matching.check_match(device, boxes, scores, 0.1)
    test_fast_nms.check(device, boxes, scores, 0.7)
    test_soft_nms.check(device, boxes, scores, "linear")
    test_fusion.check(device, boxes[:600])
    check_rotated(device, *scene.draw(1500, rotated=True), 0.3, "iou")


def test_timestamps_need_no_tree():
    boxes, scores = NAMED["timestamps"].draw(30_000)
    with index_usage() as usage:
        keep = torchops.nms(boxes, scores, 0.5)
    assert usage.grids >= 25_000 and usage.trees == 0
    assert torch.equal(keep, torchops.nms(boxes - boxes.amin(), scores, 0.5))


@pytest.mark.parametrize("shape", scenes.SHAPES)
@pytest.mark.parametrize("dtype, offset", [(torch.float, 0), (torch.double, 1)])
def test_nested_boxes_in_the_tree(device, shape, dtype, offset):
    nested = 50 + (20 + 10 * torch.rand(6000, 1)) * torch.tensor([-1, -1, 1, 1])
    boxes = torch.cat([nested, shape(300).repeat(2, 1)]).to(dtype)
    scores = scenes.tied_scores(len(boxes))
    for check in (
        lambda: test_nms.check(device, boxes, scores, 0.9999, offset=offset),
        lambda: test_soft_nms.check(device, boxes, scores, "naive", 0.9999, offset=offset),
    ):
        with index_usage() as usage:
            check()
        assert usage.trees > len(boxes) / 2 or device != "cpu"


@pytest.mark.parametrize("shape", scenes.SHAPES)
def test_specks_in_the_tree(device, shape):
    specks, _ = Scene((Population(1e-3), Population())).draw(8_000)
    boxes = torch.cat([specks, shape(600)])
    scores = torch.rand(len(boxes))
    with index_usage() as usage:
        test_matching.check_match(device, boxes, scores, 0.9, None, "ios")
    assert usage.trees > 0 or device != "cpu"


@pytest.mark.parametrize(
    "metric, threshold", [("iou", 0), ("iou", 0.3), ("ios", 0.6), ("probiou", 0.4)]
)
@pytest.mark.parametrize("origin, scale", [(0, 1), (1e13, 1), (0, 1e-140), (0, 1e140)])
def test_strips_in_the_tree(device, metric, threshold, origin, scale):
    strips, _ = NAMED["stacked strips"].draw(1500, rotated=True)
    boxes = torch.cat([strips, scenes.spoiled(scenes.rotated(300), 0.02)]).double()
    boxes[:, :2] += origin
    boxes[:, :4] *= scale
    with index_usage() as usage:
        check_rotated(device, boxes, torch.rand(len(boxes)), threshold, metric)
    assert usage.trees > len(boxes) or device != "cpu"
