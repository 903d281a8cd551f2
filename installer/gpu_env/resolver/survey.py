"""Which kinds fit."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpu_env.model.host import Host
from gpu_env.model.manifest import Catalog, Manifest
from gpu_env.model.plan import Plan
from gpu_env.model.requirements import WHOLE_KIND
from gpu_env.resolver import fit, refusals
from gpu_env.resolver.choose import cuda_kinds
from gpu_env.resolver.wheels import attempt, reach
from gpu_env.vendors.nvidia import architectures


@dataclass(frozen=True)
class KindFit:
    kind: str
    cuda: str | None
    fits: bool
    reason: str
    lacks_driver: bool
    """Whether it needs a driver, and none is known."""


def survey(catalog: Catalog, hosts: Sequence[Host]) -> list[KindFit]:
    """Whether each kind, with its default components, would install for these hosts."""
    refusals.check_one_platform(hosts)
    others = [manifest for manifest in catalog.values() if not manifest.traits.has_cuda]
    verdicts = []
    for manifest in (*cuda_kinds(catalog), *others):
        tried = attempt(manifest, hosts, WHOLE_KIND)
        reason = _how_well(manifest, tried.plan, hosts) if tried.fits else tried.problems[0]
        lacks_driver = manifest.traits.has_cuda and not fit.any_driver(hosts)
        verdicts.append(KindFit(manifest.kind, manifest.cuda, tried.fits, reason, lacks_driver))
    return verdicts


def _how_well(manifest: Manifest, plan: Plan, hosts: Sequence[Host]) -> str:
    if plan.traits.summary:
        return plan.traits.summary
    if older := fit.behind(plan, hosts):
        return (
            f"{plan.kind} is newer than the driver's CUDA {older[0].cuda}, "
            "and runs by minor-version compatibility"
        )
    if not fit.any_driver(hosts):
        floor = plan.support.min_driver
        return "no driver is known" + (
            f"; {plan.kind} needs driver {floor} or newer" if floor else ""
        )
    if fit.unchecked_gpus(hosts) and plan.support.archs:
        runs_on = architectures.spans(reach(manifest, hosts, WHOLE_KIND) or plan.support.archs)
        return (
            f"the driver supports {plan.kind}; the GPU is unknown, "
            f"and its compute capability must be {runs_on}"
        )
    return f"the driver and the GPU support {plan.kind} in full"
