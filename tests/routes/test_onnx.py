"""Exported graphs give eager's results in ONNX Runtime and OpenVINO, on awkward input too."""

import math
from functools import partial
from itertools import product

import pytest
import torch
from torch.export import Dim
from torchvision.ops import box_convert

import torchops
from tests.routes.models import (
    CAPTURED,
    CLASSES,
    OTHERS,
    Geometry,
    Heads,
    Integers,
    Size,
    Suppressing,
    distinct_scores,
    fields,
    op_schemas,
    random_boxes,
)
from tests.routes.onnx_runtime import (
    EXPORTERS,
    GENERAL_RUNTIMES,
    assert_right,
    export,
    operators,
    session_for,
)
from tests.routes.runtimes import RUNTIMES

NAN, INF = math.nan, math.inf
ODD_BOXES = [
    [10, 10, 0, 0],
    [10, 0, 0, 10],
    [5, 5, 5, 5],
    [0, 5, 10, 5],
    [0, 0, NAN, 5],
    [0, 0, INF, 5],
    [0, 0, 1e30, 1e30],
    [0, 0, 1e-20, 1e-20],
    [-11, -11, -1, -1],
    [0, 0, 10, 10],
    [0, 0, 10, 1],
    [0, 0, 3, 1],
]


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def exported(exporter, function, inputs, dynamic_axes, **options):
    """`dynamic_axes` says how many leading dimensions of each input may change."""
    shapes = tuple(dict.fromkeys(range(count), Dim.DYNAMIC) for count in dynamic_axes)
    shapes = (shapes,) if exporter == "dynamo" else shapes
    return export(exporter, Calling(function), inputs, shapes, **options)


def just_under(threshold):
    return torch.tensor(threshold).nextafter(torch.tensor(0.0)).item()


def assert_right_at_thresholds(proto, cases, scenes, runtimes=GENERAL_RUNTIMES):
    """OpenVINO suppresses at the threshold too, as eager mode does with the float under it."""
    for runtime in runtimes:
        at = just_under if runtime == "OpenVINO" else float
        assert_right(proto, partial(cases, at=at), scenes, [runtime])


def drawn_from(values, *shape):
    return torch.tensor(values)[torch.randint(len(values), shape)]


def awkward_boxes(*leading):
    """Whole coordinates, which make overlaps land on thresholds, among degenerate boxes."""
    odd = torch.rand(*leading, 1) < 0.4
    return drawn_from(ODD_BOXES, *leading).where(odd, (random_boxes(*leading) / 10).round())


def awkward_scores(*shape):
    return drawn_from([NAN, INF, -INF, -1, -0.0, 0.0, 0.1, 0.3, 0.5, 0.5, 0.75, 1], *shape)


def awkward_candidates(count):
    classes = drawn_from([-1e9, -0.0, 0.0, 0.5, 79, NAN], count)
    return awkward_boxes(count), awkward_scores(count), classes


def test_every_op_is_translated_or_refused():
    assert {op.name() for op in torchops.onnx.translation_table()} == {
        f"detops::{name}" for name in op_schemas()
    }


# The legacy exporter knows no uint16.
@pytest.mark.parametrize(
    "model, exporter", [*product([Suppressing, Geometry, Heads], EXPORTERS), (Integers, "dynamo")]
)
def test_exported_model_runs_on_other_sizes(model, exporter):
    proto = export(exporter, model(), model.inputs(CAPTURED), model.dynamic_shapes)
    sizes = [CAPTURED, *OTHERS, *([Size(0, 9)] if model is Heads else [])]
    assert_right(proto, model(), [model.inputs(size) for size in sizes])


def greedy_cases(boxes, scores, classes, at=float):
    return {
        **{f"nms {bar}": torchops.nms(boxes, scores, at(bar)) for bar in (0.0, 0.3, 1.0)},
        "threshold": torchops.nms(boxes, scores, at(0.5), 0.3),
        "none wanted": torchops.nms(boxes, scores, at(0.5), max_output=0),
        "float classes": torchops.batched_nms(boxes, scores, classes, at(0.3), -INF, 25),
    }


