"""The segmentation, pose, oriented and NMS-free layers, against Ultralytics' own steps."""

import math

import pytest
import torch

import torchops
from tests.support import torchscript, yolo
from tests.support.calls import assert_identical, on
from tests.support.yolo import CLASSES, INPUT_SIZE
from torchops import nn

nms = pytest.importorskip("ultralytics.utils.nms")
ops = pytest.importorskip("ultralytics.utils.ops")

# The edges of these cut no prototype's pixel, so Ultralytics too resamples their masks once.
SIZES = [(90, 144), (192, 128)]
LETTERBOX = nn.letterbox_for(SIZES, INPUT_SIZE)
# Ours, and the same for Ultralytics.
OPTIONS = [
    ({}, {}),
    ({"max_output": 7, "multi_label": True}, {"max_det": 7, "multi_label": True}),
    ({"classes": [1, 3], "class_agnostic": True}, {"classes": [1, 3], "agnostic": True}),
    ({"pre_nms_top_k": 30, "iou_threshold": 0.2}, {"max_nms": 30, "iou_thres": 0.2}),
]


def paired(found, output, **options):
    """Each image's dict, Ultralytics' table and size, once the two are seen to keep the same."""
    tables, kept = nms.non_max_suppression(output.clone(), nc=CLASSES, return_idxs=True, **options)
    images = torchops.to_dicts(found, indices=True)
    for image, table, rows in zip(images, tables, kept, strict=True):
        assert len(rows) > 0 and image["indices"].tolist() == rows.tolist()
        assert_identical(image["scores"], table[:, 4])
        assert_identical(image["labels"], table[:, 5].long())
    return zip(images, tables, SIZES, strict=True)


def padding_of(found):
    return torch.arange(found.scores.shape[1]) >= found.counts[:, None]


@pytest.mark.parametrize("ours, theirs", OPTIONS)
def test_segmentation(device, ours, theirs):
    output, prototypes = yolo.head_output(extra=6), yolo.prototypes()
    layer = nn.YoloSegmentPostProcess(CLASSES, num_prototypes=6, **{"max_output": 70} | ours)
    found = on(device, layer, output, prototypes, SIZES, LETTERBOX)
    pairs = paired(found, output, **{"max_det": 70} | theirs)
    for (image, table, size), planes in zip(pairs, prototypes, strict=True):
        boxes = ops.scale_boxes(INPUT_SIZE, table[:, :4], size)
        assert_identical(image["boxes"], boxes)
        masks = ops.process_mask_native(planes, table[:, 6:], boxes, size).bool()
        assert image["masks"].dtype == torch.bool and image["masks"].shape == masks.shape
        assert (image["masks"] != masks).sum() < 1e-4 * masks.sum()
    for masks, is_padding in zip(found.masks, padding_of(found), strict=True):
        assert not masks.bits[is_padding].any()


@pytest.mark.parametrize(
    "size, letterbox, region",
    [
        ((90, 100), None, [0, 0, 25, 22.5]),
        ((48, 256), [0.5, 2, 0, 0], [0, 0, 32, 24]),
        ((85, 128), [1, 0, 5], [0, 1.25, 32, 22.5]),
        ((385, 512), [0.25, 0, 0], [0, 0, 32, 24]),  # 96.25 rows were rounded to 96.
    ],
)
def test_the_part_of_the_prototypes_that_shows_the_image(size, letterbox, region):
    output, prototypes = yolo.head_output(1, extra=6), yolo.prototypes(1)
    layer = nn.YoloSegmentPostProcess(CLASSES, max_output=5, num_prototypes=6)
    found = layer(output, prototypes, size, letterbox and torch.tensor(letterbox))
    coefficients = output[0, -6:, found.indices[0]].T
    expected = torchops.decode_masks(coefficients, prototypes[0], found.boxes[0], size, region)
    assert expected.bits.any()
    assert_identical(found.masks, [expected])


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("ours, theirs", OPTIONS[:2])
def test_pose(device, dims, ours, theirs):
    output = yolo.pose_output(dims=dims)
    layer = nn.YoloPosePostProcess(CLASSES, num_keypoints=5, keypoint_dims=dims, **ours)
    found = on(device, layer, output, SIZES, LETTERBOX)
    for image, table, size in paired(found, output, **theirs):
        assert_identical(image["boxes"], ops.scale_boxes(INPUT_SIZE, table[:, :4], size))
        points = ops.scale_coords(INPUT_SIZE, table[:, 6:].view(-1, 5, dims), size)
        assert_identical(
            image["keypoints"], torch.nn.functional.pad(points, [0, 3 - dims], value=1)
        )
    assert found.keypoints.shape == (2, layer.max_output, 5, dims)
    assert not found.keypoints[padding_of(found)].any()


