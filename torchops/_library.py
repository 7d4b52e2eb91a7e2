"""Loads the native library that fits the running torch and GPU, and builds one if there is none.

torch's C++ interface changes between releases, so a library is kept under the version that it was
built against and never loaded under another.
"""

import functools
import threading
import warnings
from pathlib import Path
from typing import NamedTuple

import torch
from torch.torch_version import TorchVersion

from torchops import _build, _cache
from torchops._cuda_toolkit import NoToolkitError

OLDEST_TORCH = "2.11.0a0"  # torch.__version__ compares as a version, not as text.


class Library(NamedTuple):
    path: Path
    why_no_cuda: str = ""


def library_path() -> str:
    """The shared library that holds the ops, for C++ programs to load beside a saved model."""
    return str(chosen_library().path)


@functools.cache
def chosen_library() -> Library:
    if torch.__version__ < OLDEST_TORCH:
        raise ImportError(f"torchops needs torch 2.11 or later, but found {torch.__version__}")
    switch, bundled = _build.cuda_switch(), _build.bundled_library()
    note = _build.cpu_only_note(bundled)
    if bundled.exists() and not note.exists():
        return Library(bundled)
    needs_cuda = switch == "1" or (switch == "" and _has_gpu())
    if bundled.exists() and not needs_cuda:
        return Library(bundled, f"when it was built, {note.read_text()}")

    # No failure is remembered, so the kernels come with the first import that can build them.
    situation = "torchops was built without CUDA" if bundled.exists() else _mismatch()
    try:
        return Library(_cuda_library(situation))
    except NoToolkitError as error:
        why_no_cuda = str(error)
    if switch == "1":
        raise ImportError(f"TORCHOPS_CUDA=1, but {why_no_cuda}")
    path = bundled if bundled.exists() else _cpu_library(situation, why_no_cuda)
    if needs_cuda:
        _warn_of_unused_gpu(why_no_cuda)
    return Library(path, why_no_cuda)


def _cuda_library(situation: str) -> Path:
    """From the cache, where it is built if need be. Raises NoToolkitError if it cannot be."""
    if _build.cuda_switch() == "0":
        raise NoToolkitError("TORCHOPS_CUDA=0")
    path = _cache.library(with_cuda=True)
    try:
        return path if path.exists() else _cache.build(_build.cuda_library(path), situation)
    except _cache.BuildError as error:
        raise NoToolkitError(f"building the CUDA kernels failed\n{error}") from None


def _cpu_library(situation: str, why_no_cuda: str) -> Path:
    path = _cache.library(with_cuda=False)
    if path.exists():
        return path
    notice = f"{situation} (CPU only: {why_no_cuda.splitlines()[0]})"
    try:
        return _cache.build(_build.cpu_library(path), notice)
    except _cache.BuildError as error:
        install = "xcode-select --install" if _build.ON_MACOS else "apt-get install g++"
        advice = (
            f"Building needs a C++20 compiler (`{install}`, or set CXX) and a writable cache "
            "(set XDG_CACHE_HOME). Then import torchops again."
        )
        if versions := _bundled_versions():
            advice += f" Or go back: `pip install torch=={versions[-1].split('+')[0]}`."
        raise ImportError(f"{situation}. Building for it failed:\n{error}\n{advice}") from None


def _has_gpu() -> bool:
    # Unlike is_available(), this asks NVML, so a child that is forked later can still use CUDA.
    return torch.version.cuda is not None and torch.cuda.device_count() > 0


def _warn_of_unused_gpu(reason: str) -> None:
    warnings.warn(
        f"torchops has no CUDA kernels, so it will compute on the CPU: {reason}\n"
        f"They need a C++20 compiler and a CUDA {str(torch.version.cuda).split('.')[0]} toolkit, "
        "with its nvcc on the PATH or under CUDA_HOME. The first import that finds those builds "
        "them. To do without, and without this warning, set TORCHOPS_CUDA=0.",
        stacklevel=1,
    )


def _bundled_versions() -> list[str]:
    folders = _build.PACKAGE.glob("lib/torch-*")
    return sorted(TorchVersion(folder.name.removeprefix("torch-")) for folder in folders)


def _mismatch() -> str:
    versions = _bundled_versions()
    built = f"was built for torch {', '.join(versions)}" if versions else "is not built"
    return f"torchops {built}, and this is torch {torch.__version__}"


torch.ops.load_library(library_path())
ops = torch.ops.detops
# Makes the native library's warnings Python warnings, which can be filtered.
torch.library.impl("detops::_warn", "BackendSelect", warnings.warn)
# Long calls run this now and then. Entering any Python function runs the pending signal handlers.
torch.library.impl("detops::_run_signal_handlers", "CPU", lambda: None)
ops._set_main_thread(threading.main_thread().ident)
