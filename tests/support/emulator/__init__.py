"""The CUDA kernels and their launchers, compiled for the CPU. See fibers.h."""

import contextlib
import ctypes
import functools
from pathlib import Path

from tests.support.workspace import BUILD
from torchops import _build

HERE = Path(__file__).parent


class Controls(ctypes.Structure):
    """Mirrors the struct in fibers.h."""

    _fields_ = [
        (name, ctypes.c_int64)
        for name in (
            "launches",
            "waits",
            "widest_cooperative_grid",
            "largest_allocation",
            "processors",
            "ignore_block_barriers",
        )
    ]


@functools.cache
def _library():
    # This folder comes first, so that its cuda/runtime.cuh hides the real one.
    compiler = [*_build.cxx(), f"-I{HERE}", *_build.FLAGS, "-O1", "-Wno-unknown-pragmas"]
    objects = [_build.Object(source, compiler) for source in sorted(HERE.glob("*.cpp"))]
    path = BUILD / "emulator" / "libemulator.so"
    target = _build.Target(path, objects, [*_build.cxx(), "-shared"], _build.LINK_FLAGS)
    library = ctypes.CDLL(str(_build.build(target, path.parent)))
    library.emulator_controls.restype = ctypes.POINTER(Controls)
    return library


@contextlib.contextmanager
def emulating(processors=3, ignore_block_barriers=False):
    """CPU tensors go to the emulated CUDA kernels. Yields the counters, from 0."""
    controls = _library().emulator_controls().contents
    controls.__init__(0, 0, 0, 0, processors, ignore_block_barriers)
    _library().emulator_take_over(True)
    try:
        yield controls
    finally:
        _library().emulator_take_over(False)