@pytest.mark.parametrize("ours, theirs", OPTIONS)
def test_oriented(device, ours, theirs):
    output = yolo.head_output(extra=1)
    found = on(device, nn.YoloOrientedPostProcess(CLASSES, **ours), output, LETTERBOX)
    for image, table, size in paired(found, output, rotated=True, **theirs):
        boxes = ops.scale_boxes(INPUT_SIZE, table[:, :4], size, xywh=True)
        expected = ops.xywhr2xyxyxyxy(torch.column_stack([boxes, table[:, -1]]))
        corners = torchops.box_convert(image["boxes"], "cxcywhr", "xyxyxyxy").view(-1, 4, 2)
        assert torch.cdist(corners, expected, p=1).amin(2).max() < 1e-3
    is_padding = padding_of(found)
    assert not found.boxes[is_padding].any() and not found.scores[is_padding].any()
    assert (found.labels[is_padding] == -1).all() and (found.indices[is_padding] == -1).all()


def test_oriented_boxes_of_a_stretched_image_keep_their_sides():
    output = torch.tensor([[40, 20, 8, 2, 0.9, angle] for angle in (0, math.pi / 2, math.pi / 4)])
    layer = nn.YoloOrientedPostProcess(1, iou_threshold=None, max_output=3)
    found = layer(output.T[None], torch.tensor([0.5, 0.25, 0, 0]))
    diagonal = [80, 80, 8 * 10**0.5, 2 * 10**0.5, -math.degrees(math.atan(2))]
    expected = torch.tensor([[80, 80, 16, 8, 0], [80, 80, 32, 4, -90], diagonal])
    torch.testing.assert_close(found.boxes[0], expected)


def test_nms_free_scores_are_selected_as_the_head_would(device):
    from ultralytics.nn.modules import Detect

    head = Detect(CLASSES, ch=(8,))
    head.max_det = 40
    output = yolo.with_corners(yolo.head_output())
    found = on(device, nn.YoloPostProcess(CLASSES, max_output=40, nms_free="scores"), output)
    assert_identical(torch.dstack(found[:3]), head.postprocess(output.mT))


@pytest.mark.parametrize("classes", [None, [0, 2]])
def test_nms_free_rows(device, classes):
    rows = yolo.selected_rows(yolo.with_corners(yolo.head_output()), 200)
    layer = nn.YoloPostProcess(CLASSES, nms_free="rows", classes=classes)
    found = on(device, layer, rows, SIZES, LETTERBOX)
    for image, table, size in paired(found, rows, classes=classes):
        assert_identical(image["boxes"], ops.scale_boxes(INPUT_SIZE, table[:, :4], size))
    assert (found.labels[padding_of(found)] == -1).all()


@pytest.mark.parametrize("classes, count", [(None, 3), ([1], 2), ([], 0)])
def test_rows_of_other_classes_go_without_a_score_threshold_too(classes, count):
    rows = torch.tensor([[[0, 0, 9, 9, 0.0, label] for label in (1, 0, 1)]])
    layer = nn.YoloPostProcess(2, score_threshold=None, nms_free="rows", classes=classes)
    assert layer(rows).counts.tolist() == [count]


# By task: the layer, its own options, a head's output, and the arguments after that.
TASKS = {
    "segment": (
        nn.YoloSegmentPostProcess,
        {"num_prototypes": 6},
        lambda *size: yolo.head_output(*size, extra=6),
        lambda images: (yolo.prototypes(images), SIZES[0], LETTERBOX[0]),
    ),
    "pose": (
        nn.YoloPosePostProcess,
        {"num_keypoints": 5},
        yolo.pose_output,
        lambda _: (SIZES[0], LETTERBOX[0]),
    ),
    "oriented": (
        nn.YoloOrientedPostProcess,
        {},
        lambda *size: yolo.head_output(*size, extra=1),
        lambda _: (LETTERBOX[0],),
    ),
}


def task(name, images=2, boxes=80):
    kind, own, output, rest = TASKS[name]

    def layer(**options):
        return kind(CLASSES, **{"max_output": 20} | own | options)

    return layer, output(images, boxes), rest(images)


