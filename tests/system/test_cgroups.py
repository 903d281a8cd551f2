"""Control groups, laid out as the kernel's manuals of versions 1 and 2 describe them."""

import os

import pytest

from gpu_env.system import cgroups, machine

NONE = float("inf")
JOB = "system.slice/slurmstepd.scope/job_7"


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        (None, {}, (NONE, NONE, NONE)),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, (NONE, NONE, NONE)),
        ("0::/", {"cpu.max": "250000 100000", "pids.max": "64"}, (2.5, NONE, 64)),
        (
            f"0::/{JOB}/step_0",
            {f"{JOB}/memory.max": "900", f"{JOB}/step_0/memory.max": "max", "a/memory.max": "1"},
            (NONE, 900, NONE),
        ),
        ("0::/a:b", {"a:b/memory.max": "900", "a:b/memory.high": "700"}, (NONE, 700, NONE)),
        (
            "4:memory:/docker/1f\n3:cpu,cpuacct:/docker/1f\n1:name=systemd:/docker/1f",
            {
                "memory/memory.limit_in_bytes": "500",
                "cpu,cpuacct/cpu.cfs_quota_us": "50000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
            (0.5, 500, NONE),
        ),
        (
            "1:cpu:/",
            {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"},
            (NONE, NONE, NONE),
        ),
    ],
)
def test_the_least_limit_of_a_group_and_its_parents(tmp_path, membership, files, expected):
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (tree | {"proc/self/cgroup": membership} if membership else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert tuple(cgroups.limit(name, tmp_path) for name in ("cpu", "memory", "pids")) == expected


@pytest.mark.parametrize(("quota", "cores"), [(NONE, 64), (2.5, 3), (0.1, 1)])
def test_a_quota_counts_as_cores(monkeypatch, quota, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(cgroups, "limit", lambda _: quota)
    assert machine.core_count.__wrapped__() == cores
