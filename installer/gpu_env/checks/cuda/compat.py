"""The check `compat`: the forward-compatibility driver runs PTX that the host's own refuses."""

import os
from collections.abc import Mapping
from dataclasses import replace

from gpu_env.checks.backend import SmokeRequest, on_each_device
from gpu_env.checks.cuda.compat_child import PtxJob, PtxResult, compute
from gpu_env.checks.cuda.libraries import PrefixLibraries
from gpu_env.checks.cuda.obstacles import obstacle_in
from gpu_env.checks.cuda.replies import MEND, ContextOpened
from gpu_env.checks.cuda.worker import no_reply
from gpu_env.compat import COMPAT
from gpu_env.compat import rules as compat
from gpu_env.compat.choice import (
    COMPAT_LIB,
    FAILED,
    USED,
    CompatChoice,
    choose_driver,
    without_compat,
)
from gpu_env.host import isolation
from gpu_env.host.driver import probe_driver
from gpu_env.model.environment import Environment
from gpu_env.model.finding import Finding, killed_by
from gpu_env.model.plan import Plan
from gpu_env.model.steps import otherwise, ours
from gpu_env.model.wording import listed
from gpu_env.prefix.variables import activated
from gpu_env.resolver import fit
from gpu_env.vendors.nvidia.ptx import newest_ptx
from gpu_env.vendors.nvidia.status_codes import FITTING_KIND, PTX_TOO_NEW

_PATIENCE = 6


def choose_afresh(environment: Environment) -> CompatChoice | None:
    """Comes before the other checks, whose children then take the same driver."""
    if not environment.plan.wheel(COMPAT):
        return None
    return choose_driver(str(environment.prefix), os.environ, fresh=True)


def plan_in_effect(plan: Plan, choice: CompatChoice | None) -> Plan:
    return plan if choice and choice.state == USED else compat.left_out(plan)


def findings(request: SmokeRequest, choice: CompatChoice | None) -> list[Finding]:
    plan = request.environment.plan
    if choice is None:
        return [Finding(COMPAT, "skip", "did not run: this environment has no compat")]
    if choice.state == FAILED:
        # Within its CUDA's major, the environment still computes on the node's own driver.
        lost = fit.misfit(compat.left_out(plan), request.host())
        return [Finding(COMPAT, "fail" if lost else "warn", choice.reason, FITTING_KIND)]
    if choice.state != USED:
        return [Finding(COMPAT, "skip", f"not in use: {choice.reason}")]
    if not (version := newest_ptx(plan.cuda or "0")):
        return [Finding(COMPAT, "skip", f"did not run: the PTX of CUDA {plan.cuda} is not known")]

    libraries = PrefixLibraries.of(request.environment)
    # Code from the driver's cache would not show that it compiles.
    env = activated(libraries.prefix, os.environ) | {"CUDA_CACHE_DISABLE": "1"}
    probe = probe_driver(env=env)
    if not (names := [device.name for device in probe.devices]):
        why = probe.failure or f"lists no GPU (status {probe.status})"
        summary, death = f"the driver {why}", killed_by(probe.signal)
        return [Finding(COMPAT, "fail", summary, MEND, probe.library, measurements=death)]
    visible = listed(f"{index} ({name})" for index, name in enumerate(names))
    chosen = request.chosen_devices(names, noun="GPU", visible=f"the visible GPUs are {visible}")
    labels = [f"{name} (GPU {index})" for index, name in enumerate(names)]
    return on_each_device(
        chosen, labels, lambda gpu: _on_gpu(request, PtxJob(libraries, gpu, version), env)
    )


def _on_gpu(request: SmokeRequest, job: PtxJob, env: Mapping[str, str]) -> list[Finding]:
    """The two children take turns, since a GPU may allow only one context."""
    results = []
    for variables in (env, without_compat(env)):
        outcome = isolation.call(compute, job, env=variables, patience=_PATIENCE)
        if ContextOpened() not in outcome.replies:
            return obstacle_in(outcome, request.host()).findings([COMPAT])
        if not (replies := outcome.replies_of(PtxResult)):
            return [no_reply(COMPAT, "the check", outcome)]
        results += replies
    return [replace(_judge(job, *results), library=results[0].library)]


def _judge(job: PtxJob, forward: PtxResult, own: PtxResult) -> Finding:
    ptx = f"PTX {job.version}"
    if not (forward.library or "").startswith(f"{job.libraries.prefix}/{COMPAT_LIB}/"):
        summary = f"{forward.library} answered, and not the forward-compatibility driver"
        return Finding(COMPAT, "fail", summary, otherwise("take it out of LD_PRELOAD", MEND))
    if forward.fault:
        return Finding(COMPAT, "fail", f"with {ptx}, {forward.fault}", MEND)
    computed = f"a kernel in {ptx} matches NumPy"
    if own.status != PTX_TOO_NEW:
        did = own.fault or "it computed too"
        summary = f"{computed}, but {own.library} was to refuse it with error 222, and {did}"
        return Finding(COMPAT, "warn", summary, ours("doctor"))
    summary = f"{computed}; the host's own {own.library} refuses it with error 222"
    return Finding(COMPAT, "pass", summary, device_type="gpu")