@pytest.mark.parametrize("exporter, opset", [("dynamo", None), ("legacy", 11)])
def test_greedy_suppression_keeps_its_rules_in_every_runtime(exporter, opset):
    proto = exported(exporter, greedy_cases, awkward_candidates(20), [1] * 3, opset_version=opset)
    scenes = [awkward_candidates(count) for count in [0, 1, 2, 60, 60, 400]]
    assert_right_at_thresholds(proto, greedy_cases, scenes, RUNTIMES)


def other_cases(boxes, scores, classes, at=float):
    results = {
        "ios": torchops.fast_nms(boxes, scores, 0.5, classes, 30, "ios"),
        "fast": torchops.fast_nms(boxes, scores, 0.3),
    }
    results["v4"], results["valid"] = torchops.nms_v4(boxes, scores, 30, at(0.3), 0.1, True)
    for method, bar, least in [("naive", 0.0, 0.0), ("linear", 0.3, 0.1), ("naive", 1.0, 0.3)]:
        results[f"{method} {bar} keep"], results[f"{method} {bar} scores"] = torchops.soft_nms(
            boxes, scores, bar, min_score=least, method=method, idxs=classes
        )
    return results


@pytest.mark.parametrize("exporter, opset", [("dynamo", 21), ("legacy", 14)])
def test_other_suppression_keeps_its_rules(exporter, opset):
    proto = exported(exporter, other_cases, awkward_candidates(20), [1] * 3, opset_version=opset)
    scenes = [awkward_candidates(count) for count in [0, 1, 2, 60, 60, 400]]
    assert_right_at_thresholds(proto, other_cases, scenes)


def test_types_that_only_onnxruntime_keeps():
    """OpenVINO holds integers in 32 bits, and drops a cast to half precision."""

    def cases(boxes, scores, classes):
        huge = classes.nan_to_num().long() + 2**60
        return {
            "float16": torchops.batched_nms((boxes * 100).half(), scores.half(), huge, 0.5, 0.3),
            "bfloat16": torchops.nms(boxes.bfloat16(), scores.bfloat16(), 0.5, 0.3),
        }

    proto = exported("dynamo", cases, awkward_candidates(20), [1] * 3)
    assert_right(proto, cases, [awkward_candidates(count) for count in [0, 400]], ["ONNX Runtime"])


def test_lowered_integer_scores_keep_their_fractions():
    def cases(boxes, scores):
        return {"lowered": torchops.soft_nms(boxes, scores)[1]}

    scene = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 5]]), torch.tensor([9, 7], dtype=torch.uint8)
    run = session_for(exported("legacy", cases, scene, [1, 1]))
    assert run(*scene)[0].tolist() == [9, 3.5]


def test_classes_of_every_size():
    def cases(boxes, scores, classes):
        return {"keep": torchops.batched_nms(boxes, scores, classes, 0.5)}

    sizes = torch.tensor([1] * 4000 + [2, 31, 32, 33, 1023, 1024, 1025])
    classes = torch.arange(len(sizes)).repeat_interleave(sizes)
    boxes, scores, _ = Suppressing.inputs(Size(1, len(classes)))
    scene = boxes, (scores - 0.5).round(decimals=3), classes[torch.randperm(len(classes))]
    proto = exported("legacy", cases, Suppressing.inputs(CAPTURED), [1] * 3)
    assert_right(proto, cases, [scene], RUNTIMES)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_probiou(exporter):
    def cases(boxes, scores, classes):
        corners = box_convert(boxes, "cxcywhr", "xyxyxyxy")
        return {
            "keep": torchops.fast_nms(boxes, scores, 0.4, classes, None, "probiou", "cxcywhr"),
            "matrix": torchops.box_iou(boxes[::2], boxes[1::2], "cxcywhr", "probiou"),
            "aligned": torchops.box_iou(boxes, boxes + 3, "xywhr", "probiou", aligned=True),
            "corners": torchops.box_iou(corners[::2], corners[1::2], "xyxyxyxy", "probiou"),
        }

    def inputs(count):
        boxes = torch.cat([random_boxes(count), 2000 * torch.rand(count, 1) - 1000], 1)
        boxes[3::9, 2], boxes[4::9, 0], boxes[5::9, 4] = 0, NAN, INF
        return boxes, *awkward_candidates(count)[1:]

    proto = exported(exporter, cases, inputs(20), [1] * 3)
    assert_right(proto, cases, [inputs(count) for count in [0, 1, 90]])


