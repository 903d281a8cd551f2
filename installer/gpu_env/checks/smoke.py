"""Prove an environment: run its checks, and keep a receipt."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from gpu_env.checks import receipts
from gpu_env.checks.backend import Backend, SmokeRequest
from gpu_env.checks.health import IDS as HEALTH_IDS
from gpu_env.checks.proof import computing_devices
from gpu_env.host.detect import detect_host
from gpu_env.model.environment import Environment
from gpu_env.model.errors import InputError
from gpu_env.model.families import Family
from gpu_env.model.finding import SIGNAL, Finding, any_failed
from gpu_env.model.steps import Run, lead, ours
from gpu_env.model.wording import listed
from gpu_env.prefix.names import env_option
from gpu_env.prefix.record import open_environment
from gpu_env.system import limits
from gpu_env.system.native import filing
from gpu_env.system.prefixes import generation_of
from gpu_env.system.threads import Pool, frugal_numpy

NOTHING_COMPUTED = 5

_OF_ONE_ENVIRONMENT = (("gpu-env", "smoke"), ("gpu-env", "verify"))


def _cuda() -> Backend:
    from gpu_env.checks.cuda.run import BACKEND

    return BACKEND


def _opencl() -> Backend:
    from gpu_env.checks.opencl.run import BACKEND

    return BACKEND


_BACKENDS: dict[Family, Callable[[], Backend]] = {"cuda": _cuda, "opencl": _opencl, "cpu": _opencl}
"""Each is slow to import, and has no use for the other."""


@frugal_numpy()
def smoke(
    environment: Environment,
    *,
    only: Sequence[str] = (),
    device: str | None = None,
    data: Path | None = None,
    health: bool = False,
) -> list[Finding]:
    """Run the checks in `only`, or all, on the devices that match `device`, or on all.

    Those of `health` speak of the node and not of the environment, so no receipt keeps them.
    """
    backend = _BACKENDS[environment.plan.family]()
    _refuse_unknown(only, [*backend.check_ids, *HEALTH_IDS], environment)
    known = [id for id in backend.check_ids if id not in backend.unmentioned(environment.plan)]
    if data and (invalid := _check_data(data)):
        return [invalid]
    of_health = [id for id in HEALTH_IDS if id in only] or (list(HEALTH_IDS) if health else [])
    ids = [id for id in only if id not in HEALTH_IDS] if only else known

    generation = generation_of(environment.prefix)
    with Pool() as pool:
        host = pool.submit(detect_host).result
        request = SmokeRequest(environment, ids, device, data, host)
        # First, since the other checks would make a GPU look busy.
        measured = _health(replace(request, ids=of_health)) if of_health else []
        findings = backend.run(request) if ids else []
    if any_failed([*findings, *measured]) and generation_of(environment.prefix) != generation:
        again = open_environment(str(environment.prefix))  # An install has replaced its files.
        return smoke(again, only=only, device=device, data=data, health=health)
    findings = [_excused(finding, environment) for finding in findings]
    if ids:
        all_checks = set(ids) >= set(known)
        receipts.record(
            environment, host(), findings, all_checks=all_checks, all_devices=not device
        )
    findings += (_excused(finding, environment) for finding in measured)
    return [addressed(finding, environment) for finding in findings]


def _health(request: SmokeRequest) -> list[Finding]:
    from gpu_env.checks.health.run import run_health  # It imports NumPy.

    return run_health(request)


def exit_code(findings: Sequence[Finding], *, cpu_ok: bool) -> int:
    if any_failed(findings):
        return 1
    computed = computing_devices(findings, ("gpu", "cpu") if cpu_ok else ("gpu",))
    return 0 if computed else NOTHING_COMPUTED


def _excused(finding: Finding, environment: Environment) -> Finding:
    """A check that a `ulimit` stopped says nothing of the environment."""
    if finding.id == "gpu-busy" and (cap := limits.behind("out of memory")):
        return replace(finding, summary=f"{finding.summary}; or else {cap} stopped the driver")
    was_killed = SIGNAL in finding.measurements
    limit = finding.status == "fail" and limits.behind(finding.summary, was_killed=was_killed)
    # The loader has the same words for a disk that allows no programs.
    if not limit or not filing.allows_programs(environment.prefix):
        return finding
    summary = f"did not finish under {limit}: {finding.summary}"
    fix = lead("raise that limit or start a job, and", ours("smoke"))
    return replace(finding, status="skip", summary=summary, fix=fix)


def addressed(finding: Finding, environment: Environment) -> Finding:
    """Make the commands in a fix name this environment, which need not be the default one."""
    steps = list(finding.steps)
    for place, step in enumerate(steps):
        if isinstance(step, Run) and step.argv[:2] in _OF_ONE_ENVIRONMENT:
            steps[place] = Run((*step.argv, *env_option(environment)))
    return replace(finding, fix=tuple(steps))


def _refuse_unknown(only: Sequence[str], known: Sequence[str], environment: Environment) -> None:
    for name in only:
        if name not in known:
            near = difflib.get_close_matches(name, known, n=1)
            raise InputError(
                f"{environment.name} has no check named {name}",
                cause=f"its checks are {listed(known)}",
                hint=f"did you mean --only {near[0]}?" if near else "name one of those with --only",
            )


def _check_data(folder: Path) -> Finding | None:
    from gpu_env.checks.mnist.digits import load_digits

    try:
        load_digits(folder)
    except InputError as error:
        return Finding("data-invalid", "fail", f"{error.message}: {error.cause}", error.steps)
    return None
