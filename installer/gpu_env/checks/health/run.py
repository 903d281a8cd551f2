"""Run the checks of health, on one GPU at a time, since GPUs share links to the host."""

import os
from collections.abc import Sequence
from dataclasses import replace

from gpu_env.checks.backend import SmokeRequest
from gpu_env.checks.cuda.libraries import PrefixLibraries
from gpu_env.checks.cuda.replies import Batch
from gpu_env.checks.health import COUNT, NCCL, OF_EACH_GPU, PEERS, TOGETHER, WORK, judge, together
from gpu_env.checks.health.measuring import Listed, list_gpus, measure
from gpu_env.checks.health.readings import Began, Reading
from gpu_env.checks.health.status import Status
from gpu_env.host import isolation
from gpu_env.model.finding import Finding
from gpu_env.model.steps import tell_the_admin
from gpu_env.model.wording import listed
from gpu_env.prefix.variables import activated
from gpu_env.system.child import Outcome

_PATIENCE = 4
_NOT_READY = "driver-not-ready"


def run_health(request: SmokeRequest) -> list[Finding]:
    ids, libraries = request.ids, PrefixLibraries.of(request.environment)
    if not request.environment.plan.traits.has_cuda:
        return [Finding(id, "skip", "did not run: this environment has no CUDA") for id in ids]
    env = activated(libraries.prefix, os.environ) | {"NVIDIA_TF32_OVERRIDE": "0"}
    listing = isolation.call(list_gpus, Batch(libraries, ids), env=env, patience=_PATIENCE)
    findings = _of_the_driver(listing)
    names = [name for reply in listing.replies for name in reply.names]
    if not names:
        return findings + [Finding(id, "skip", "did not run: no GPU answers") for id in ids]

    visible = listed(f"{index} ({name})" for index, name in enumerate(names))
    gpus = request.chosen_devices(names, noun="GPU", visible=f"the visible GPUs are {visible}")
    own, are_free = [id for id in OF_EACH_GPU if id in ids], True
    for gpu in gpus:
        outcome = isolation.call(measure, Batch(libraries, own, gpu), env=env, patience=_PATIENCE)
        are_free &= _is_free(outcome.replies, has_worked=bool(own))
        label = f"{names[gpu]} (GPU {gpu})"
        findings += [
            _of_gpu(found, label) for found in judge.findings(own, outcome.replies, outcome.death)
        ]
    for id in (id for id in TOGETHER if id in ids):
        job = together.Job(id, libraries, gpus)
        if reason := _reason_not_to(job, are_free):
            findings.append(Finding(id, "skip", f"did not run: {reason}"))
            continue
        done = isolation.call(together.check, job, env=env, patience=_PATIENCE)
        findings += done.replies or [Finding(id, "fail", f"the check {done.death}", together.FIX)]
    return findings


def _of_the_driver(listing: Outcome[Listed]) -> list[Finding]:
    if not listing.replies:
        return [Finding(_NOT_READY, "fail", f"the driver {listing.death}", judge.LOST_FIX)]
    (reply,) = listing.replies
    if reply.nvml_error:
        fix = tell_the_admin("NVML does not start; after a driver upgrade, reboot")
        return [Finding(_NOT_READY, "warn", f"NVML does not start: {reply.nvml_error}", fix)]
    summary = f"the driver has lost GPU {listed(map(str, reply.lost))}" if reply.lost else ""
    return [Finding(COUNT, "fail", summary, judge.LOST_FIX)] if summary else []


def _of_gpu(finding: Finding, label: str) -> Finding:
    """Only a check that gave the GPU work shows that it computes."""
    finding = replace(finding, summary=f"{label}: {finding.summary}", device=label)
    return replace(finding, device_type="gpu") if finding.id in WORK else finding


def _is_free(readings: Sequence[Reading], *, has_worked: bool) -> bool:
    before = next((reading for reading in readings if isinstance(reading, Status)), None)
    took_work = any(isinstance(reading, Began) for reading in readings) or not has_worked
    return bool(before and took_work and before.processes == 0 and not before.is_partitioned)


def _reason_not_to(job: together.Job, are_free: bool) -> str | None:
    if job.id == PEERS and len(job.gpus) < 2:
        return "there is only one GPU"
    if job.id == NCCL and "nccl" not in job.libraries.installed:
        return "this environment has no nccl"
    return None if are_free else "a GPU is busy, partitioned or takes no work"
