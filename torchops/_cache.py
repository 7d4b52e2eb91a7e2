"""Builds a library into the user's cache, for a torch or a GPU that the package has none for."""

import functools
import hashlib
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import torch
from filelock import FileLock

from torchops import _build, _cuda_toolkit, _ninja

_PROGRESS_LINES = 10
_QUOTED_CHARACTERS = 2000


class BuildError(Exception):
    """Holds the end of what the compiler said, or why the cache cannot be written."""


@functools.cache
def _folder() -> Path:
    digest = hashlib.sha256(f"{platform.machine()} {torch.version.git_version}".encode())
    digest.update(os.environ.get("TORCH_CUDA_ARCH_LIST", "").encode())
    recipes = [Path(str(module.__file__)) for module in (_build, _cuda_toolkit, _ninja)]
    for source in [*recipes, *sorted(_build.SOURCES.rglob("*.*"))]:
        digest.update(source.read_bytes())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "torchops")
    return cache / f"torch-{torch.__version__}-{digest.hexdigest()[:16]}"


def library(with_cuda: bool) -> Path:
    return _folder() / ("cuda" if with_cuda else "cpu") / _build.LIBRARY_NAME


def build(target: _ninja.Target, situation: str) -> Path:
    """Raises BuildError. What was compiled by then is kept, for a later import to go on from."""
    work_dir = _folder() / "objects"
    try:
        target.path.parent.mkdir(parents=True, exist_ok=True)
        _say(f"{situation}: building once into {target.path.parent}, which takes some minutes")
        with FileLock(_folder() / "lock"):
            if not target.path.exists():  # Another process may have built it while this one waited.
                _build.build(target, work_dir, _show_progress)
                shutil.rmtree(work_dir, ignore_errors=True)
    except subprocess.CalledProcessError as error:
        raise BuildError(error.output[-_QUOTED_CHARACTERS:]) from None
    except OSError as error:
        raise BuildError(str(error)) from None
    return target.path


def _show_progress(done: int, total: int) -> None:
    if done * _PROGRESS_LINES // total > (done - 1) * _PROGRESS_LINES // total:
        _say(f"torchops: {done} of {total} build steps done")


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
