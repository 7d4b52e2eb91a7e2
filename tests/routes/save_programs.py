"""Adds this version's programs to saved/: `python -m tests.routes.save_programs`.

Run it for a release that adds an op or an argument, under the oldest torch that is at hand. What
earlier versions saved stays as it is.
"""

import tempfile
import zipfile
from pathlib import Path

import torch

import torchops
from tests.routes import test_masks
from tests.routes.models import CAPTURED, MODELS, Size

SAVED = Path(__file__).with_name("saved")


def _write_stripped(source, target):
    """Compresses an archive, without debug records, which hold the paths of this checkout."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            if not name.endswith(".debug_pkl"):
                new.writestr(name, old.read(name))


def _programs():
    """Each one's name, model and dynamic shapes, the inputs to capture it on, and those to try."""
    for model in (kind() for kind in MODELS):
        inputs = model.inputs(CAPTURED), model.inputs(Size(1, 9))
        yield type(model).__name__, model, model.dynamic_shapes, *inputs
    for kind, (inputs, shapes) in test_masks.MODELS.items():
        yield f"Masks{kind.__name__}", kind(), shapes, inputs(4, 20, 27), inputs(3, 17, 22)


def by_name(result):
    if isinstance(result, tuple):  # Masks
        return {"bits": result[0], "width": torch.tensor(result[1])}
    return result


def _exported(model, inputs, shapes):
    program = torch.export.export(model, inputs, dynamic_shapes=shapes)
    program.example_inputs = None
    for node in program.graph.nodes:
        for key in ("stack_trace", "from_node", "nn_module_stack", "torch_fn"):
            node.meta.pop(key, None)
    return program


def main():
    folder = SAVED / f"{torchops.__version__}-torch-{torch.__version__.split('+')[0]}"
    folder.mkdir()
    torch.manual_seed(0)
    calls = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, model, shapes, example, inputs in _programs():
            torch.jit.script(model).save(Path(scratch, f"{name}.pt"))
            torch.export.save(_exported(model, example, shapes), Path(scratch, f"{name}.pt2"))
            calls[name] = inputs, by_name(model(*inputs))
        for path in Path(scratch).iterdir():
            _write_stripped(path, folder / path.name)
    torch.save(calls, folder / "calls.pth")


if __name__ == "__main__":
    main()
