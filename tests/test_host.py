"""How many compilers a build starts, in containers whose files are laid out in a folder."""

import os
import platform

import pytest

from torchops import _host

pytestmark = pytest.mark.skipif(platform.system() != "Linux", reason="reads Linux's files")

GB = 1 << 30
V2, V1 = "0::/pod/app\n", "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n2:pids:/docker/abc\n"


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    monkeypatch.delenv("MAX_JOBS", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 96)

    def count(groups="", limits=None, cores=64, free=500 * GB):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cores)))
        files = {f"sys/fs/cgroup/{name}": text for name, text in (limits or {}).items()}
        files["proc/meminfo"] = f"MemTotal: 999999999 kB\nMemAvailable: {free >> 10} kB\n"
        files["proc/self/cgroup"] = groups
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(text))
        return _host.compiler_jobs(tmp_path)

    return count


@pytest.mark.parametrize(
    "machine, expected", [({"cores": 3}, 3), ({"free": 6 * GB}, 4), ({"free": GB // 2}, 1)]
)
def test_affinity_and_free_memory(jobs, machine, expected):
    assert jobs(**machine) == expected


@pytest.mark.parametrize(
    "groups, limits, expected",
    [
        (V2, {"pod/app/memory.max": "max", "pod/app/cpu.max": "max 100000"}, 64),
        (V2, {"pod/app/memory.max": "max", "pod/memory.max": 4 * GB}, 3),
        ("0::/\n", {"memory.max": 4 * GB, "memory.stat": f"anon {GB}\nfile {3 * GB}\n"}, 2),
        (V2, {"pod/app/cpu.max": "150000 100000"}, 2),
        # Docker mounts the container's own group as the root.
        (V1, {"memory/memory.limit_in_bytes": 8 * GB, "memory/memory.stat": f"total_rss {GB}"}, 5),
        (V1, {"cpu,cpuacct/cpu.cfs_quota_us": 400, "cpu,cpuacct/cpu.cfs_period_us": 100}, 4),
        (V1, {"cpu,cpuacct/cpu.cfs_quota_us": -1, "memory/memory.limit_in_bytes": 2**63}, 64),
    ],
)
def test_a_containers_limits(jobs, groups, limits, expected):
    assert jobs(groups, limits) == expected


def test_max_jobs_decides(jobs, monkeypatch):
    monkeypatch.setenv("MAX_JOBS", "7")
    assert jobs(cores=2) == 7
