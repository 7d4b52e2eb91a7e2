"""The graphs that people deploy most: right in every runtime, and within TensorRT's limits."""

from itertools import product

import pytest
import torch
from torch.export import Dim

import torchops
from tests.routes import tensorrt_limits, test_heads
from tests.routes.models import CAPTURED, Size, Suppressing, distinct_scores, fields, random_boxes
from tests.routes.onnx_runtime import EXPORTERS, assert_right, export, session_for
from tests.routes.runtimes import RUNTIMES
from tests.routes.test_onnx import awkward_scores, exported
from tests.test_compat_torchvision import OnePicture, assert_same_detections, model_pair, pictures
from torchops import nn

CLASSES = 20


def suppression(boxes, scores, classes):
    return {
        "nms": torchops.nms(boxes, scores, 0.5),
        "batched_nms": torchops.batched_nms(boxes, scores, classes, 0.5, 0.05),
    }


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_suppression_in_every_runtime(exporter):
    proto = exported(exporter, suppression, Suppressing.inputs(CAPTURED), [1] * 3)
    assert tensorrt_limits.violations(proto) == []

    sizes = [Size(1, 300), Size(1, 9, scoring=False), Size(1, 1), Size(1, 0)]
    scenes = [Suppressing.inputs(size) for size in sizes]
    boxes, scores, classes = scenes[0]
    tied = boxes, scores.round(decimals=1) - 0.5, classes
    three = torch.tensor([[0.0, 0, 8, 8], [0, 0, 8, 7], [20, 20, 28, 28]])
    plain = three, torch.tensor([0.9, 0.8, 0.7]), classes[:3]
    assert suppression(*plain)["nms"].tolist() == [0, 2]
    assert_right(proto, suppression, [*scenes, tied, plain], RUNTIMES)


