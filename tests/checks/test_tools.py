"""What the checks of tools make of a tool that fails. Scripts stand in for the tools."""

from functools import partial

import pytest

from gpu_env.checks import proof
from gpu_env.checks.cuda.tools.on_gpu import CHECKS
from gpu_env.checks.cuda.tools.running import judged
from gpu_env.model.finding import Finding


def finding_for(prefix, id, said):
    (prefix / "bin").mkdir()
    (prefix / "said").write_text(said)
    for name in ("compute-sanitizer", "cuda-gdb", "ncu"):
        (prefix / "bin" / name).write_text(f"#!/bin/sh\ncat '{prefix}/said'\n")
        (prefix / "bin" / name).chmod(0o755)
    return judged(id, partial(CHECKS[id], str(prefix), 0))


@pytest.mark.parametrize(
    ("id", "said", "why"),
    [
        ("nsight", "==ERROR== ERR_NVGPUCTRPERM - The user does not have permission", "for root"),
        ("nsight", "==ERROR== Profiling failed because a driver resource was unavailable", "DCGM"),
        ("nsight", "==ERROR== Failed to initialize the profiler: LibraryNotLoaded", "shares it"),
        ("debugger", "warning: ptrace: Operation not permitted", "forbids tracing"),
        ("sanitizer", "========= Error: Device not supported.", "this GPU"),
    ],
)
def test_a_tool_that_the_host_forbids_is_skipped_with_the_reason(tmp_path, id, said, why):
    finding = finding_for(tmp_path, id, said)
    assert finding.status == "skip" and why in finding.summary


@pytest.mark.parametrize(
    ("id", "said", "what"),
    [
        ("sanitizer", "========= ERROR SUMMARY: 0 errors", "missed a write"),
        ("sanitizer", "========= ERROR SUMMARY: 1 error", "sound kernel"),
        ("debugger", "[Inferior 1 (process 7) exited normally]", "did not stop"),
        ("nsight", "==WARNING== No kernels were profiled.", "no counter"),
    ],
)
def test_a_tool_that_misses_our_kernel_fails(tmp_path, id, said, what):
    finding = finding_for(tmp_path, id, said)
    assert finding.status == "fail" and what in finding.summary


@pytest.mark.parametrize(("skipped", "state"), [("nsight", "proven"), ("cufft", "unproven")])
def test_a_forbidden_tool_leaves_the_gpu_proven(skipped, state):
    now = proof.Conditions("580", ["H100"], {}, [], {})
    findings = (
        Finding("determinant", "pass", "", device="H100", device_type="gpu"),
        Finding(skipped, "skip", "", device="H100"),
    )
    receipt = proof.Receipt("node", "2027-01-01", now, findings, ["H100"])
    assert proof.state(receipt, now, cpu_kind=False)[0] == state
