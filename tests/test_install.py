"""The package as pip delivers it, and what its import does under another torch."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
import torch

import torchops
from tests.support.workspace import ROOT, python, python_samples


def test_report():
    report = python("-m", "torchops")
    for fact in (
        torchops.__version__,
        torch.__version__,
        "instruction set",
        "back ends:       CPU",
    ):
        assert fact in report


@pytest.mark.packaging
def test_wheel_from_sdist_runs_the_first_example(tmp_path):
    python("-m", "build", "--no-isolation", "--outdir", tmp_path, TORCHOPS_CUDA="0")
    (wheel,) = tmp_path.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {"torchops/py.typed", "torchops/csrc/core/overlap.h"} <= set(names)
    assert {name.split("/")[0].split("-")[0] for name in names} == {"torchops"}
    modules = {str(path.relative_to(ROOT)) for path in ROOT.glob("torchops/**/*.py")}
    assert modules <= set(names)

    site = tmp_path / "site"
    python("-m", "pip", "install", "--no-deps", "--target", site, wheel)
    example = python_samples(ROOT / "README.md")[0] + "print(torchops.library_path())"
    assert str(site) in python("-c", example, cwd=tmp_path, PYTHONPATH=str(site))


@pytest.fixture
def start_import(tmp_path):
    """Starts importing a copy of the package that was built for another torch."""
    package = tmp_path / "torchops"
    shutil.copytree(ROOT / "torchops", package, ignore=shutil.ignore_patterns("lib"))
    shutil.copytree(ROOT / "csrc", package / "csrc")
    (package / "lib" / "torch-2.0.0+cpu").mkdir(parents=True)
    script = "import torch, torchops; print(torchops.nms(torch.ones(1, 4), torch.ones(1), 0.5))"

    def start(compiler):
        settings = {
            "CXX": str(compiler),
            "XDG_CACHE_HOME": str(tmp_path / "cache"),
            "TORCHOPS_CUDA": "0",
        }
        return subprocess.Popen(
            [sys.executable, "-c", script],
            cwd=tmp_path,
            env=os.environ | settings,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    return start


def test_processes_that_start_together_rebuild_once(start_import, tmp_path):
    # Stands in for the compiler: every output is the library under test.
    compiler = tmp_path / "c++"
    compiler.write_text(
        '#!/bin/sh\nwhile [ "$1" != -o ]; do shift; done\nsleep 0.05\n'
        f'case "$2" in *.o) touch "$2";; *) cp "{torchops.library_path()}" "$2";; esac\n'
    )
    compiler.chmod(0o755)
    outputs = [process.communicate()[0] for process in [start_import(compiler) for _ in range(3)]]
    outputs.append(start_import("no-such-compiler").communicate()[0])
    assert all(output.endswith("tensor([0])\n") for output in outputs), outputs
    (notice,) = [line for output in outputs for line in output.splitlines()[:-1]]
    assert f"built for torch 2.0.0+cpu, and this is torch {torch.__version__}" in notice


def test_without_a_compiler_the_error_says_what_to_do(start_import):
    error = start_import("no-such-compiler").communicate()[0].partition("ImportError: ")[2]
    for part in (
        "2.0.0+cpu",
        torch.__version__,
        "apt-get install g++",
        "pip install torch==2.0.0`",
    ):
        assert part in error
