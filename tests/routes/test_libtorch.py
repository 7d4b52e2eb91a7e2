"""The C++ examples run a saved head without Python."""

import pytest
import torch
from torch.export import Dim

import torchops
from tests.support.workspace import BUILD, ROOT, run
from torchops import _build


def assert_example_runs(name, head):
    source = _build.Object(
        ROOT / "examples" / "libtorch" / f"{name}.cpp", [*_build.cxx(), *_build.FLAGS, "-O0"]
    )
    link_flags = [*_build.LINK_FLAGS, "-ldl", f"-Wl,-rpath,{_build.TORCH / 'lib'}"]
    link_flags += ["-Wl,--no-as-needed", "-ltorch"]  # A compiled package needs it loaded.
    target = _build.Target(BUILD / name / name, [source], _build.cxx(), link_flags)
    program = _build.build(target, target.path.parent)

    assert run(program, torchops.library_path(), head, 3).splitlines() == [
        "image 0: 2 found",
        "  class 0, score 0.9, box 40 40 60 60",
        "  class 1, score 0.4, box 100 75 140 85",
        "image 1: 1 found",
        "  class 0, score 0.45, box 40 40 60 60",
        "image 2: 0 found",
    ]
    for binary in (program, torchops.library_path()):
        needed = [line.split()[0] for line in run("ldd", binary).splitlines()]
        assert "libtorch_cpu.so" in needed
        assert not [name for name in needed if "python" in name]


def test_the_aot_inductor_example(tmp_path):
    head, shapes = torchops.nn.YoloPostProcess(2), ({0: Dim("images"), 2: Dim("boxes")},)
    program = torch.export.export(head, (torch.rand(2, 6, 50),), dynamic_shapes=shapes)
    torch._inductor.aoti_compile_and_package(program, package_path=str(tmp_path / "head.pt2"))
    assert_example_runs("detect_aoti", tmp_path / "head.pt2")


@pytest.mark.torchscript
def test_the_torchscript_example(tmp_path):
    torch.jit.script(torchops.nn.YoloPostProcess(2)).save(tmp_path / "head.pt")
    assert_example_runs("detect", tmp_path / "head.pt")