def test_multiclass_nms_keeps_its_rules():
    def cases(boxes, scores, at=float):
        shared, thresholds = boxes[:, :, 0], torch.tensor([0.3, -INF, INF, 0.0, 0.5])
        options = {
            "all": (boxes, scores, at(0.3), None, 200),
            "best class": (shared, scores, at(0.5), None, 60, True, False),
            "best class's box": (boxes, scores, at(0.5), -0.5, 60, False, False, 30, 4),
            "limits": (shared, scores, 0.0, 0.1, 12, False, True, 40, 2),
            "by class": (shared, scores, at(1.0), 0.9, 30, True, True, None, 3, thresholds),
            "unsuppressed": (shared, scores, None, None, 500),
            "none wanted": (shared, scores, 0.5, 0.1, 0, False, True, 0),
        }
        results = {}
        for name, arguments in options.items():
            results |= fields(name, torchops.multiclass_nms(*arguments))
        return results

    def inputs(images, count):
        scores = awkward_scores(images, count, CLASSES)
        scores[:, ::3] = drawn_from([NAN, -INF], *scores[:, ::3].shape)
        return awkward_boxes(images, count, CLASSES), scores

    proto = exported("legacy", cases, inputs(2, 9), [2, 2])
    assert_right_at_thresholds(proto, cases, [inputs(3, 40), inputs(1, 150), inputs(2, 0)])


def test_ties_at_a_limit_fall_by_position_in_every_image():
    def cases(boxes, scores):
        return fields("top", torchops.multiclass_nms(boxes, scores, None, 0.1, 20, False, True, 10))

    scene = random_boxes(4, 200), torch.rand(4, 200, 1).round(decimals=1)
    assert_right(exported("legacy", cases, scene, [0, 0]), cases, [scene])


HEAD_OPTIONS = {
    "softmax": {"activation": "softmax", "background": 0, "top_k": 7, "top_k_per": "class"},
    "best class": {"background": -1, "multi_label": False, "top_k": 30, "weights": (9, 8, 3, 2)},
    "distances": {"coding": "distance", "geometric_mean": True, "max_per_class": 4},
    "points": {"coding": "distance", "weights": (0.05,) * 4, "suppress_by": "image"},
    "proposals": {"suppress_by": "level", "top_k": 25, "top_k_per": "level", "min_size": 20},
    "unsuppressed": {"iou_threshold": None, "method": "linear", "max_per_class": 9},
    "linear": {"method": "linear", "score_threshold": 0.3, "max_per_class": 5},
    "gaussian": {"method": "gaussian", "class_thresholds": [0.1, 0.5, 0.3, 0.7, 0.2]},
}


