import math
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision

import torchops
from tests.reference import suppression as reference
from tests.support import scenes
from tests.support.calls import index_usage, on

A = [0.0, 0.0, 10.0, 10.0]
# Around the vector widths, the sort's switches and the point where indexing starts to pay.
SIZES = [
    0,
    1,
    2,
    7,
    8,
    9,
    15,
    16,
    17,
    20,
    21,
    31,
    32,
    33,
    63,
    64,
    65,
    127,
    129,
    255,
    257,
    513,
    1025,
]


def check(device, boxes, scores, threshold, idxs=None, **options):
    if idxs is None:
        keep = on(device, torchops.nms, boxes, scores, threshold, **options)
    else:
        keep = on(device, torchops.batched_nms, boxes, scores, idxs, threshold, **options)
    assert keep.dtype == torch.int64
    assert keep.tolist() == reference.nms(boxes, scores, threshold, idxs=idxs, **options)


@pytest.mark.parametrize("n", SIZES)
def test_sizes(device, n):
    check(device, scenes.clustered(n), torch.rand(n), 0.5)
    check(device, scenes.grid(n), scenes.tied_scores(n), 0.25, torch.randint(3, [n]))


@pytest.mark.parametrize("shape", scenes.SHAPES)
@pytest.mark.parametrize("threshold", [0, 0.1, 1 / 3, 0.5, 0.9, 1])
def test_shapes(device, shape, threshold):
    check(device, shape(1200), torch.rand(1200), threshold)


@pytest.mark.parametrize("shape", scenes.SHAPES)
@pytest.mark.parametrize("offset, metric", [(1, "iou"), (0, "ios"), (1, "ios")])
def test_offset_and_metric(device, shape, offset, metric):
    check(device, shape(900), scenes.tied_scores(900), 0.5, offset=offset, metric=metric)


@pytest.mark.parametrize("shape", scenes.SHAPES)
def test_float64(device, shape):
    check(device, shape(700).double(), torch.rand(700).double(), 0.4)


@pytest.mark.large
@pytest.mark.parametrize("n", [16_384, 16_500])
@pytest.mark.parametrize("shape, threshold", [(scenes.pile, 0.85), (scenes.nested, 0.9)])
def test_many_boxes_that_all_overlap(device, n, shape, threshold):
    check(device, shape(n), torch.rand(n), threshold)


@pytest.mark.large
@pytest.mark.parametrize("shape", scenes.SHAPES)
@pytest.mark.parametrize("dtype", [torch.float, torch.double])
@pytest.mark.parametrize(
    "threshold, offset, metric",
    [(0, 0, "iou"), (0.5, 0, "iou"), (0.9, 0, "iou"), (0.25, 1, "iou"), (0.5, 0, "ios")],
)
def test_shapes_in_the_index(device, shape, dtype, threshold, offset, metric):
    boxes, scores = shape(1200).to(dtype), torch.rand(1200)
    expected = reference.nms(boxes, scores, threshold, offset=offset, metric=metric)
    all_boxes, all_scores, extra = scenes.padded(boxes, scores)
    all_scores[extra] = 2  # They go first, so that the index is built while the shapes are alive.
    if offset:  # It would give the empty boxes an area.
        all_boxes[extra, :2] = 1
    with index_usage() as usage:
        keep = on(
            device, torchops.nms, all_boxes, all_scores, threshold, None, None, offset, metric
        )
    assert keep.tolist() == extra + expected
    if device == "cpu":
        assert usage.grids > len(boxes)


@pytest.mark.parametrize("cap", [0, 1, 5, 100, 2**62])
@pytest.mark.parametrize("score_threshold", [None, 0.5, -math.inf, math.inf])
@pytest.mark.parametrize("shape", [scenes.clustered, scenes.pile])
def test_cap_and_score_threshold(device, shape, cap, score_threshold):
    boxes, scores = shape(2500), scenes.spoiled(scenes.tied_scores(2500), 0.01)
    for idxs in (None, torch.randint(4, [2500])):
        check(device, boxes, scores, 0.5, idxs, max_output=cap, score_threshold=score_threshold)


SCORES = {
    "uniform": torch.rand,
    "equal": torch.ones,
    "tied": scenes.tied_scores,
    "ascending": lambda n: torch.arange(n).float(),
    "signed": torch.randn,
    "bunched": lambda n: torch.cat([torch.zeros(1), 1 - torch.rand(n - 1) * 1e-5]),
    "hostile": lambda n: scenes.spoiled(torch.randn(n), 0.5),
    "float64": lambda n: 1 + torch.rand(n, dtype=torch.float64) * 1e-12,
}


@pytest.mark.parametrize("kind", SCORES)
@pytest.mark.parametrize("n", [19, 300, 2049, 5000, pytest.param(70_000, marks=pytest.mark.large)])
def test_order(device, kind, n):
    scores = SCORES[kind](n)
    order = reference.ranking(scores.numpy()).tolist()
    for cap in (None, 7):
        assert (
            on(device, torchops.nms, scenes.disjoint(n), scores, 0.5, None, cap).tolist()
            == order[:cap]
        )