class YoloHeads(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.best_class = nn.YoloPostProcess(CLASSES, max_output=50, classes=range(1, CLASSES))
        self.multi_label = nn.YoloPostProcess(CLASSES, max_output=50, multi_label=True)
        self.older = nn.YoloPostProcess(CLASSES - 1, objectness=True, class_agnostic=True)

    def forward(self, output):
        letterbox = torch.tensor([0.5, 0.75, 4, 8])
        return {
            **fields("best class", self.best_class(output, (90, 120), letterbox)),
            **fields("multi-label", self.multi_label(output)),
            **fields("older", self.older(output.transpose(1, 2))),
        }


def yolo_output(scores):
    images, _, count = scores.shape
    return (torch.cat([random_boxes(images, count).mT, scores], 1),)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_yolo_heads_in_every_runtime(exporter):
    example, shapes = yolo_output(torch.rand(2, CLASSES, 30)), [{0: Dim.DYNAMIC, 2: Dim.DYNAMIC}]
    proto = export(exporter, YoloHeads(), example, shapes)
    one_image_empty = distinct_scores(3, CLASSES, 100) ** 40 * torch.tensor([[[1]], [[0]], [[1]]])
    scenes = [
        distinct_scores(1, CLASSES, 300),
        one_image_empty,
        distinct_scores(2, CLASSES, 40, scoring=False),
        torch.rand(2, CLASSES, 70).round(decimals=1),
        awkward_scores(2, CLASSES, 70).clamp(max=2),
        *(torch.eye(CLASSES)[None, :, 3 : 3 + count] for count in (1, 2)),
    ]
    assert_right(proto, YoloHeads(), [yolo_output(scores) for scores in scenes], RUNTIMES)


@pytest.mark.parametrize("multi_label", [False, True])
def test_results_may_lie_far_down_the_ranking(multi_label):
    head = nn.YoloPostProcess(2, score_threshold=0.0, max_output=5, multi_label=multi_label)

    def cases(output):
        return fields("head", head(output))

    (output,) = yolo_output(distinct_scores(3, 2, 400))
    best = output[1, 4:].amax(0) > 0.5
    output[1, :4, best] = output[
        1, :4, :1
    ].clone()  # This image's better boxes are all one object's.
    output[2, 4:] = 0.5
    assert_right(exported("legacy", cases, (output,), [0]), cases, [(output,)], RUNTIMES)


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("class_agnostic", [False, True])
def test_boxes_without_an_area_take_their_place_in_the_ranking(multi_label, class_agnostic):
    """They always survive, but low ones must not pass for enough results."""
    head = nn.YoloPostProcess(
        2, 0.45, 0.0, 9, multi_label=multi_label, class_agnostic=class_agnostic
    )

    def cases(output):
        return fields("head", head(output))

    ranking = torch.linspace(1, 0.1, 900)
    (output,) = yolo_output(torch.stack([ranking, ranking - 1e-4]).repeat(2, 1, 1))
    output[:, :4, :600] = output[:, :4, :1].clone()
    output[0, 2, 850:] = 0
    output[1, 2:4, 5:8] = -20
    assert_right(exported("legacy", cases, (output,), [0]), cases, [(output,)], RUNTIMES)


def test_more_scores_than_a_float_can_count():
    classes, count = 2100, 8400
    head = nn.YoloPostProcess(classes)

    def cases(output):
        return fields("head", head(output))

    scores = torch.zeros(1, classes, count)
    scores[0, -1, -50:] = distinct_scores(50)
    scene = yolo_output(scores)
    assert_right(exported("legacy", cases, scene, [0]), cases, [scene], RUNTIMES)


class DefaultHeads(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.yolo, self.anchored = nn.YoloPostProcess(CLASSES), nn.DetectionPostProcess()

    def forward(self, output, logits, boxes):
        return {
            **fields("yolo", self.yolo(output)),
            **fields("anchored", self.anchored(logits, boxes / 500, boxes)),
        }


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_full_size_heads_are_within_tensorrts_limits(exporter):
    (output,) = yolo_output(torch.rand(1, CLASSES, 8400) ** 500)
    inputs = output, 10 * distinct_scores(1, 8400, CLASSES) - 12.9, random_boxes(1, 8400)
    proto = export(exporter, DefaultHeads(), inputs, [{}] * 3)
    assert tensorrt_limits.violations(proto) == []
    assert not any(
        node.op_type == "Transpose" and "input0" in node.input for node in proto.graph.node
    ), "the YOLO output is copied whole"
    assert_right(proto, DefaultHeads(), [inputs], RUNTIMES)


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", ["Pose", "Segment", "Oriented", "NmsFree"])
def test_other_heads(name, exporter):
    model = getattr(test_heads, name)()
    proto = export(exporter, model, model.inputs(*test_heads.CAPTURED), model.dynamic_shapes)
    ordinary, nothing, tied = (model.inputs(3, 90) for _ in range(3))
    scores = slice(4, 4 + test_heads.CLASSES)
    nothing[0][:, scores] *= 1e-4
    tied[0][:, scores, 48:] = tied[0][:, scores, :42]
    assert_right(proto, model, [ordinary, nothing, tied])


@pytest.mark.parametrize(
    "name, exporter",
    [("ssd", "dynamo"), *product(["ssd", "retinanet", "faster_rcnn", "mask_rcnn"], ["legacy"])],
)
def test_an_accelerated_model_in_openvino(name, exporter):
    model, fast = model_pair(name)
    images = pictures((96, 128))
    run = session_for(export(exporter, OnePicture(fast), tuple(images), [{}]), "OpenVINO")
    expected = model(images)
    assert_same_detections([dict(zip(expected[0], run(*images), strict=True))], expected)


def test_the_tensorrt_check_finds_faults():
    def faulty(scores):
        return scores.topk(3840).values, scores.long().cumsum(0), scores.unique()

    assert tensorrt_limits.violations(exported("legacy", faulty, (torch.rand(4000),), [0])) == [
        "TopK of 3840 or more",
        "CumSum of INT64",
        "Unique of FLOAT",
    ]
