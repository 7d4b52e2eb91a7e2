"""Builds a library with sanitizers into a copy of the package. The Makefile runs this.

The quick build instruments only the CPU engines and this machine's kernels, with little
optimisation. It takes all else, and the kernels that compile slowest, from the ordinary build.
"""

import argparse
import shutil
from dataclasses import replace

import torch

from tests.support.workspace import ROOT
from torchops import _build

SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
# Without the second, GCC refuses an always_inline function that is passed to an algorithm.
QUICK_OPTIMISATION = ["-O1", "-findirect-inlining"]
# Their heavily unrolled loops would take most of the time.
SLOW_TO_INSTRUMENT = ("shuffle", "pairwise", "pairwise_backward")


def is_in_quick_build(unit):
    if unit.source.stem in SLOW_TO_INSTRUMENT:
        return False
    capability = torch.backends.cpu.get_cpu_capability()
    in_use = capability if capability.startswith("AVX") else "DEFAULT"
    return unit.source.is_relative_to(_build.SOURCES / "cpu") and unit.variant in ("", in_use)


def build(package, quick):
    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(_build.PACKAGE, package, ignore=shutil.ignore_patterns("lib"))
    target = _build.cpu_library(_build.bundled_library(package))
    flags, folder = (QUICK_OPTIMISATION, "sanitized-quick") if quick else ([], "sanitized")
    instrumented, ordinary = [], []
    for unit in target.objects:
        if quick and not is_in_quick_build(unit):
            ordinary.append(unit)
        else:
            compiler = [*unit.compiler, "-g1", *SANITIZERS, *flags]
            instrumented.append(replace(unit, compiler=compiler, folder=folder))
    # The linker keeps the first copy of an inline function.
    target = replace(target, objects=instrumented + ordinary, linker=target.linker + SANITIZERS)
    _build.build(target, _build.WORK_DIR / torch.__version__)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    build(ROOT / "build" / "sanitize" / "torchops", parser.parse_args().quick)
