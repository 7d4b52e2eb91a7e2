"""The CUDA build: when it happens, and what the compiler made. None of this needs a GPU."""

import os
import re
from pathlib import Path

import pytest
import torch

import torchops
from tests.support.samples import OPS
from tests.support.workspace import run
from torchops import _build, _cuda_toolkit


def has_cuda_kernel(name):
    op = getattr(torch.ops.detops, name).default
    return op.has_kernel_for_dispatch_key(torch.DispatchKey.CUDA)


@pytest.fixture(scope="module")
def built():
    if not has_cuda_kernel("nms"):
        stop = pytest.fail if os.environ.get("TORCHOPS_CUDA") == "1" else pytest.skip
        stop("needs a CUDA build")


@pytest.fixture(scope="module")
def ptx_modules(built):
    library = Path(torchops.library_path()).read_bytes()
    modules = re.findall(rb"\.version \d+\.\d+\s+\.target sm_[^\0]*", library)
    if not modules and os.environ.get("TORCH_CUDA_ARCH_LIST"):
        pytest.skip("needs +PTX in TORCH_CUDA_ARCH_LIST")
    assert len(modules) >= len(list(_build.SOURCES.glob("cuda/*.cu")))
    return [module.decode() for module in modules]


@pytest.mark.parametrize("name", OPS)
def test_every_op_has_a_cuda_kernel(built, name):
    assert has_cuda_kernel(name)


def test_overlaps_have_no_fused_multiply_add(ptx_modules):
    kernels = [text for module in ptx_modules for text in re.split(r"\.entry |\.func ", module)[1:]]
    names = [kernel.partition("(")[0] for kernel in kernels]
    # The others also call exp, atan or sin, whose own code is fused.
    plain = [
        kernel
        for name, kernel in zip(names, kernels, strict=True)
        if re.search(r"Rows.*Greedy.*Upright|UprightIou.*IouKindE0", name)
    ]
    assert len(plain) >= 6
    for kernel in plain:
        assert re.search(r"\bdiv\.rn\.f(32|64)", kernel)
        assert not re.search(r"\b(fma|mad)\.[\w.]*f(32|64)|\bdiv\.(approx|full)", kernel)
    # ptxas may fuse any multiplication that has no rounding mode.
    assert not any(re.search(r"\bmul\.f(32|64)", kernel) for kernel in plain)


def test_no_kernel_spills_registers_on_an_h100(ptx_modules, tmp_path):
    nvcc = _cuda_toolkit.find_toolkit("c++").nvcc
    source, code = tmp_path / "kernels.ptx", tmp_path / "kernels.cubin"
    for module in ptx_modules:
        source.write_text(module)
        report = run(*nvcc, "--cubin", "-arch=sm_90", "--resource-usage", source, "-o", code)
        spills = re.findall(r"properties for (\S+)\s.*?(\d+) bytes spill stores", report)
        assert spills and [name for name, size in spills if size != "0"] == []


@pytest.fixture
def toolkit(tmp_path, monkeypatch):
    """Installs a script as the nvcc of a CUDA release, for a torch that was built with 13.0."""
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.delenv("TORCHOPS_CUDA", raising=False)
    monkeypatch.delenv("TORCH_CUDA_ARCH_LIST", raising=False)

    def install(release):
        nvcc = tmp_path / "bin" / "nvcc"
        nvcc.parent.mkdir()
        nvcc.write_text(f"#!/bin/sh\necho 'release {release}, sm_75 sm_80 sm_86 sm_89 sm_90'\n")
        nvcc.chmod(0o755)

    return install


def cuda_command():
    objects = _build.library(Path("unused.so"))[0].objects
    return next((" ".join(unit.compiler) for unit in objects if unit.source.suffix == ".cu"), None)


@pytest.mark.parametrize(
    "release, reason", [(None, "nvcc cannot be run"), ("12.8", "needs CUDA 13, .* release 12.8")]
)
def test_a_cpu_only_build_says_why(toolkit, monkeypatch, release, reason):
    if release:
        toolkit(release)
    assert cuda_command() is None
    assert re.search(reason, _build.library(Path("unused.so"))[1])
    monkeypatch.setenv("TORCHOPS_CUDA", "1")
    with pytest.raises(_cuda_toolkit.NoToolkitError, match=f"TORCHOPS_CUDA=1, but .*{reason}"):
        cuda_command()


def test_the_switch(toolkit, monkeypatch):
    toolkit("13.1")
    assert cuda_command()
    monkeypatch.setenv("TORCHOPS_CUDA", "0")
    assert cuda_command() is None
    monkeypatch.setenv("TORCHOPS_CUDA", "yes")
    with pytest.raises(ValueError, match="must be 0 or 1, got 'yes'"):
        cuda_command()


def show_gpus(monkeypatch, *capabilities):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
    monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)


def test_architectures(toolkit, monkeypatch):
    toolkit("13.0")
    assert "--gpu-code=sm_80,sm_90,compute_75" in cuda_command()
    show_gpus(monkeypatch, (8, 9))
    assert "--gpu-code=sm_89,compute_75" in cuda_command()
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.6;9.0+PTX")
    assert re.findall(r",code=(\S+)", cuda_command()) == ["[sm_86]", "[sm_90,compute_90]"]


def test_what_the_toolkit_cannot_build_is_left_out(toolkit, monkeypatch, capsys):
    toolkit("13.0")
    show_gpus(monkeypatch, (7, 0), (8, 0), (12, 0))
    assert "--gpu-architecture=compute_75 --gpu-code=sm_80,compute_75" in cuda_command()
    assert "not for 7.0 of the visible GPUs: leaving that out" in capsys.readouterr().err
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "7.0 7.5 9.0a 12.0")
    assert re.findall(r",code=(\S+)", cuda_command()) == ["[sm_75]", "[sm_90a]"]
    assert "not for 7.0, 12.0 of TORCH_CUDA_ARCH_LIST" in capsys.readouterr().err


@pytest.mark.parametrize("listed", ["", "7.0+PTX"])
def test_with_no_architecture_left_the_build_is_for_the_cpu(toolkit, monkeypatch, listed):
    toolkit("13.0")
    show_gpus(monkeypatch, (7, 0))
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", listed)
    assert cuda_command() is None
    assert re.search("from 7.5 to 9.0, and not for 7.0", _build.library(Path("unused.so"))[1])


@pytest.mark.parametrize("listed", ["", "7.0 7.5 8.0"])
def test_the_real_nvcc_takes_the_flags_beside_a_v100(built, monkeypatch, tmp_path, listed):
    show_gpus(monkeypatch, (7, 0), (8, 0))
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", listed)
    toolkit = _cuda_toolkit.find_toolkit("c++")
    source, code = tmp_path / "empty.cu", tmp_path / "empty.fatbin"
    source.write_text("__global__ void empty_kernel() {}")
    flags = [*_cuda_toolkit.architecture_flags(toolkit), "--no-compress"]
    run(*toolkit.nvcc, *flags, "--fatbin", source, "-o", code)
    assert b"empty_kernel" in code.read_bytes()
