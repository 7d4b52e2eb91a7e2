"""The mask functions, scripted, traced, compiled, exported and in ONNX's runtimes."""

import io

import pytest
import torch
from torch.export import Dim

import torchops
from tests.routes.onnx_runtime import EXPORTERS, assert_right, export, session_for
from tests.support import torchscript
from tests.support.calls import assert_identical
from tests.support.mask_samples import MASK_OPS, blobs, boxes_in
from tests.test_resampling import ODD_BOXES
from torchops.masks import Masks


class Segmenter(torch.nn.Module):
    """The image gives only its size, which no route may freeze."""

    def forward(self, image, logits, coefficients, prototypes, boxes) -> dict[str, torch.Tensor]:
        size = image.shape[-2:]
        resized = torchops.resize_masks(logits, size)
        cropped = torchops.resize_masks(logits, (19, 30), [0.5, 1.0, 8.25, 6.0], boxes, -1.0)
        decoded = torchops.decode_masks(coefficients, prototypes, boxes, size, [0, 1, 12, 9])
        pasted = torchops.paste_masks(logits.sigmoid(), boxes, size)
        return {
            "resized": resized.bits,
            "cropped": torchops.unpack_masks(cropped),
            "decoded": decoded.bits,
            "pasted": torchops.unpack_masks(pasted),
            "values": torchops.paste_masks_in_image(logits.sigmoid()[:, None], boxes, size),
            "packed": torchops.pack_masks(image.relu()).bits,
            "areas": torchops.mask_area(decoded),
            "boxes": torchops.masks_to_boxes(pasted),
            "overlaps": torchops.mask_iou(resized, image > 0),
            "over_smaller": torchops.mask_iou(resized, pasted, "ios"),
            "over_first": torchops.mask_iou(resized, pasted, "iof"),
        }


class Keypoints(torch.nn.Module):
    def forward(self, maps, rois) -> dict[str, torch.Tensor]:
        points, scores = torchops.heatmaps_to_keypoints(maps, rois)
        return {"points": points, "scores": scores}


class Suppressing(torch.nn.Module):
    def forward(self, logits, scores, size) -> Masks:
        masks = torchops.resize_masks(logits, size)
        return Masks(masks.bits[torchops.mask_nms(masks, scores, 0.3)], masks.width)


def segmenter_inputs(count, height, width):
    small = blobs(count, 7, 9), torch.randn(count, 3), blobs(3, 10, 12)
    return blobs(2, height, width), *small, boxes_in(count, height, width)


def keypoint_inputs(count, height, width):
    return torch.randn(count, 3, 6, 7), boxes_in(count, height, width)


def suppressing_inputs(count, height, width):
    return blobs(count, 7, 9), torch.rand(count), torch.tensor([height, width])


COUNT = {0: Dim.DYNAMIC}
MODELS = {
    Segmenter: (segmenter_inputs, [{1: Dim.DYNAMIC, 2: Dim.DYNAMIC}, COUNT, COUNT, {}, COUNT]),
    Keypoints: (keypoint_inputs, [COUNT, COUNT]),
    Suppressing: (suppressing_inputs, [COUNT, COUNT, {}]),
}


def saved_script(module):
    return torch.jit.load(io.BytesIO(module.save_to_buffer()))


def saved_export(model, inputs, shapes):
    file = io.BytesIO()
    torch.export.save(torch.export.export(model, inputs, dynamic_shapes=shapes), file)
    return torch.export.load(file).module()


ROUTES = {
    "script": lambda model, *_: saved_script(torch.jit.script(model)),
    "trace": lambda model, inputs, _: saved_script(torch.jit.trace(model, inputs, strict=False)),
    "compile": lambda model, *_: torch.compile(
        model, fullgraph=True, dynamic=True, backend="aot_eager"
    ),
    "export": saved_export,
}


@pytest.mark.parametrize("route", torchscript.routes(ROUTES))
@pytest.mark.parametrize("kind", MODELS)
def test_a_captured_model_holds_for_other_sizes(route, kind):
    inputs, shapes = MODELS[kind]
    captured = ROUTES[route](kind(), inputs(4, 20, 27), shapes)
    for arguments in (inputs(5, 20, 27), inputs(9, 33, 48)):
        actual, expected = captured(*arguments), kind()(*arguments)
        if kind is Suppressing:  # A trace returns the width as a tensor.
            actual = Masks(actual[0], int(actual[1]))
        assert_identical(actual, expected)


@pytest.mark.torchscript
def test_the_models_hold_every_mask_op():
    traces = [
        ROUTES["trace"](kind(), inputs(4, 20, 27), None) for kind, (inputs, _) in MODELS.items()
    ]
    held = {node.kind() for trace in traces for node in trace.inlined_graph.nodes()}
    assert {f"detops::{name}" for name in MASK_OPS} <= held


def test_inductor():
    arguments = segmenter_inputs(4, 20, 27)
    compiled = torch.compile(Segmenter(), fullgraph=True)
    torch.testing.assert_close(compiled(*arguments), Segmenter()(*arguments))


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("kind", [Segmenter, Keypoints])
def test_onnx(exporter, kind):
    inputs, shapes = MODELS[kind]
    proto = export(exporter, kind(), inputs(4, 20, 27), shapes)
    odd = torch.tensor(ODD_BOXES[:6] + ODD_BOXES[7:])  # Keypoints refuse the vast one.
    with_odd_boxes = *inputs(len(odd), 17, 43)[:-1], odd
    scenes = [inputs(9, 33, 48), inputs(1, 3, 5), inputs(0, 9, 9), with_odd_boxes]
    assert_right(proto, kind(), scenes)


class Resizing(torch.nn.Module):
    def forward(self, logits):
        return torchops.resize_masks(logits, (19, 30))


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_onnx_returns_masks_as_two_outputs(exporter):
    logits = blobs(3, 7, 9)
    bits, width = session_for(export(exporter, Resizing(), (logits,), [COUNT]))(logits)
    assert_identical(Masks(bits, int(width)), Resizing()(logits))


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_onnx_refuses_suppression_by_name(exporter):
    class Model(torch.nn.Module):
        def forward(self, dense, scores):
            return torchops.mask_nms(dense, scores, 0.5)

    with pytest.raises(Exception, match="mask_nms cannot be exported to ONNX"):
        export(exporter, Model(), (blobs(3, 7, 9), torch.rand(3)), [{}, {}])


@pytest.mark.torchscript
def test_scripted_functions_take_named_tuples_from_python():
    masks = torchops.pack_masks(torch.rand(4, 5, 11) > 0.5)
    found = torchops.multiclass_nms(torch.rand(1, 9, 4), torch.rand(1, 9, 2), 0.5, 0.1, 4)
    for function, argument in [
        (torchops.unpack_masks, masks),
        (torchops.to_dicts, found),
        (torchops.to_dicts, torchops.MaskDetections(*found, [masks])),
        (torchops.to_dicts, torchops.KeypointDetections(*found, torch.rand(1, 4, 3, 2))),
    ]:
        torch.testing.assert_close(torch.jit.script(function)(argument), function(argument))
