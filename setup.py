"""Builds the native library as torchops/_build.py describes, and ships its sources with it.

TORCHOPS_PYTHONS lists interpreters, separated by spaces. The package gets a library for the torch
of each, in place of the running one's.
"""

import os
import platform
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent

if refusal := runpy.run_path(str(ROOT / "torchops" / "_host.py"))["refusal"]():
    sys.exit(refusal)


class BuildWithLibrary(build_py):
    def run(self) -> None:
        package = Path(ROOT if self.editable_mode else self.build_lib, "torchops")
        if not self.editable_mode:
            shutil.rmtree(package, ignore_errors=True)  # What an earlier build left.
            shutil.copytree(ROOT / "csrc", package / "csrc")
        super().run()
        script = ROOT / "torchops" / "_build.py"
        for python in shlex.split(os.environ.get("TORCHOPS_PYTHONS", "")) or [sys.executable]:
            subprocess.run([python, str(script), "--package", str(package)], check=True)


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        # The library links torch and not Python. It holds one architecture, even if Python has two.
        return "py3", "none", super().get_tag()[2].replace("universal2", platform.machine())


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True  # Gives the wheel a platform tag.


setup(
    cmdclass={"build_py": BuildWithLibrary, "bdist_wheel": WheelForAnyPython},
    distclass=NativeDistribution,
)
