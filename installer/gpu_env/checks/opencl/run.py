"""Run the checks of an `opencl` or a `cpu` environment, on every device that was asked for."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from gpu_env.checks.backend import Backend, SmokeRequest, on_each_device
from gpu_env.checks.opencl import pocl
from gpu_env.checks.opencl.on_device import DeviceJob, DeviceReply, compute
from gpu_env.host.isolation import call_opencl, fix_for
from gpu_env.host.opencl import devices, icds
from gpu_env.host.opencl.faults import bad_icd, no_icd
from gpu_env.model.finding import Finding, killed_by
from gpu_env.model.host import OpenClDevice
from gpu_env.model.opencl import OpenClDriver, OpenClEvidence
from gpu_env.model.prefix_paths import VENDORS
from gpu_env.model.steps import Steps, lead, ours, tell_the_admin
from gpu_env.model.wording import listed
from gpu_env.prefix.variables import activated
from gpu_env.system.child import Outcome
from gpu_env.system.machine import node_name
from gpu_env.system.prefixes import inside

_CHECK_IDS = ("opencl-determinant", "opencl-mnist", "opencl-barriers")
_DEVICE_TYPES: dict[str, Literal["gpu", "cpu"]] = {"gpu": "gpu", "cpu": "cpu"}
_PATIENCE = 12
"""A check gets this many of the driver's time limits: it compiles, perhaps on a busy CPU."""
_LONGEST_MESSAGE = 400
_ELSEWHERE = (
    *lead("on a machine with a GPU,", ours("smoke")),
    *lead("if this is one,", ours("doctor")),
)


@dataclass(frozen=True)
class _DriverDevice:
    """A device, and the way to reach it."""

    device: OpenClDevice
    driver: OpenClDriver
    index: int
    """Its place among its own driver's devices."""


def _run_checks(request: SmokeRequest) -> list[Finding]:
    ids = [id for id in _CHECK_IDS if id in request.ids]
    vendors = Path(inside(request.environment.prefix, VENDORS))
    entries = icds.read_icds(vendors)
    from_host = request.environment.plan.traits.uses_host_opencl
    drivers = devices.probe([*entries, *(devices.unlisted(entries) if from_host else ())])
    evidence = OpenClEvidence(str(vendors), tuple(drivers), private=from_host)
    troubles = (
        _host_troubles(evidence) if from_host else pocl.troubles(evidence, request.environment)
    )

    found = _devices_of(devices.distinct([driver for driver in drivers if driver.in_use]))
    if not found:
        fix = None if troubles else _ELSEWHERE
        reason = "did not run: no OpenCL driver of this environment has a device here"
        return [*troubles, *(Finding(id, "skip", reason, fix) for id in ids)]

    def check(number: int) -> list[Finding]:
        # One after the other, since a GPU in exclusive-process mode takes one context.
        findings = [_check(id, found[number], request) for id in ids]
        if from_host and found[number].device.type == "cpu":
            has_gpu = any(candidate.device.type == "gpu" for candidate in found)
            return [pocl.of_hosts_cpu(finding, has_gpu=has_gpu) for finding in findings]
        return findings

    labels = [f"{d.device.name} ({d.device.type_name}, device {n})" for n, d in enumerate(found)]
    visible = f"this environment sees {listed(labels)}"
    chosen = request.chosen_devices(labels, noun="OpenCL device", visible=visible)
    return troubles + on_each_device(chosen, labels, check)


BACKEND = Backend(_CHECK_IDS, _run_checks)


def _host_troubles(evidence: OpenClEvidence) -> list[Finding]:
    """The folder was made on one machine at one time, and may not fit this one today."""
    name = f"opencl-{re.sub('[^A-Za-z0-9]+', '-', node_name())[:40]}"
    fix = lead("on this machine,", ours("install", "--kind", "opencl", "--name", name))
    seen = replace(evidence, drivers=tuple(d for d in evidence.drivers if d.devices))
    return [replace(finding, fix=fix) for finding in (*bad_icd(evidence), *no_icd(seen))]


def _devices_of(drivers: Sequence[OpenClDriver]) -> list[_DriverDevice]:
    """GPUs come first, so that `--device 0` is one wherever there is one."""
    found = [_DriverDevice(device, d, i) for d in drivers for i, device in enumerate(d.devices)]
    return sorted(found, key=lambda candidate: candidate.device.type != "gpu")


def _check(id: str, on: _DriverDevice, request: SmokeRequest) -> Finding:
    library = on.driver.icd.library
    job = DeviceJob(id, library, on.index, request.data)
    environ = activated(str(request.environment.prefix), os.environ)
    outcome = call_opencl(compute, job, library=library, patience=_PATIENCE, environ=environ)
    finding = _finding_of(id, outcome, on)
    if finding.status == "fail":
        printed = "\n".join([outcome.output, *(reply.text for reply in outcome.replies)])
        finding = pocl.explained(finding, printed, request.environment)
    return replace(
        finding,
        library=library if "/" in library else on.driver.path,
        device_type=_DEVICE_TYPES.get(on.device.type),
    )


def _finding_of(id: str, outcome: Outcome[DeviceReply], on: _DriverDevice) -> Finding:
    match outcome.replies:
        case [DeviceReply("right", summary)]:
            return Finding(id, "pass", summary)
        case [DeviceReply("wrong", summary)]:
            sentence = f"{on.driver.identity} computes wrong numbers on {on.device.name}"
            return Finding(id, "fail", summary, _avoid(sentence))
        case [DeviceReply("busy", error)]:
            summary = f"did not run: the device is busy or full (gpu-busy): {error}"
            return Finding(id, "skip", summary, "try again when other programs have left it")
        case [DeviceReply("error", error)]:
            summary = error
        case _:
            summary = f"the check {outcome.death}"
    fix = fix_for(outcome, _avoid(f"{on.driver.identity} cannot run a simple kernel"))
    summary = " ".join(summary.split())[:_LONGEST_MESSAGE]
    return Finding(id, "fail", summary, fix, measurements=killed_by(outcome.signal))


def _avoid(sentence: str) -> Steps:
    return lead("use another device (`--device`), or", tell_the_admin(sentence))
