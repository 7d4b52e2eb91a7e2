"""The wheel in dist/ runs under each of its torch versions with no compiler: `make test-wheel`."""

import os
import shlex

import pytest

from tests.support.workspace import ROOT, python, python_samples, run

PYTHONS = shlex.split(os.environ["TORCHOPS_PYTHONS"])
(WHEEL,) = (ROOT / "dist").glob("*.whl")


def test_it_is_tagged_for_any_python_on_one_platform():
    python_tag, abi, platform = WHEEL.stem.split("-")[2:]
    assert (python_tag, abi) == ("py3", "none") and platform.startswith(("manylinux", "macosx"))


@pytest.mark.parametrize("interpreter", PYTHONS)
def test_the_first_example_runs_with_an_empty_path_and_writes_nothing(interpreter, tmp_path):
    site, empty = tmp_path / "site", tmp_path / "empty"
    empty.mkdir()
    bare = {"PATH": str(empty), "CXX": "c++", "CUDA_HOME": str(empty), "TORCHOPS_CUDA": ""}
    python("-m", "pip", "install", "--no-deps", "--target", site, WHEEL, **bare)
    installed = set(tmp_path.rglob("*"))

    example = python_samples(ROOT / "README.md")[0] + "print(torchops.library_path())"
    places = {"PYTHONPATH": str(site), "XDG_CACHE_HOME": str(empty)}
    output = run(interpreter, "-B", "-c", example, cwd=empty, **bare, **places)
    assert output.splitlines()[-1].startswith(str(site / "torchops" / "lib"))
    assert set(tmp_path.rglob("*")) == installed
