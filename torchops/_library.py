"""Loads the native library that fits the running torch, and builds one if there is none.

torch's C++ interface changes between releases, so a library is kept under the version that it was
built against and never loaded under another.
"""

import functools
import hashlib
import os
import platform
import subprocess
import sys
import tempfile
import threading
import warnings
from pathlib import Path

import torch
from filelock import FileLock

from torchops import _build, _cuda_toolkit

OLDEST_TORCH = "2.11.0a0"  # torch.__version__ compares as a version, not as text.


@functools.cache
def library_path() -> str:
    """The shared library that holds the ops, for C++ programs to load beside a saved model."""
    if torch.__version__ < OLDEST_TORCH:
        raise ImportError(f"torchops needs torch 2.11 or later, but found {torch.__version__}")
    bundled = _build.bundled_library()
    return str(bundled if bundled.exists() else _cached_library())


def _cached_library() -> Path:
    digest = hashlib.sha256(f"{platform.machine()} {torch.version.git_version}".encode())
    digest.update(os.environ.get("TORCHOPS_CUDA", "").encode())
    digest.update(os.environ.get("TORCH_CUDA_ARCH_LIST", "").encode())
    recipes = [Path(_build.__file__), Path(_cuda_toolkit.__file__)]
    for source in [*recipes, *sorted(_build.SOURCES.rglob("*.*"))]:
        digest.update(source.read_bytes())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "torchops")
    library = cache / f"torch-{torch.__version__}-{digest.hexdigest()[:16]}" / _build.LIBRARY_NAME
    if not library.exists():
        _rebuild(library)
    return library


def _rebuild(library: Path) -> None:
    versions = [path.name.removeprefix("torch-") for path in _build.PACKAGE.glob("lib/torch-*")]
    built = f"was built for torch {', '.join(sorted(versions))}" if versions else "is not built"
    situation = f"torchops {built}, and this is torch {torch.__version__}"
    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(library.with_name("lock")):
            if library.exists():  # Another process built it while this one waited.
                return
            target = _build.library(library)
            note = f", for the CPU only ({target.left_out})" if target.left_out else ""
            print(f"{situation}: building once into {library.parent}{note}", file=sys.stderr)
            with tempfile.TemporaryDirectory() as work_dir:
                _build.build(target, Path(work_dir), quiet=True)
    except (OSError, subprocess.CalledProcessError) as error:
        cause = error.output[-2000:] if isinstance(error, subprocess.CalledProcessError) else error
        raise ImportError(
            f"{situation}. Building for it failed:\n{cause}\n"
            "Building needs a C++20 compiler (`apt-get install g++`, or set CXX) and a writable "
            "cache (set XDG_CACHE_HOME). Then import torchops again."
            + (
                f" Or go back: `pip install torch=={versions[0].split('+')[0]}`."
                if versions
                else ""
            )
        ) from None


torch.ops.load_library(library_path())
ops = torch.ops.detops
# Makes the native library's warnings Python warnings, which can be filtered.
torch.library.impl("detops::_warn", "BackendSelect", warnings.warn)
# Long calls run this now and then. Entering any Python function runs the pending signal handlers.
torch.library.impl("detops::_run_signal_handlers", "CPU", lambda: None)
ops._set_main_thread(threading.main_thread().ident)
