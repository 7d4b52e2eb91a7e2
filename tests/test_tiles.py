"""One large class is suppressed tile by tile, on threads, with the result of a single pass."""

import pytest
import torch
import torchvision

import torchops
from benchmarks.workloads.sparse_scenes import NAMED, random_scene
from tests.support import scenes
from tests.support.calls import assert_identical, index_usage, on, threads

pytestmark = pytest.mark.large
COUNT = 50_000  # Eight threads cut this into eight tiles. One does not cut it.


def check(device, op, *arguments, tiled=True, **options):
    with threads(1), index_usage() as whole:
        expected = op(*arguments, **options)
    with threads(8), index_usage() as cut:
        assert_identical(on(device, op, *arguments, **options), expected)
    assert whole.tiles == 0
    assert cut.tiles > 0 or not tiled or device != "cpu"


def chains(n):
    """Each box matches only its neighbours in a row, so one verdict decides a whole row's."""
    x, y = torch.arange(n) % 250, torch.arange(n) // 250
    return torch.stack([x, 2 * y, x + 4, 2 * y + 1], 1).float()


def among_small_boxes(shape):
    return torch.cat([scenes.clustered(COUNT), shape(1500)])[torch.randperm(COUNT + 1500)]


def test_equals_torchvision(device):
    boxes, scores = scenes.clustered(25_000), scenes.tied_scores(25_000)
    with threads(4), index_usage() as usage:
        keep = on(device, torchops.nms, boxes, scores, 0.25)
    assert torch.equal(keep, torchvision.ops.nms(boxes, scores, 0.25))
    assert usage.tiles > 0 or device != "cpu"


@pytest.mark.parametrize("shape", scenes.SHAPES)
def test_shapes(device, shape):
    boxes = among_small_boxes(shape)
    scores = scenes.spoiled(scenes.tied_scores(len(boxes)), 0.01)
    check(device, torchops.nms, boxes, scores, 0.5)
    check(device, torchops.nms, boxes.double(), scores.double(), 0, 0.2, offset=1, tiled=False)
    check(device, torchops.nms_match, boxes, scores, 0.6)
    check(device, torchops.nms_match, boxes, scores, 0.7, metric="ios", tiled=False)
    check(device, torchops.fast_nms, boxes, scores, 0.5)


@pytest.mark.parametrize("scene", [*NAMED.values(), *map(random_scene, range(8))])
def test_the_benchmarks_scenes(device, scene):
    check(device, torchops.nms_match, *scene.draw(25_000), 0.3, tiled=False)
    check(device, torchops.nms_rotated, *scene.draw(25_000, rotated=True), 0.3, tiled=False)


@pytest.mark.parametrize("direction", [1, -1])
def test_chains_that_cross_tiles(device, direction):
    boxes = chains(COUNT)
    check(device, torchops.nms_match, boxes, direction * boxes[:, 0], 0.5)
    check(device, torchops.nms, boxes, direction * boxes[:, 0], 0.5)


def test_a_pile_on_a_cut(device):
    boxes = scenes.clustered(COUNT)
    boxes[::30] = scenes.pile(len(boxes[::30])) + boxes[:, :2].median(0).values.repeat(2)
    check(device, torchops.nms, boxes, torch.rand(COUNT), 0.5)
    check(device, torchops.nms_match, boxes, torch.rand(COUNT), 0.5)


@pytest.mark.parametrize("threshold", [0, 1])
def test_thresholds_at_which_all_or_none_match(device, threshold):
    for op in (torchops.nms, torchops.nms_match):
        check(device, op, scenes.clustered(COUNT), torch.rand(COUNT), threshold, tiled=False)


def test_one_pile_is_not_cut(device):
    check(device, torchops.nms, scenes.pile(COUNT), scenes.tied_scores(COUNT), 0.5, tiled=False)


@pytest.mark.parametrize("metric", ["iou", "ios", "probiou"])
def test_rotated(device, metric):
    boxes, scores = scenes.spoiled(scenes.rotated(COUNT), 0.001), torch.rand(COUNT)
    check(device, torchops.nms_rotated, boxes, scores, 0.4, metric=metric)
    check(device, torchops.fast_nms, boxes, scores, 0.4, metric=metric, fmt="cxcywhr")


def test_classes_caps_and_heads(device):
    boxes, scores = scenes.clustered(COUNT), scenes.tied_scores(COUNT)
    classes = torch.randint(40, [COUNT]) * (torch.rand(COUNT) < 0.3)
    check(device, torchops.batched_nms, boxes, scores, classes, 0.5)
    check(device, torchops.merge_boxes, boxes, scores, 0.5, classes << 40)
    check(device, torchops.nms, boxes, scores, 0.5, max_output=4_000)
    check(device, torchops.nms, boxes, scores, 0.5, max_output=9_000)
    check(device, torchops.multiclass_nms, boxes[None], scores[None, :, None], 0.5, 0.1, 20_000)