@pytest.mark.parametrize("name", TASKS)
def test_every_task_takes_an_nms_free_head(name):
    layer, output, rest = task(name)
    expected = torchops.to_dicts(layer(iou_threshold=None, multi_label=True)(output, *rest))
    raw = output if name == "oriented" else yolo.with_corners(output)
    assert_identical(torchops.to_dicts(layer(nms_free="scores")(raw, *rest)), expected)
    rows = yolo.selected_rows(raw, 30)
    assert_identical(torchops.to_dicts(layer(nms_free="rows")(rows, *rest)), expected)


@pytest.mark.parametrize("name", ["segment", "pose"])
def test_the_older_layout(name):
    layer, output, rest = task(name)
    older = torch.cat([output[:, :4], torch.ones(2, 1, 80), output[:, 4:]], 1).mT
    assert_identical(layer(objectness=True)(older, *rest), layer()(output, *rest))


@pytest.mark.parametrize("name", TASKS)
def test_tensors_as_people_have_them(name):
    layer, output, rest = task(name)
    output = output.half().float()
    expected = layer()(output, *rest)
    assert_identical(layer()(output.mT.contiguous().mT, *rest), expected)
    with torch.autocast("cpu"):
        assert_identical(layer()(output, *rest), expected)
    halved = layer()(output.half(), *rest)
    assert_identical(halved._replace(scores=halved.scores.float()), expected)
    assert layer()(output.double(), *rest).boxes.dtype == torch.float64
    for image in torchops.to_dicts(layer()(output.requires_grad_(), *rest)):
        assert not any(value.requires_grad for value in image.values())


@pytest.mark.parametrize("images, boxes", [(0, 5), (2, 0)])
@pytest.mark.parametrize("name", TASKS)
def test_nothing_to_detect(name, images, boxes):
    layer, output, rest = task(name, images, boxes)
    found = layer()(output, *rest)
    assert found.boxes.shape[:2] == (images, 20) and not found.boxes.any()
    lengths = [len(value) for image in torchops.to_dicts(found) for value in image.values()]
    assert len(lengths) >= 3 * images and not any(lengths)


@pytest.mark.parametrize(
    "options",
    [
        {"iou_threshold": 0, "max_output": 6, "classes": (0, 1), "multi_label": 1},
        {"iou_threshold": None, "score_threshold": None, "pre_nms_top_k": 9},
    ],
)
@pytest.mark.parametrize("name", TASKS)
@pytest.mark.parametrize("route", torchscript.EAGER_AND_SCRIPTED)
def test_options_may_be_set_later(route, name, options):
    layer, output, rest = task(name)
    changed = layer()
    for option, value in options.items():
        setattr(changed, option, value)
    assert repr(changed) == repr(layer(**options))
    assert_identical(route(changed)(output, *rest), layer(**options)(output, *rest))


@pytest.mark.parametrize(
    "name, options, message",
    [
        ("pose", {"keypoint_dims": 4}, "YoloPosePostProcess: .* keypoint_dims 2 or 3, got 5 and 4"),
        ("pose", {"nms_free": True}, "YoloPosePostProcess: nms_free must be None, 'scores' or"),
        ("pose", {"pre_nms_top_k": -1}, "YoloPosePostProcess: pre_nms_top_k must"),
        ("segment", {"prototype_stride": 0}, "YoloSegmentPostProcess: .*must be positive"),
        ("segment", {"classes": [4]}, r"YoloSegmentPostProcess: classes must be in \[0, 4\)"),
        ("oriented", {"iou_threshold": 45}, "YoloOrientedPostProcess: iou_threshold must"),
        ("oriented", {"max_output": -1}, "YoloOrientedPostProcess: max_output must"),
        ("oriented", {"pre_nms_top_k": -1}, "YoloOrientedPostProcess: pre_nms_top_k must"),
    ],
)
def test_bad_options(name, options, message):
    with pytest.raises((ValueError, RuntimeError), match=message):
        task(name)[0](**options)


def test_bad_inputs():
    layer, output, (prototypes, *_) = task("segment")
    with pytest.raises(ValueError, match=r"prototypes must have shape \[2, 6, h, w\]"):
        layer()(output, prototypes[0], INPUT_SIZE)
    with pytest.raises(RuntimeError, match=r"YoloSegmentPostProcess: .* image_size, letterbox and"):
        layer()(output, prototypes, (200, 300))
    with pytest.raises(RuntimeError, match="YoloOrientedPostProcess: letterbox must have shape"):
        nn.YoloOrientedPostProcess(9)(output, torch.tensor(SIZES))
    with pytest.raises(ValueError, match="set nms_free='rows'"):
        nn.YoloPostProcess(80)(torch.zeros(1, 300, 6))
