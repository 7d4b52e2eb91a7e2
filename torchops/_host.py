"""Whether this machine is supported, and how many compilers it can run at once.

setup.py runs this file before torch is installed, so it imports only the standard library.
"""

import math
import os
import platform
from collections.abc import Iterator
from pathlib import Path

# GCC takes about 1 GB on the largest files.
BYTES_PER_COMPILER = 1280 << 20


def refusal() -> str:
    """Why torchops cannot be used here. Empty if it can."""
    if platform.system() == "Windows":
        return (
            "torchops does not run on native Windows. Use it in WSL 2, which can also reach the "
            "GPU: run `wsl --install`, then install torchops in that Linux. "
            "See https://learn.microsoft.com/windows/wsl/install"
        )
    if (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
        return "On a Mac, torchops needs Apple silicon and an arm64 Python, as torch's wheels do."
    return ""


def compiler_jobs(root: Path = Path("/")) -> int:
    """MAX_JOBS, or else as many as this process has cores and memory for."""
    if chosen := os.environ.get("MAX_JOBS"):
        return int(chosen)
    if platform.system() == "Linux":
        cores = min([len(os.sched_getaffinity(0)), *_cpu_quotas(root)])
        available = _fields(root / "proc/meminfo")["MemAvailable:"] << 10
        memory = min([available, *_memory_allowances(root)])
    else:
        cores = os.cpu_count() or 1
        # macOS keeps its memory full of what it can drop, so the free figure means little.
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    return max(1, min(cores, memory // BYTES_PER_COMPILER))


def _cpu_quotas(root: Path) -> Iterator[int]:
    for group in _control_groups(root, "cpu"):
        quota = _words(group / "cpu.max") or [
            *_words(group / "cpu.cfs_quota_us"),
            *_words(group / "cpu.cfs_period_us"),
        ]
        if quota and quota[0].isdigit():  # No quota is "max" in cgroup v2, and -1 in v1.
            yield math.ceil(int(quota[0]) / int(quota[1]))


def _memory_allowances(root: Path) -> Iterator[int]:
    for group in _control_groups(root, "memory"):
        limit = _words(group / "memory.max") or _words(group / "memory.limit_in_bytes")
        if limit and limit[0].isdigit():
            # The group's total use counts cached files too, which would make way.
            used = _fields(group / "memory.stat")
            yield int(limit[0]) - used.get("anon", used.get("total_rss", 0))


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of those around it, whose limits all apply."""
    for line in _lines(root / "proc/self/cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # v2 names none.
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                yield root / "sys/fs/cgroup" / controllers / folder


def _lines(path: Path) -> list[str]:
    return path.read_text().splitlines() if os.access(path, os.R_OK) else []


def _words(path: Path) -> list[str]:
    return " ".join(_lines(path)).split()


def _fields(path: Path) -> dict[str, int]:
    return {words[0]: int(words[1]) for words in map(str.split, _lines(path))}
