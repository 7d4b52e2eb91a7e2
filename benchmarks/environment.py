"""The machine and the software that a run was measured on."""

import os
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from benchmarks.case import Settings

PACKAGES = (
    "torchops",
    "torch",
    "torchvision",
    "numpy",
    "openvino",
    "onnxruntime",
    "powerboxes",
    "lsnms",
    "opencv-python",
    "opencv-python-headless",
)


def describe_environment(settings: Settings) -> dict[str, Any]:
    return {
        "cpu": _cpu_name(),
        "cores": os.cpu_count(),
        "gpu": torch.cuda.get_device_name(settings.device) if settings.cuda else None,
        "instruction_set": torch.backends.cpu.get_cpu_capability(),
        "threads": torch.get_num_threads(),
        "system": f"{platform.system()} {platform.machine()}",
        "inputs": "recordings" if settings.data else "seeded scenes",
        "seed": settings.seed,
        "versions": {"python": platform.python_version(), **_installed_versions()},
    }


def summarise_environment(environment: dict[str, Any]) -> str:
    threads = environment["threads"]
    cpu = f"{environment['cpu']}, {environment['instruction_set']}, {threads} thread"
    hardware = environment["gpu"] or cpu + ("s" if threads > 1 else "")
    return f"{hardware}; {environment['inputs']}"


def _cpu_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _installed_versions() -> dict[str, str]:
    versions = {}
    for package in PACKAGES:
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            continue
    return versions
