"""TorchScript and torch.export, run on other sizes than they saw."""

import warnings

import pytest
import torch
from torch.export import Dim

import torchops
from tests.routes import test_heads
from tests.routes.fresh_process import run_saved
from tests.routes.models import (
    CAPTURED,
    MODELS,
    OTHERS,
    Heads,
    Size,
    Suppressing,
    assert_generalises,
    assert_same,
    op_schemas,
)
from tests.support import scenes, torchscript
from tests.support.calls import assert_identical
from tests.support.mask_samples import MASK_OPS
from tests.support.workspace import python


def traced(model):
    with warnings.catch_warnings():
        warnings.simplefilter("error", torch.jit.TracerWarning)
        return torch.jit.trace(model, model.inputs(CAPTURED), strict=False)


def exported(model, strict=False):
    inputs = model.inputs(CAPTURED)
    return torch.export.export(model, inputs, dynamic_shapes=model.dynamic_shapes, strict=strict)


ROUTES = {
    "script": torchscript.script,
    "trace": traced,
    "export": lambda model: exported(model).module(),
    "strict export": lambda model: exported(model, strict=True).module(),
}


@pytest.mark.torchscript
def test_the_models_hold_every_op_and_layer():
    programs = [traced(model()) for model in MODELS]
    programs += [test_heads.traced(model(), model.inputs(2, 9)) for model in test_heads.MODELS]
    nodes = [node for program in programs for node in program.inlined_graph.nodes()]
    others = set(op_schemas()) - set(MASK_OPS)  # test_masks.py has models for those.
    assert {f"detops::{name}" for name in others} <= {node.kind() for node in nodes}
    models = MODELS + test_heads.MODELS
    layers = {type(layer).__name__ for model in models for layer in model().children()}
    assert layers == set(torchops.nn.__all__) - {"letterbox_for"}


@pytest.mark.parametrize("route", torchscript.routes(ROUTES))
@pytest.mark.parametrize("model", MODELS)
def test_captured_model_runs_on_other_sizes(model, route):
    assert_generalises(ROUTES[route](model()), model())


def test_saved_programs_run_in_a_fresh_process(tmp_path):
    jobs, expected = [], []
    for model in (kind() for kind in MODELS):
        paths = [tmp_path / f"{type(model).__name__}.pt2"]
        torch.export.save(exported(model), paths[0])
        for route in ("script", "trace") if torchscript.AVAILABLE else ():
            paths.append(tmp_path / f"{type(model).__name__}_{route}.pt")
            ROUTES[route](model).save(paths[-1])
        calls = [model.inputs(size) for size in OTHERS]
        jobs += [(path, calls) for path in paths]
        expected += [model(*inputs) for inputs in calls] * len(paths)
    results = [result for job in run_saved(jobs, tmp_path) for result in job]
    for result, wanted in zip(results, expected, strict=True):
        assert_same(result, wanted)


def test_a_saved_export_returns_detections(tmp_path):
    head, output = torchops.nn.YoloPostProcess(2), torch.rand(2, 6, 30)
    torch.export.save(torch.export.export(head, (output,)), tmp_path / "head.pt2")
    found = torch.export.load(tmp_path / "head.pt2").module()(output)
    assert_same(found._asdict(), head(output)._asdict())


class MaskThenSuppress(torch.nn.Module):
    def forward(self, boxes, scores, idxs):
        mask = scores > 0.5
        return boxes[mask][torchops.batched_nms(boxes[mask], scores[mask], idxs[mask], 0.5)]


@pytest.mark.parametrize("strict", [False, True])
def test_a_mask_before_batched_nms_exports_as_one_graph(strict):
    count = {0: Dim("boxes")}
    program = torch.export.export(
        MaskThenSuppress(), Suppressing.inputs(CAPTURED), dynamic_shapes=[count] * 3, strict=strict
    ).module()
    boxes, scores, idxs = Suppressing.inputs(Size(1, 50))
    for passing in (0, 1, 30):
        shifted = scores - 0.5 + passing / 50
        assert (shifted > 0.5).sum() == passing
        assert torch.equal(program(boxes, shifted, idxs), MaskThenSuppress()(boxes, shifted, idxs))


def numbers_from_tensors(boxes, scores, threshold):
    count = boxes.shape[0]
    return (
        torchops.nms(boxes, scores, 0.5, max_output=count),
        torchops.batched_nms(boxes, scores, scores, 0.5, threshold, count - 1),
        torchops.soft_nms(boxes, scores, max_output=count)[0],
        torchops.nms_v4(boxes, scores, count, 0.5, threshold, True)[0],
        torchops.multiclass_nms(boxes[None], scores[None, :, None], 0.5, threshold, count).indices,
    )


@pytest.mark.torchscript
def test_a_trace_does_not_freeze_numbers_that_come_from_tensors():
    def inputs(count, threshold):
        return scenes.disjoint(count), torch.arange(count) / count, torch.tensor(threshold)

    program = torch.jit.trace(numbers_from_tensors, inputs(3, 0.1))
    assert len(program(*inputs(8, 0.6))[0]) == 8
    assert_identical(program(*inputs(8, 0.6)), numbers_from_tensors(*inputs(8, 0.6)))


class Unpadded(torch.nn.Module):
    def forward(self, scores: torch.Tensor, boxes: torch.Tensor) -> dict[str, torch.Tensor]:
        return torchops.to_dicts(torchops.multiclass_nms(boxes, scores, 0.5, 0.9, 50))[1]


@pytest.mark.parametrize("route", torchscript.routes(["script", "trace", "export"]))
def test_to_dicts_follows_the_counts_once_captured(route):
    def inputs(scoring):
        scores, deltas, anchors, _ = Heads.inputs(Size(2, 30, scoring))
        return scores, anchors + deltas

    captured = {
        "script": lambda: torch.jit.script(Unpadded()),
        "trace": lambda: torch.jit.trace(Unpadded(), inputs(True), strict=False),
        "export": lambda: torch.export.export(Unpadded(), inputs(True)).module(),
    }[route]()
    for arguments in map(inputs, [True, True, False]):
        assert_same(captured(*arguments), Unpadded()(*arguments))


def test_import_is_quiet_and_needs_no_optional_package():
    python(
        "-c",
        "import sys, warnings, torch\n"
        "sys.modules.update(onnx=None, onnxscript=None, torchvision=None)\n"
        "warnings.simplefilter('error')\n"
        "import torchops\n"
        "torchops.nn.NMS(0.5), torchops.onnx.translation_table",
    )


WITHOUT_DEPRECATED_PARTS = """
import sys, torch, torch.onnx

for module, names in [
    (torch.onnx, ["register_custom_op_symbolic", "symbolic_helper", "utils"]),
    (torch.jit, ["script", "trace", "load", "script_if_tracing", "isinstance"]),
]:
    for name in names:
        vars(module).pop(name, None)
        sys.modules[f"{module.__name__}.{name}"] = None

import torchops

head, output = torchops.nn.YoloPostProcess(2), torch.tensor([5, 5, 4, 4, 0, 0.9]).view(1, 6, 1)
print(head(output, (8, 8)).counts, torchops.box_area(torch.tensor([0.0, 0, 2, 3])))
"""


def test_it_works_without_the_old_exporter_and_torchscript():
    assert python("-c", WITHOUT_DEPRECATED_PARTS).endswith("tensor([1]) tensor(6.)\n")
