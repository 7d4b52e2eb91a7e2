"""Builds the native library as torchops/_build.py describes, and ships its sources with it."""

import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent


class BuildWithLibrary(build_py):
    def run(self) -> None:
        super().run()
        package = Path(ROOT if self.editable_mode else self.build_lib, "torchops")
        if not self.editable_mode:
            for leftover in ("csrc", "lib"):
                shutil.rmtree(package / leftover, ignore_errors=True)
            shutil.copytree(ROOT / "csrc", package / "csrc")
        script = ROOT / "torchops" / "_build.py"
        subprocess.run([sys.executable, str(script), "--package", str(package)], check=True)


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True  # Gives the wheel a platform tag.


setup(cmdclass={"build_py": BuildWithLibrary}, distclass=NativeDistribution)
