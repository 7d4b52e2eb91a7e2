"""Finds a CUDA toolkit that fits the running torch, and the GPUs to compile for.

Like _build.py, this imports nothing from the package.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import torch

# The kernels use nothing newer, so one pass to PTX serves every GPU. Those that get no machine
# code compile that PTX on first use.
OLDEST_ARCHITECTURE = 75
DEFAULT_ARCHITECTURES = (80, 90)


class NoToolkitError(Exception):
    """Says why the CUDA kernels are not built."""


@dataclass
class Toolkit:
    nvcc: list[str]
    link_flags: list[str]


def _output(command: list[str]) -> str:
    try:
        result = subprocess.run(
            command, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    except OSError as error:
        raise NoToolkitError(f"{command[0]} cannot be run: {error.strerror}") from None
    if result.returncode != 0:
        said = [line for line in result.stdout.splitlines() if not line.startswith("#$")]
        raise NoToolkitError(f"`{shlex.join(command)}` failed: {' '.join(said)}")
    return result.stdout


def _nvcc_path() -> str:
    if home := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        return str(Path(home, "bin", "nvcc"))
    if found := shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc"):
        return found
    raise NoToolkitError("nvcc was not found: put it on the PATH, or set CUDA_HOME")


def find_toolkit(host_compiler: str) -> Toolkit:
    """Raises NoToolkitError if there is none that works with this torch and `host_compiler`."""
    if torch.version.cuda is None:
        raise NoToolkitError(f"torch {torch.__version__} is not a CUDA build")
    path, major = _nvcc_path(), torch.version.cuda.split(".")[0]
    release = re.search(r"release (\d+)\.\d+", _output([path, "--version"]))
    if not release or release[1] != major:
        found = release[0] if release else "an unknown release"
        raise NoToolkitError(f"torch needs CUDA {major}, but {path} is {found}")

    # This fails if nvcc refuses the host compiler. It also prints where the libraries are, which
    # cannot be told from the path of an nvcc that is a wrapper script.
    nvcc = [path, "-ccbin", host_compiler]
    steps = _output([*nvcc, "--verbose", "-E", "-x", "cu", os.devnull, "-o", os.devnull])
    listed = shlex.split(" ".join(re.findall(r"^#\$ LIBRARIES=(.*)", steps, re.MULTILINE)))
    folders = [flag.removeprefix("-L") for flag in listed if not flag.endswith("stubs")]
    # Python has loaded all these libraries already. A C++ program that uses only the CPU has not.
    torch_folders = ["$ORIGIN/../../../torch/lib", str(Path(torch.__file__).parent / "lib")]
    link_flags = [
        *[f"-L{folder}" for folder in folders],
        *[f"-Wl,-rpath,{folder}" for folder in torch_folders + folders],
        *[f"-l:libcudart.so.{major}", "-lc10_cuda", "-ltorch_cuda"],
    ]
    return Toolkit(nvcc, link_flags)


def architecture_flags(toolkit: Toolkit) -> list[str]:
    """For TORCH_CUDA_ARCH_LIST, or else the visible GPUs, or else the common ones.

    Leaves out, and says so, those that the toolkit cannot build for.
    """
    listing = _output([*toolkit.nvcc, "--list-gpu-code"])
    known = {int(number) for number in re.findall(r"sm_(\d+)", listing)}
    if listed := os.environ.get("TORCH_CUDA_ARCH_LIST", "").replace(";", " ").split():
        entries = [_listed_architecture(entry) for entry in listed]
        numbers = {number for number, _ in entries}
        _leave_out(numbers - known, numbers, known, "TORCH_CUDA_ARCH_LIST")
        return [flag for number, flag in entries if number in known]

    wanted = _visible_architectures() or set(DEFAULT_ARCHITECTURES)
    # A GPU that is newer than the toolkit runs the PTX.
    too_old = {number for number in wanted if number < min(known)}
    _leave_out(too_old, wanted, known, "the visible GPUs")
    ptx = f"compute_{max(min(known), min(OLDEST_ARCHITECTURE, *wanted - too_old))}"
    codes = [f"sm_{number}" for number in sorted(wanted & known)]
    return [f"--gpu-architecture={ptx}", f"--gpu-code={','.join([*codes, ptx])}"]


def _visible_architectures() -> set[int]:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    capabilities = map(torch.cuda.get_device_capability, range(count))
    return {10 * major + minor for major, minor in capabilities}


def _leave_out(unknown: set[int], wanted: set[int], known: set[int], source: str) -> None:
    if not unknown:
        return
    names = ", ".join(str(number / 10) for number in sorted(unknown))
    fact = (
        f"this nvcc builds for compute capabilities from {min(known) / 10} to {max(known) / 10}, "
        f"and not for {names} of {source}"
    )
    if unknown == wanted:
        raise NoToolkitError(f"{fact}: use a torch and a toolkit of a CUDA release that does")
    print(f"torchops: {fact}: leaving that out", file=sys.stderr)


def _listed_architecture(entry: str) -> tuple[int, str]:
    """Its number, and its flag."""
    parts = re.fullmatch(r"(\d+)\.(\d)([af]?)(\+PTX)?", entry)
    if not parts:
        raise NoToolkitError(f"TORCH_CUDA_ARCH_LIST takes entries like 9.0+PTX, got {entry!r}")
    name = parts[1] + parts[2] + parts[3]
    codes = f"sm_{name},compute_{name}" if parts[4] else f"sm_{name}"
    return int(parts[1] + parts[2]), f"-gencode=arch=compute_{name},code=[{codes}]"
