"""The YOLO and DETR layers, scripted, traced, compiled, exported and as ONNX."""

import io
import warnings

import pytest
import torch
from torch import Tensor
from torch.export import Dim

import torchops
from tests.routes.models import assert_same, fields
from tests.support import torchscript, yolo
from tests.support.calls import assert_identical
from tests.support.yolo import CLASSES, INPUT_SIZE
from torchops import nn

BATCH, OUTPUT = {0: Dim.DYNAMIC}, {0: Dim.DYNAMIC, 2: Dim.DYNAMIC}


def image_sizes(images):
    sizes = torch.randint(60, 200, [images, 2])
    return sizes, nn.letterbox_for(sizes, INPUT_SIZE)


class Pose(torch.nn.Module):
    dynamic_shapes = (OUTPUT, BATCH, BATCH)

    @staticmethod
    def inputs(images, boxes):
        return yolo.pose_output(images, boxes), *image_sizes(images)

    def __init__(self):
        super().__init__()
        self.pose = nn.YoloPosePostProcess(CLASSES, max_output=20, num_keypoints=5)

    def forward(self, output, sizes, letterbox) -> dict[str, Tensor]:
        found = self.pose(output, sizes, letterbox)
        return {"boxes": found.boxes, "counts": found.counts, "keypoints": found.keypoints}


class Segment(torch.nn.Module):
    """There is a `Masks` for each image, so only TorchScript leaves their number free."""

    dynamic_shapes = ({2: Dim.DYNAMIC}, {}, {}, {})

    @staticmethod
    def inputs(_, boxes):
        return yolo.head_output(2, boxes, 6), yolo.prototypes(2), *image_sizes(2)

    def __init__(self):
        super().__init__()
        self.segment = nn.YoloSegmentPostProcess(CLASSES, max_output=8, num_prototypes=6)

    def forward(self, output, prototypes, sizes, letterbox) -> dict[str, Tensor]:
        found = self.segment(output, prototypes, sizes, letterbox)
        first, second = found.masks[0], torchops.unpack_masks(found.masks[1])
        return {"boxes": found.boxes, "first": first.bits, "second": second}


class Oriented(torch.nn.Module):
    dynamic_shapes = (OUTPUT, BATCH)

    @staticmethod
    def inputs(images, boxes):
        return yolo.head_output(images, boxes, 1), image_sizes(images)[1]

    def __init__(self):
        super().__init__()
        self.oriented = nn.YoloOrientedPostProcess(CLASSES, max_output=50)

    def forward(self, output, letterbox) -> dict[str, Tensor]:
        return fields("oriented", self.oriented(output, letterbox))


class NmsFree(torch.nn.Module):
    dynamic_shapes = (OUTPUT, {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}, BATCH, BATCH)

    @staticmethod
    def inputs(images, boxes):
        output = yolo.with_corners(yolo.head_output(images, boxes))
        return output, yolo.selected_rows(output, 2 * boxes), *image_sizes(images)

    def __init__(self):
        super().__init__()
        self.raw = nn.YoloPostProcess(CLASSES, max_output=20, nms_free="scores")
        self.ready = nn.YoloPostProcess(CLASSES, max_output=20, nms_free="rows", classes=[0, 3])
        self.detr = nn.DetrPostProcess(0.3, 20)
        self.rt_detr = nn.DetrPostProcess(0.8, 20, "sigmoid")

    def forward(self, output, rows, sizes, letterbox) -> dict[str, Tensor]:
        results = fields("scores", self.raw(output, sizes, letterbox))
        results.update(fields("rows", self.ready(rows, sizes, letterbox)))
        boxes, logits = output[:, :4].transpose(1, 2) / 128, 3 * output[:, 4:].transpose(1, 2)
        results.update(fields("detr", self.detr(logits, boxes, sizes)))
        results.update(fields("rt_detr", self.rt_detr(logits, boxes, (480, 640))))
        return results


class Ensemble(torch.nn.Module):
    """Two heads' detections in an image, fused."""

    dynamic_shapes = ({2: Dim.DYNAMIC},)

    @staticmethod
    def inputs(_, boxes):
        return (yolo.head_output(2, boxes),)

    def __init__(self):
        super().__init__()
        self.head = nn.YoloPostProcess(CLASSES, score_threshold=None, max_output=8)
        self.register_buffer("weights", torch.tensor([2.0, 1.0]))

    def forward(self, output) -> dict[str, Tensor]:
        found = self.head(output)
        sources = torch.arange(16) // 8
        boxes, scores, group = torchops.fuse_boxes(
            found.boxes.flatten(0, 1), found.scores.flatten(), 0.1, None, sources, self.weights
        )
        return {"boxes": boxes, "scores": scores, "group": group}


MODELS = [Pose, Segment, Oriented, NmsFree, Ensemble]
CAPTURED = (2, 37)


def traced(model, inputs):
    with warnings.catch_warnings():
        warnings.simplefilter("error", torch.jit.TracerWarning)
        return torch.jit.trace(model, inputs, strict=False)


def exported(model, inputs):
    return torch.export.export(model, inputs, dynamic_shapes=model.dynamic_shapes).module()


def compiled(model, _):
    torch.compiler.reset()
    return torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=True)


ROUTES = {
    "script": lambda model, _: torch.jit.script(model),
    "trace": traced,
    "export": exported,
    "compile": compiled,
}


def other_scenes(model):
    for scale in (1, 1e-4):  # At the second, no score passes.
        output, *rest = model.inputs(5, 90)
        output[:, 4 : 4 + CLASSES] *= scale
        yield output, *rest


@pytest.mark.parametrize("route", torchscript.routes(ROUTES))
@pytest.mark.parametrize("kind", MODELS)
def test_captured_model_runs_on_other_sizes(kind, route):
    model = kind()
    captured = ROUTES[route](model, model.inputs(*CAPTURED))
    for inputs in other_scenes(model):
        assert_same(captured(*inputs), model(*inputs))


@pytest.mark.parametrize("kind", [Pose, Segment])
def test_a_saved_layer_returns_its_named_tuple(kind):
    (layer,), inputs = kind().children(), kind.inputs(*CAPTURED)
    file = io.BytesIO()
    torch.export.save(torch.export.export(layer, inputs), file)
    file.seek(0)
    found = torch.export.load(file).module()(*inputs)
    assert_identical(found._asdict(), layer(*inputs)._asdict())


@pytest.mark.torchscript
def test_a_traced_segmentation_layer_refuses_another_batch_size():
    (layer,), inputs = Segment().children(), Segment.inputs(*CAPTURED)
    program = traced(layer, inputs)
    assert_identical(program(*inputs)[5][1][0], layer(*inputs).masks[1].bits)
    with pytest.raises(RuntimeError, match="Expected 2 elements"):
        program(*(torch.cat([each, each]) for each in inputs))


class Unpadded(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.segment, self.pose = Segment().segment, Pose().pose

    def forward(self, output, prototypes, sizes, letterbox, poses) -> dict[str, Tensor]:
        found = self.segment(output, prototypes, sizes, letterbox)
        image = torchops.to_dicts(found, indices=True)[1]
        image["keypoints"] = torchops.to_dicts(self.pose(poses))[1]["keypoints"]
        return image


@pytest.mark.parametrize("route", torchscript.routes(["script", "trace"]))
def test_to_dicts_carries_masks_and_keypoints_once_captured(route):
    captured = ROUTES[route](Unpadded(), (*Segment.inputs(2, 37), yolo.pose_output()))
    inputs = *Segment.inputs(2, 3), yolo.pose_output(2, 3)
    assert_same(captured(*inputs), Unpadded()(*inputs))
