"""The C++ example runs a saved head without Python."""

import torch

import torchops
from tests.support.workspace import BUILD, ROOT, run
from torchops import _build


def test_the_example_runs_a_saved_head(tmp_path):
    source = _build.Object(
        ROOT / "examples" / "libtorch" / "detect.cpp", [*_build.cxx(), *_build.FLAGS, "-O0"]
    )
    link_flags = [*_build.LINK_FLAGS, "-ldl", f"-Wl,-rpath,{_build.TORCH / 'lib'}"]
    target = _build.Target(BUILD / "libtorch" / "detect", [source], _build.cxx(), link_flags)
    program = _build.build(target, target.path.parent)
    torch.jit.script(torchops.nn.YoloPostProcess(2)).save(tmp_path / "head.pt")

    assert run(program, torchops.library_path(), tmp_path / "head.pt", 3).splitlines() == [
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