@pytest.mark.parametrize("name", HEAD_OPTIONS)
def test_head_options(name):
    head = torchops.nn.DetectionPostProcess(max_output=30, **HEAD_OPTIONS[name])

    def cases(logits, deltas, anchors, sizes, valid, factors, levels):
        anchors = anchors[..., :2] if name == "points" else anchors
        return fields(name, head(logits, deltas, anchors, sizes, valid, factors, levels))

    def inputs(size):
        images, count, _ = size
        return (
            distinct_scores(images, count, CLASSES, scoring=size.scoring).logit(),
            0.6 * torch.rand(images, count, CLASSES, 4),
            random_boxes(images, count),
            torch.randint(70, 120, [images, 2]),
            torch.randint(count // 2, count + 1, [images]),
            torch.randn(images, count),
            torch.tensor([count // 3, 0, count - count // 3]),
        )

    proto = exported("legacy", cases, inputs(CAPTURED), [2, 2, 2, 1, 1, 2, 0])
    assert_right(proto, cases, [inputs(size) for size in OTHERS])


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_geometry_of_degenerate_boxes(dtype):
    def inputs(size):
        _, others, deltas, image = Geometry.inputs(size)
        boxes, others = awkward_boxes(size.boxes), awkward_boxes(*others.shape[:2])
        return tuple(tensor.to(dtype) for tensor in (boxes, others, deltas, image))

    proto = export("legacy", Geometry(), inputs(CAPTURED), Geometry.dynamic_shapes)
    scene = inputs(Size(3, 80))
    assert_right(proto, Geometry(), [scene], ["ONNX Runtime"])
    if dtype == torch.float32:  # OpenVINO mishandles subnormal areas, and NaN in torch's clamp.
        normal = [tensor.where(tensor != 1e-20, 0) for tensor in scene]
        normal[1] = normal[1].where(~normal[1].isnan(), 0)
        assert_right(proto, Geometry(), [normal], ["OpenVINO"])


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_static_sizes_do_not_freeze_the_counts(exporter):
    def cases(scores, deltas, anchors, _):
        results = fields("all", torchops.multiclass_nms(anchors + deltas, scores, 0.5, None, 150))
        results["keep"], _ = torchops.soft_nms(anchors, scores[0, :, 0], idxs=scores[0].argmax(1))
        return results

    proto = exported(exporter, cases, Heads.inputs(CAPTURED), [0] * 4)
    assert_right(proto, cases, [Heads.inputs(CAPTURED)])


def test_a_cap_may_follow_the_input_size():
    def cases(boxes, scores, _):
        return {"keep": torchops.nms(boxes, scores, 0.9, max_output=scores.shape[0] // 2)}

    proto = exported("dynamo", cases, Suppressing.inputs(CAPTURED), [1, 1, 1])
    assert_right(proto, cases, [Suppressing.inputs(Size(1, 90))])


@pytest.mark.torchscript
def test_a_scripted_layer_exports_on_the_standard_operator():
    layer, inputs = torchops.nn.BatchedNMS(0.5), Suppressing.inputs(CAPTURED)
    proto = export("legacy", torch.jit.script(layer), inputs, Suppressing.dynamic_shapes)
    assert ("", "NonMaxSuppression") in operators(proto.graph)
    inputs = Suppressing.inputs(Size(1, 90))
    assert torch.equal(session_for(proto)(*inputs)[0], layer(*inputs))


def turned(boxes):
    return torch.cat([boxes, boxes[:, :1]], 1)


REFUSALS = {
    "nms: float64 suppression": lambda b, s: torchops.nms(b.double(), s, 0.5),
    "soft_nms: float64 suppression": lambda b, s: torchops.soft_nms(b.int(), s),
    "nms: offset=1": lambda b, s: torchops.nms(b, s, 0.5, offset=1),
    "batched_nms: metric='ios'": lambda b, s: torchops.batched_nms(b, s, s, 0.5, metric="ios"),
    "nms_match cannot": lambda b, s: torchops.nms_match(b, s, 0.5),
    "merge_boxes cannot": lambda b, s: torchops.merge_boxes(b, s, 0.5),
    "nms_rotated cannot": lambda b, s: torchops.nms_rotated(turned(b), s, 0.5),
    "fuse_boxes cannot": lambda b, s: torchops.fuse_boxes(b, s),
    "fast_nms: fmt='cxcywhr'": lambda b, s: torchops.fast_nms(turned(b), s, 0.5, fmt="cxcywhr"),
    "box_iou: fmt='cxcywhr'": lambda b, s: torchops.box_iou(turned(b), turned(b), "cxcywhr"),
}


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("message", REFUSALS)
def test_refusals_name_their_cause(message, exporter):
    with pytest.raises((NotImplementedError, torch.onnx.OnnxExporterError), match=message):
        exported(exporter, REFUSALS[message], Suppressing.inputs(CAPTURED)[:2], [1, 1])
