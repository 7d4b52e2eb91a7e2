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
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import ninja
import torch
from filelock import FileLock

if __package__:
    from torchops import _cuda_toolkit
else:
    import _cuda_toolkit  # type: ignore[no-redef]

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

_AVX2 = ["-mavx2", "-mfma", "-mf16c", "-fno-lto"]  # _ISOLATE needs machine code.
_AVX512 = [
    *[*_AVX2, "-mavx512f", "-mavx512bw", "-mavx512vl", "-mavx512dq"],
    # GCC 12 warns about its own AVX-512 intrinsics. Clang has no such warning.
    *["-Wno-maybe-uninitialized", "-Wno-unknown-warning-option"],
]
_X86 = {"AVX2": _AVX2, "AVX512": _AVX512}

# Of an inline function that several objects hold, the linker keeps one copy, which might need AVX.
# So a wide object's functions (t, T, W) and their section groups (n) get its instruction set as a
# suffix. Other code can then reach only the entry points, whose names hold an `Isa` already.
_ISOLATE = (
    "nm --portability $out"
    """ | awk '$$2 ~ /^[tTWn]$$/ && $$1 !~ /3IsaE/ && !seen[$$1]++"""
    """ { print "--redefine-sym=" $$1 "=" $$1 ".$suffix" }'"""
    " | xargs --no-run-if-empty objcopy $out"
)


@dataclass
class Object:
    """One compilation. `compiler` is a command that takes `-MD -MF deps -c source -o object`."""

    source: Path
    compiler: Sequence[str]
    variant: str = ""  # The instruction set, for a source that is built for several.
    folder: str = ""  # Keeps it apart from another build of the same source and variant.


@dataclass
class Target:
    """A shared library or program. `linker` and `link_flags` go before and after the objects."""

    path: Path
    objects: list[Object]
    linker: list[str]
    link_flags: list[str] = field(default_factory=list)
    left_out: str = ""  # Why CUDA is left out, if it is.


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
        )
        for name, flags in instruction_sets.items()
        for source in sources
    ]


def cuda_parts() -> tuple[list[Object], list[str]]:
    """The CUDA objects and their link flags. Raises NoToolkitError if they cannot be built."""
    toolkit = _cuda_toolkit.find_toolkit(shlex.split(os.environ.get("CXX", "c++"))[-1])
    host_flags = [*shlex.split(os.environ.get("CXXFLAGS", "")), *_CUDA_HOST_FLAGS]
    compiler = [
        *toolkit.nvcc,
        *CUDA_FLAGS,
        *_cuda_toolkit.architecture_flags(toolkit),
        *["-Xcompiler=" + flag.replace(",", "\\,") for flag in host_flags],
        *(["--Werror=all-warnings"] if "-Werror" in host_flags else []),
    ]
    sources = sorted(SOURCES.glob("cuda/*.cu"))
    return [Object(source, compiler) for source in sources], toolkit.link_flags


def library(path: Path) -> Target:
    """The whole native library.

    TORCHOPS_CUDA=1 demands CUDA and 0 leaves it out. Unset, it is built where it can be.
    """
    switch = os.environ.get("TORCHOPS_CUDA", "")
    if switch not in ("", "0", "1"):
        raise ValueError(f"TORCHOPS_CUDA must be 0 or 1, got {switch!r}")
    fronts = [source for part in ("ops", "cpu", "npu") for source in SOURCES.glob(f"{part}/*.cpp")]
    objects = [Object(source, [*cxx(), *FLAGS]) for source in sorted(fronts)]
    cpu_only = Target(path, objects + kernel_objects(cxx()), [*cxx(), "-shared"], LINK_FLAGS)
    if switch == "0":
        return replace(cpu_only, left_out="TORCHOPS_CUDA=0")
    try:
        cuda_objects, cuda_link_flags = cuda_parts()
    except _cuda_toolkit.NoToolkitError as error:
        if switch == "1":
            raise _cuda_toolkit.NoToolkitError(f"TORCHOPS_CUDA=1, but {error}") from None
        return replace(cpu_only, left_out=str(error))
    return Target(
        path, cuda_objects + cpu_only.objects, cpu_only.linker, LINK_FLAGS + cuda_link_flags
    )


def _ninja_lines(target: Target) -> Iterable[str]:
    def path(value: Path) -> str:
        return str(value).replace("$", "$$").replace(" ", "$ ").replace(":", "$:")

    def command(words: Sequence[str]) -> str:
        return shlex.join(words).replace("$", "$$")

    for rule, then in [("compile", ""), ("compile_wide", f" && {_ISOLATE}")]:
        yield f"rule {rule}\n  command = $compiler -MD -MF $out.d -c $in -o $out{then}"
        yield "  depfile = $out.d\n  deps = gcc\n  description = $out"
    # A process that is loading the library must never see half of it.
    yield "rule link\n  command = $linker $in -o $out.part $flags && mv $out.part $out"
    yield "  description = $out"
    names = []
    for unit in target.objects:
        folder = Path(unit.folder, unit.variant, unit.source.parent.name)
        names.append(path(folder / f"{unit.source.name}.o"))
        rule = "compile_wide" if unit.variant in _X86 else "compile"
        yield f"build {names[-1]}: {rule} {path(unit.source)}"
        yield f"  compiler = {command(unit.compiler)}\n  suffix = {unit.variant.lower()}"
    yield f"build {path(target.path.resolve())}: link {' '.join(names)}"
    yield f"  linker = {command(target.linker)}\n  flags = {command(target.link_flags)}"


def build(target: Target, work_dir: Path, quiet: bool = False) -> Path:
    """Brings `target` up to date. Several processes may do so at once.

    Raises CalledProcessError on failure. If `quiet`, its `output` holds what the compiler said.
    """
    work_dir.mkdir(parents=True, exist_ok=True)
    jobs = os.environ.get("MAX_JOBS") or str(os.cpu_count())
    with FileLock(work_dir / "lock"):
        (work_dir / "build.ninja").write_text("\n".join(_ninja_lines(target)) + "\n")
        subprocess.run(
            [str(Path(ninja.BIN_DIR, "ninja")), "-j", jobs],
            cwd=work_dir,
            check=True,
            text=True,
            stdout=subprocess.PIPE if quiet else None,
            stderr=subprocess.STDOUT,
        )
    return target.path


def bundled_library(package: Path = PACKAGE) -> Path:
    """Where a package keeps the library that it was built with for this torch."""
    return package / "lib" / f"torch-{torch.__version__}" / LIBRARY_NAME


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Builds the native library into a package.")
    parser.add_argument("--package", type=Path, default=PACKAGE)
    parser.add_argument("--work-dir", type=Path, default=WORK_DIR)
    options = parser.parse_args()
    try:
        wanted = library(bundled_library(options.package))
        if wanted.left_out:
            print(f"torchops: building for the CPU only: {wanted.left_out}", file=sys.stderr)
        build(wanted, options.work_dir / torch.__version__)
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
    except _cuda_toolkit.NoToolkitError as error:
        sys.exit(f"torchops: {error}")
