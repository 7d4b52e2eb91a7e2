"""The examples, and every Python sample in the documentation."""

import re

import pytest
from PIL import Image

from tests.support import torchscript
from tests.support.workspace import ROOT, python, python_samples

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def counts(output):
    return [int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*", output)]


def test_demo(tmp_path):
    output = python("examples/demo.py", "--out", tmp_path / "demo.png")
    assert re.search(r"\b24\b", output)  # The photograph shows 24 coins.
    assert re.search(r"kernels: +(CUDA, on|\S+ vectors on the CPU)", output)
    assert Image.open(tmp_path / "demo.png").width > 500


def test_tiled_scene(tmp_path):
    boxes, objects, merged, *_ = counts(
        python("examples/tiled_scene.py", "--out", tmp_path / "a.png")
    )
    assert boxes >= 10**6 and merged == objects
    assert (tmp_path / "a.png").exists()


def test_two_ranks():
    assert "The same as from one process: True" in python("examples/distributed_validation.py")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if python_samples(page)], ids=lambda p: p.name
)
def test_documentation_samples(page, tmp_path):
    samples = python_samples(page)
    if not torchscript.AVAILABLE:
        samples = [sample for sample in samples if "torch.jit." not in sample]
    (tmp_path / "samples.py").write_text("\n".join([*samples, "print('finished')"]))
    assert "finished" in python("samples.py", cwd=tmp_path, PYTHONPATH=str(ROOT))
