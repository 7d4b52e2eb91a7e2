"""Runs the real build as on an arm64 Mac, with Zig's Clang and libc++, against torch's macOS wheel.

Usage: cross_link.py <the unpacked wheel's torch folder> <output folder>
"""

import os
import platform
import runpy
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import ziglang

PACKAGE = Path(__file__).parents[3] / "torchops"


def cross_link(torch_folder, output):
    version = SimpleNamespace(**runpy.run_path(str(torch_folder / "version.py")))
    # That torch cannot be imported here, and the build asks only where and which it is.
    sys.modules["torch"] = SimpleNamespace(
        __file__=str(torch_folder / "__init__.py"), __version__=version.__version__, version=version
    )
    zig = Path(ziglang.__file__).with_name("zig")
    os.environ["CXX"] = shlex.join([str(zig), "c++", "-target", "aarch64-macos.14.0", "-g0"])
    os.environ.pop("TORCHOPS_CUDA", None)
    sys.path.insert(0, str(PACKAGE))
    sys.argv[1:] = ["--package", str(output), "--work-dir", str(output)]
    with (
        patch.object(platform, "system", lambda: "Darwin"),
        patch.object(platform, "machine", lambda: "arm64"),
    ):
        runpy.run_path(str(PACKAGE / "_build.py"), run_name="__main__")


if __name__ == "__main__":
    cross_link(*(Path(argument).resolve() for argument in sys.argv[1:]))
