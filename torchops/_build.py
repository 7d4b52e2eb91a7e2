"""The one description of how the native library is built.

setup.py runs this file by its path, so it must not import the package. PyTorch's extension
helpers cannot give files their own flags, which the per-instruction-set kernels need.
"""

import argparse
import os
import platform
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import torch

if TYPE_CHECKING or __package__:
    from torchops import _cuda_toolkit, _host, _ninja
    from torchops._ninja import Object, Target
else:
    import _cuda_toolkit
    import _host
    import _ninja
    from _ninja import Object, Target

if refusal := _host.refusal():
    raise ImportError(refusal)

PACKAGE = Path(__file__).resolve().parent
# An installed package carries its sources. In a checkout they are beside it.
SOURCES = PACKAGE / "csrc" if (PACKAGE / "csrc").is_dir() else PACKAGE.parent / "csrc"
TORCH = Path(torch.__file__).parent
ON_MACOS = platform.system() == "Darwin"
LIBRARY_NAME = "libdetops.dylib" if ON_MACOS else "libdetops.so"
WORK_DIR = PACKAGE.parent / "build" / "native"

INCLUDES = [f"-I{SOURCES}", "-isystem", str(TORCH / "include")]
FLAGS = [
    *["-std=c++20", "-O3", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra", "-Wno-psabi"],
    "-ffp-contract=off",  # A fused multiply-add would move overlaps across thresholds.
    *["-fno-math-errno", "-fno-trapping-math"],  # These change no value, and let loops vectorise.
    # Only for `omp simd`: the threads are torch's. Apple's driver hides Clang's OpenMP options.
    *(["-Xclang", "-fopenmp-simd"] if ON_MACOS else ["-fopenmp-simd"]),
    "-Wno-bitwise-instead-of-logical",  # The formulas use & so that they suit vectors too.
    "-DNDEBUG",
    *INCLUDES,
]
LINK_FLAGS = ["-pthread", f"-L{TORCH / 'lib'}", "-lc10", "-ltorch_cpu"]
if ON_MACOS:
    # torch's libraries name themselves by @rpath. An installed package lies beside torch.
    LINK_FLAGS += ["-Wl,-rpath,@loader_path/../../../torch/lib", f"-Wl,-rpath,{TORCH / 'lib'}"]

CUDA_FLAGS = [
    *["-std=c++20", "-O3", "-DNDEBUG", *INCLUDES],
    "--fmad=false",  # As -ffp-contract=off.
    "--no-compress",  # So that the tests can read the PTX in the library.
]
_CUDA_HOST_FLAGS = ["-fPIC", "-fvisibility=hidden", "-ffp-contract=off", "-Wall", "-Wextra"]

_AVX2 = ["-mavx2", "-mfma", "-mf16c", "-fno-lto"]  # Renaming needs machine code: see _ninja.py.
_AVX512 = [
    *[*_AVX2, "-mavx512f", "-mavx512bw", "-mavx512vl", "-mavx512dq"],
    # GCC 12 warns about its own AVX-512 intrinsics. Clang has no such warning.
    *["-Wno-maybe-uninitialized", "-Wno-unknown-warning-option"],
]
_X86 = {"AVX2": _AVX2, "AVX512": _AVX512}


def cxx() -> list[str]:
    """The C++ compiler, with the user's CXXFLAGS."""
    return shlex.split(f"{os.environ.get('CXX', 'c++')} {os.environ.get('CXXFLAGS', '')}")


def kernel_objects(compiler: Sequence[str], machine: str = platform.machine()) -> list[Object]:
    """The pointer kernels, once per instruction set."""
    sources = sorted(SOURCES.glob("cpu/kernels/*/*.cpp"))
    return per_instruction_set(sources, compiler, machine)


def per_instruction_set(
    sources: Sequence[Path], compiler: Sequence[str], machine: str = platform.machine()
) -> list[Object]:
    instruction_sets = {"DEFAULT": [], **(_X86 if machine == "x86_64" else {})}
    return [
        Object(
            source,
            [*compiler, *FLAGS, *flags, f"-DCPU_CAPABILITY={name}", f"-DCPU_CAPABILITY_{name}"],
            name,
            wide=name in _X86,
        )
        for name, flags in instruction_sets.items()
        for source in sources
    ]


def cuda_switch() -> str:
    """TORCHOPS_CUDA: "1" demands CUDA, "0" leaves it out, and "" builds it where it can be."""
    switch = os.environ.get("TORCHOPS_CUDA", "")
    if switch not in ("", "0", "1"):
        raise ValueError(f"TORCHOPS_CUDA must be 0 or 1, got {switch!r}")
    return switch


def cpu_library(path: Path) -> Target:
    fronts = [source for part in ("ops", "cpu", "npu") for source in SOURCES.glob(f"{part}/*.cpp")]
    objects = [Object(source, [*cxx(), *FLAGS]) for source in sorted(fronts)]
    return Target(path, objects + kernel_objects(cxx()), [*cxx(), "-shared"], LINK_FLAGS)


def cuda_library(path: Path) -> Target:
    """The CPU library with the CUDA kernels. Raises NoToolkitError if they cannot be built."""
    toolkit = _cuda_toolkit.find_toolkit(shlex.split(os.environ.get("CXX", "c++"))[-1])
    host_flags = [*shlex.split(os.environ.get("CXXFLAGS", "")), *_CUDA_HOST_FLAGS]
    compiler = [
        *toolkit.nvcc,
        *CUDA_FLAGS,
        *_cuda_toolkit.architecture_flags(toolkit),
        *["-Xcompiler=" + flag.replace(",", "\\,") for flag in host_flags],
        *(["--Werror=all-warnings"] if "-Werror" in host_flags else []),
    ]
    objects = [Object(source, compiler) for source in sorted(SOURCES.glob("cuda/*.cu"))]
    cpu = cpu_library(path)
    return Target(path, objects + cpu.objects, cpu.linker, cpu.link_flags + toolkit.link_flags)


def library(path: Path) -> tuple[Target, str]:
    """The library that TORCHOPS_CUDA asks for, and why it leaves CUDA out, if it does."""
    if cuda_switch() == "0":
        return cpu_library(path), "TORCHOPS_CUDA=0"
    try:
        return cuda_library(path), ""
    except _cuda_toolkit.NoToolkitError as error:
        if cuda_switch() == "1":
            raise _cuda_toolkit.NoToolkitError(f"TORCHOPS_CUDA=1, but {error}") from None
        return cpu_library(path), str(error)


def build(
    target: Target, work_dir: Path, progress: Callable[[int, int], None] | None = None
) -> Path:
    """Brings `target` up to date, with as many compilers as this machine can take."""
    _ninja.run(target, work_dir, _host.compiler_jobs(), progress)
    return target.path


def bundled_library(package: Path = PACKAGE) -> Path:
    """Where a package keeps the library that it was built with for this torch."""
    return package / "lib" / f"torch-{torch.__version__}" / LIBRARY_NAME


def cpu_only_note(library: Path) -> Path:
    """A file that says why `library` has no CUDA kernels, which is asked before it is loaded."""
    return library.with_name("cpu-only.txt")


def build_into_package(package: Path, work_dir: Path) -> None:
    target, left_out = library(bundled_library(package))
    note = cpu_only_note(target.path)
    if left_out:
        print(f"torchops: building for the CPU only: {left_out}", file=sys.stderr)
    build(target, work_dir / torch.__version__)
    if left_out:
        note.write_text(left_out)
    else:
        note.unlink(missing_ok=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Builds the native library into a package.")
    parser.add_argument("--package", type=Path, default=PACKAGE)
    parser.add_argument("--work-dir", type=Path, default=WORK_DIR)
    options = parser.parse_args()
    try:
        build_into_package(options.package, options.work_dir)
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
    except _cuda_toolkit.NoToolkitError as error:
        sys.exit(f"torchops: {error}")
