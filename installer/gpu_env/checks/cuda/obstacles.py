"""Why a GPU computed nothing: there is none, it is hidden or busy, or its driver is broken."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpu_env.checks.cuda.replies import DriverMissing, DriverRefused, GpusListed
from gpu_env.host.isolation import fix_for
from gpu_env.model.finding import Finding, killed_by
from gpu_env.model.host import Host
from gpu_env.model.plan import Plan
from gpu_env.model.steps import Remedy, Say, Set, lead, otherwise, ours, tell_the_admin
from gpu_env.model.systems import LINUX, SYSTEM, WINDOWS
from gpu_env.resolver.fit import misfit
from gpu_env.system.child import Outcome
from gpu_env.vendors.nvidia.status_codes import (
    FITTING_KIND,
    NO_DEVICE,
    PROHIBITED,
    STUB,
    explain_status,
)

_VISIBLE = "CUDA_VISIBLE_DEVICES"
_WHERE = {LINUX: ", such as in `srun --gres=gpu:1`,", WINDOWS: ","}[SYSTEM]
_ELSEWHERE = lead(f"on a machine with a GPU{_WHERE}", ours("smoke"))
_GET_THE_DRIVER = {
    LINUX: "in a container, start it with `--gpus all` or `--nv`",
    WINDOWS: "install NVIDIA's newest driver, and restart Windows",
}[SYSTEM]


@dataclass(frozen=True)
class Obstacle:
    reason: str
    fix: Remedy
    finding: Finding | None = None
    """None where there simply is no GPU, as on a login node."""

    def findings(self, ids: Sequence[str]) -> list[Finding]:
        """The cause, then a skip for each check that it stopped."""
        skips = [Finding(id, "skip", f"did not run: {self.reason}", self.fix) for id in ids]
        return [self.finding, *skips] if self.finding else skips


def obstacle_in(outcome: Outcome[Any], host: Host) -> Obstacle:
    """What kept a child from computing on its GPU."""
    if missing := outcome.replies_of(DriverMissing):
        return _no_library(missing[0].error, host)
    refused = outcome.replies_of(DriverRefused)
    if (refused and refused[0].status == NO_DEVICE) or GpusListed([]) in outcome.replies:
        return _no_device(host)
    if refused:
        return _refusal(refused[0], host)
    report = tell_the_admin("the NVIDIA driver does not start; please check nvidia-smi and dmesg")
    summary, death = f"the driver {outcome.failure}", killed_by(outcome.signal)
    fix = fix_for(outcome, report)
    return _named(Finding("driver-not-ready", "fail", summary, fix, measurements=death))


def wrong_kind(plan: Plan, host: Host) -> Finding | None:
    """Why these wheels cannot run on this host, which need not be the one that installed them."""
    views = {
        "host-unsupported": replace(host, gpus=(), driver=None, cuda=None),
        "driver-too-old": replace(host, gpus=()),
        "gpu-unsupported": host,
    }
    for id, view in views.items():
        if reason := misfit(plan, view):
            return Finding(id, "fail", reason, FITTING_KIND)
    return None


def _named(finding: Finding) -> Obstacle:
    return Obstacle(f"see {finding.id}", None, finding)


def _no_library(error: str, host: Host) -> Obstacle:
    if not host.gpus:
        return Obstacle("this host has no NVIDIA driver", _ELSEWHERE)
    summary = f"this host has {host.gpus[0].name}, but the driver's library does not load: {error}"
    fix = otherwise(_GET_THE_DRIVER, ours("doctor"))
    return _named(
        Finding("driver-missing", "fail" if _within_reach(host) else "warn", summary, fix)
    )


def _within_reach(host: Host) -> bool:
    """A container that was given no GPU, as in `docker build`, still sees the host's in /proc."""
    return bool(host.gpus and (os.path.exists("/dev/nvidiactl") or shutil.which("nvidia-smi")))


def _no_device(host: Host) -> Obstacle:
    if not host.gpus:
        return Obstacle("the driver sees no GPU", _ELSEWHERE)
    cause = explain_status(NO_DEVICE)
    if _VISIBLE not in os.environ:
        summary = f"{cause.cause}, although this host has {host.gpus[0].name}"
        fix = (Say("ask the scheduler for a GPU"), *lead("if you have one,", ours("doctor")))
        return _named(Finding(cause.id, "warn", summary, fix))
    summary = f"{_VISIBLE}={os.environ[_VISIBLE]!r} hides every GPU"
    fix = (Set(_VISIBLE, None), *lead("or", _ELSEWHERE))
    return _named(Finding(cause.id, "warn", summary, fix))


def _refusal(refused: DriverRefused, host: Host) -> Obstacle:
    status, library = refused.status, refused.library
    cause = PROHIBITED if refused.prohibited else explain_status(status)
    if cause.id == "gpu-busy":
        return _named(Finding(cause.id, "warn", cause.cause, cause.fix))
    summary = f"{cause.cause} (status {status} from {library})"
    if status == STUB and not _within_reach(host):  # Login nodes have stubs, for linking.
        stub = Finding(cause.id, "warn", summary, cause.fix, library)
        return Obstacle("this host has no NVIDIA driver", _ELSEWHERE, stub)
    return _named(Finding(cause.id, "fail", summary, cause.fix, library))
