"""The package as pip delivers it, and what its import does under another torch."""

import os
import re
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
    assert "-py3-none-" in wheel.name and not wheel.stem.endswith("-any")
    names = zipfile.ZipFile(wheel).namelist()
    assert {"torchops/py.typed", "torchops/csrc/core/overlap.h"} <= set(names)
    assert {name.split("/")[0].split("-")[0] for name in names} == {"torchops"}
    modules = {str(path.relative_to(ROOT)) for path in ROOT.glob("torchops/**/*.py")}
    assert modules <= set(names)

    site = tmp_path / "site"
    python("-m", "pip", "install", "--no-deps", "--target", site, wheel)
    example = python_samples(ROOT / "README.md")[0] + "print(torchops.library_path())"
    assert str(site) in python("-c", example, cwd=tmp_path, PYTHONPATH=str(site), TORCHOPS_CUDA="0")


IMPORT = """
import os, torch
torch.version.cuda = "13.0"
torch.cuda.device_count = lambda: int(os.environ["GPUS"])
torch.cuda.is_available = lambda: False
import torchops
print(torchops.library_path().split("/")[-2], torchops.nms(torch.ones(1, 4), torch.ones(1), 0.5))
"""

# Stands in for both compilers: every object is empty, and every library is the one under test.
COMPILER = """#!/bin/sh
case "$*" in
  *--version*|*--list-gpu-code*|*--verbose*) echo 'release 13.0, sm_75 sm_80 sm_90'; exit;;
  *.cu\\ *) if [ -n "$NVCC_FAULT" ]; then echo "$NVCC_FAULT"; exit 1; fi;;
esac
while [ "$1" != -o ]; do shift; done
case "$2" in *.o) touch "$2";; *) cp "{library}" "$2";; esac
"""


class Installation:
    """A copy of the package that was built for another torch, with stand-in compilers and GPUs."""

    def __init__(self, folder):
        self.folder, self.package = folder, folder / "torchops"
        shutil.copytree(ROOT / "torchops", self.package, ignore=shutil.ignore_patterns("lib"))
        shutil.copytree(ROOT / "csrc", self.package / "csrc")
        (self.package / "lib" / "torch-2.0.0+cpu").mkdir(parents=True)
        compiler = folder / "bin" / "nvcc"
        compiler.parent.mkdir()
        compiler.write_text(COMPILER.format(library=torchops.library_path()))
        compiler.chmod(0o755)
        self.settings = {
            "CXX": str(compiler),
            "CUDA_HOME": str(folder),
            "XDG_CACHE_HOME": str(folder / "cache"),
            "TORCHOPS_CUDA": "",
            "TORCH_CUDA_ARCH_LIST": "",
            "GPUS": "0",
        }

    def start_import(self, **settings):
        return subprocess.Popen(
            [sys.executable, "-c", IMPORT],
            cwd=self.folder,
            env=os.environ | self.settings | settings,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    def run_import(self, **settings):
        return self.start_import(**settings).communicate()[0]


@pytest.fixture
def installation(tmp_path):
    return Installation(tmp_path)


def test_processes_that_start_together_rebuild_once_and_show_progress(installation):
    processes = [installation.start_import(TORCHOPS_CUDA="0") for _ in range(3)]
    outputs = [process.communicate()[0] for process in processes]
    assert all(output.endswith("cpu tensor([0])\n") for output in outputs), outputs
    (builder,) = [output for output in outputs if "steps done" in output]
    assert f"built for torch 2.0.0+cpu, and this is torch {torch.__version__}" in builder
    steps = re.findall(r"(\d+) of (\d+) build steps done", builder)
    assert len(steps) == 10 and steps[-1][0] == steps[-1][1]
    assert installation.run_import(TORCHOPS_CUDA="0", CXX="missing") == "cpu tensor([0])\n"


def test_without_a_compiler_the_error_says_what_to_do(installation):
    error = installation.run_import(TORCHOPS_CUDA="0", CXX="missing").partition("ImportError: ")[2]
    for part in ("2.0.0+cpu", torch.__version__, "C++20 compiler", "pip install torch==2.0.0`"):
        assert part in error


def test_a_repaired_toolkit_brings_the_kernels(installation):
    broken = installation.run_import(CUDA_HOME="/missing")
    assert "CPU only: /missing/bin/nvcc cannot be run" in broken and "Warning" not in broken
    assert broken.endswith("cpu tensor([0])\n")
    assert installation.run_import().endswith("cuda tensor([0])\n")
    assert installation.run_import(CUDA_HOME="/missing", GPUS="1") == "cuda tensor([0])\n"


def test_a_gpu_gets_kernels_that_the_install_left_out_or_is_told_why_not(installation):
    settings = installation.settings | {"CUDA_HOME": "/missing"}
    python(installation.package / "_build.py", **settings)
    bundled = f"torch-{torch.__version__} tensor([0])\n"
    assert installation.run_import() == bundled

    told = installation.run_import(GPUS="1", CUDA_HOME="/missing")
    for part in ("UserWarning", "/missing/bin/nvcc cannot be run", "CUDA 13 toolkit", bundled):
        assert part in told
    told = installation.run_import(GPUS="1", NVCC_FAULT="a header is missing")
    assert "UserWarning" in told and "a header is missing" in told and told.endswith(bundled)
    demanded = installation.run_import(TORCHOPS_CUDA="1", CUDA_HOME="/missing")
    assert "ImportError: TORCHOPS_CUDA=1, but /missing/bin/nvcc" in demanded
    assert installation.run_import(GPUS="1", TORCHOPS_CUDA="0") == bundled
    assert installation.run_import(GPUS="1").endswith("cuda tensor([0])\n")


@pytest.mark.parametrize("entry", ["import torchops", "runpy.run_path('setup.py')"])
def test_windows_is_pointed_to_wsl(entry):
    script = "import platform, runpy, setuptools, torch; platform.system = lambda: 'Windows'; "
    result = subprocess.run(
        [sys.executable, "-c", script + entry], cwd=ROOT, capture_output=True, text=True
    )
    assert result.returncode == 1 and "wsl --install" in result.stderr
