"""Health on a real GPU: a sound one passes with PyTorch's figures, and each planted fault fails."""

import json
import os
import subprocess
import sys

import pytest

from gpu_env.checks import health
from tests.gpu.conftest import LIBRARIES
from tests.support.sabotage import FAULTS

pytestmark = pytest.mark.gpu

PYTORCH = """
import json, time, torch
def best(work, count):
    times = []
    for _ in range(5):
        torch.cuda.synchronize()
        began = time.perf_counter()
        for _ in range(count): work()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - began) / count)
    return min(times)
a, b = (torch.empty(2**30, dtype=torch.uint8, device="cuda") for _ in "ab")
pinned, m = torch.empty(2**28, dtype=torch.uint8).pin_memory(), torch.randn(8192, 8192).cuda()
print(json.dumps([
    2 * 2**30 / best(lambda: a.copy_(b), 100),
    2 * 8192**3 / best(lambda: m @ m, 4),
    2**28 / best(lambda: a[: 2**28].copy_(pinned, non_blocking=True), 15),
]))
"""
HOG = """
import torch
m = torch.randn(4096, 4096, device="cuda")
print(flush=True)
while True: (m @ m).sum().item()
"""
PEERS = """
import sys
from gpu_env.checks.cuda.libraries import PrefixLibraries
from gpu_env.checks.health.together import Job, check
print(*(found.status for found in check(Job("health-peers", PrefixLibraries("", {}), [0, 0]))))
"""


@pytest.fixture(scope="module")
def prefix(install, adopt):
    return install("--kind", "cu130", "--only", f"{LIBRARIES},nccl", "--name", "health", *adopt)


def test_a_sound_gpu_passes_with_pytorchs_figures(smoke, prefix):
    pytest.importorskip("torch")
    findings = smoke(prefix, "--health")
    assert {id for id in health.IDS if findings[id]["status"] != "pass"} == {health.PEERS}
    theirs = json.loads(subprocess.check_output([sys.executable, "-c", PYTORCH]))
    ours = [next(iter(findings[id]["measurements"].values())) for id in health.SPEEDS]
    print("ours", ours, "PyTorch's", theirs)
    assert ours == pytest.approx(theirs, rel=0.1)


@pytest.mark.parametrize(("id", "file", "old", "new"), FAULTS)
def test_a_planted_fault_fails(smoke, prefix, edited, id, file, old, new):
    assert smoke(prefix, "--only", id, code=1, env=edited(file, old, new))[id]["status"] == "fail"


def test_a_copy_to_a_peer_is_compared(edited):
    """One GPU stands for both ends."""
    spoilt = edited("../health/together.py", "*ends, values.nbytes", "*ends, values.nbytes - 4")
    for env, status in (({}, "pass"), (spoilt, "fail")):
        command = [sys.executable, "-P", "-c", PEERS]
        assert subprocess.check_output(command, env=os.environ | env, text=True) == f"{status}\n"


def test_a_busy_gpu_is_not_called_faulty_and_its_job_goes_on(smoke, prefix):
    pytest.importorskip("torch")
    with subprocess.Popen([sys.executable, "-c", HOG], stdout=subprocess.PIPE) as job:
        try:
            job.stdout.readline()
            findings = smoke(prefix, "--health")
            assert job.poll() is None
        finally:
            job.kill()
    assert {findings[id]["status"] for id in health.SPEEDS} == {"skip"}
    assert findings[health.MEMORY]["measurements"]["tested_bytes"] == 2**28


def test_gpus_are_counted(smoke, prefix, gpus):
    for expected, code in ((len(gpus), 0), (len(gpus) + 1, 1)):
        findings = smoke(prefix, "--only", "determinant", "--expect-gpus", expected, code=code)
        assert findings["gpu-count"]["measurements"]["found"] == len(gpus)