CLASSES = {
    "many": lambda n: torch.randint(n // 3, [n]),
    "negative": lambda n: torch.randint(-3, 2, [n], dtype=torch.int8),
    "huge": lambda n: torch.tensor([-(2**63), 2**63 - 1, 2**63 - 2, 0])[torch.randint(4, [n])],
    "float": lambda n: torch.randint(5, [n]).float(),
    "fractional": lambda n: scenes.spoiled(torch.randint(4, [n]) / 4),
    "half": lambda n: torch.randint(5, [n]).half(),
    "bool": lambda n: torch.rand(n) < 0.5,
}


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("n", [100, 2500])
def test_class_ids(device, kind, n):
    check(device, scenes.clustered(n), torch.rand(n), 0.3, CLASSES[kind](n))


@pytest.mark.parametrize(
    "dtype",
    [
        torch.half,
        torch.bfloat16,
        torch.float8_e4m3fn,
        torch.uint8,
        torch.int16,
        torch.int32,
        torch.int64,
    ],
)
def test_dtypes(device, dtype):
    boxes, scores = scenes.grid(300), torch.rand(300) * 100
    check(device, boxes.to(dtype), scores, 1 / 3)
    check(device, boxes, scores.to(dtype), 1 / 3, score_threshold=20.1)


def test_strides(device):
    inputs = scenes.clustered(600), torch.rand(600), torch.randint(2, [600])
    for boxes, scores, idxs in zip(*map(scenes.layouts, inputs), strict=True):
        check(device, boxes, scores, 0.5, idxs)
    check(
        device,
        torch.tensor(A).expand(50, 4),
        torch.ones(1).expand(50),
        0.5,
        torch.ones(1).expand(50),
    )


def test_list_of_no_boxes(device):
    nothing = torch.tensor([])
    assert on(device, torchops.batched_nms, nothing, nothing, nothing, 0.5).shape == (0,)


@pytest.mark.parametrize(
    "boxes, dtype, scores, idxs, threshold, expected",
    [
        ([[-11, -11, -1, -1]] * 2, torch.float, [0.9, 0.8], [0, 1], 0.5, [0, 1]),
        ([[0, 0, 1000, 1000]] * 2, torch.half, [0.9, 0.8], [79, 79], 0.5, [0]),
        ([A, A, [0, 0, math.nan, 5]], torch.float, [0.9, 0.8, 0.7], [0, 0, 1], 0.5, [0, 2]),
        ([[0, 0, 400, 400], [0, 0, 400, 392]], torch.half, [0.9, 0.8], None, 0.5, [0]),
        ([[0, 0, 400, 400], [0, 0, 400, 392]], torch.bfloat16, [0.9, 0.8], None, 0.5, [0]),
        ([[0, 0, 10, 1], [0, 0, 3, 1]], torch.float, [0.9, 0.8], None, 0.3, [0, 1]),
        ([A, A], torch.float, [0.9, math.nan], None, 0.5, [0]),
        ([[10, 10, 0, 0]] * 2, torch.float, [0.9, 0.8], None, 0.5, [0, 1]),
    ],
)
def test_where_torchvision_differs(device, boxes, dtype, scores, idxs, threshold, expected):
    inputs = [torch.tensor(boxes, dtype=dtype), torch.tensor(scores)]
    with torch.autocast(device):
        if idxs is None:
            keep = on(device, torchops.nms, *inputs, threshold)
        else:
            keep = on(device, torchops.batched_nms, *inputs, torch.tensor(idxs), threshold)
    assert keep.tolist() == expected


def test_mmcv_answers(device):
    for scene in scenes.golden("mmcv"):
        boxes, scores = torch.tensor(scene["boxes"]), torch.tensor(scene["scores"])
        for case in scene["nms"]:
            keep = on(
                device, torchops.nms, boxes, scores, case["iou_threshold"], offset=case["offset"]
            )
            assert keep.tolist() == case["keep"]


@pytest.mark.large
def test_equals_torchvision_on_detector_output(device, request):
    sample = np.load(next((Path(__file__).parents[1] / "examples" / "data").glob("*.npz")))
    pictures = [(sample["boxes"], sample["scores"]), (scenes.clustered(20_000), torch.rand(20_000))]
    if folder := request.config.getoption("--recordings"):
        for recording in map(np.load, sorted(Path(folder).glob("*.npz"))):
            if "boxes" in recording:
                pictures += zip(recording["boxes"], recording["scores"].max(-1), strict=True)
    for boxes, scores in pictures:
        boxes, scores = torch.as_tensor(boxes), torch.as_tensor(scores)
        for threshold in (0.3, 0.5):
            expected = torchvision.ops.nms(boxes, scores, float(np.float32(threshold)))
            assert torch.equal(on(device, torchops.nms, boxes, scores, threshold), expected)
