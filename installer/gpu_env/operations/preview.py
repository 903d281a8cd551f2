"""What the installed environments do for each group of nodes, also after a driver upgrade."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gpu_env.activation.auto import choose
from gpu_env.host.targets import describe, with_driver
from gpu_env.model.environment import Environment
from gpu_env.model.errors import NoFitError
from gpu_env.model.host import Host
from gpu_env.model.request import Target
from gpu_env.model.versions import numbers
from gpu_env.resolver import fit
from gpu_env.vendors.nvidia.drivers import oldest_arch


@dataclass(frozen=True)
class Served:
    host: Host
    misfits: Mapping[str, str | None]
    """By name, why an environment cannot run there. One that cannot be judged is left out."""
    auto: str | None
    """The one that `auto` takes."""
    before: "Served | None" = None
    """The same with the driver that the nodes have now, where another was named."""

    @property
    def fitting(self) -> list[str]:
        return [name for name, misfit in self.misfits.items() if misfit is None]


def preview(environments: Sequence[Environment], target: Target) -> list[Served]:
    if not (target.files and target.driver):
        return [_served(environments, host) for host in describe(target)]
    return [
        replace(
            _served(environments, with_driver(host, target.driver)),
            before=_served(environments, host),
        )
        for host in describe(replace(target, driver=None))
    ]


def _served(environments: Sequence[Environment], host: Host) -> Served:
    dropped, has_driver = _dropped_gpu(host), fit.any_driver([host])
    misfits = {}
    for environment in environments:
        plan = environment.plan
        reason = (dropped if plan.cuda else None) or fit.misfit(plan, host)
        if reason or plan.traits.computes_on_cpu or (plan.cuda and has_driver):
            misfits[environment.name] = reason
    try:
        auto = choose(environments, host)[0].name if has_driver and not dropped else None
    except NoFitError:
        auto = None
    return Served(host, misfits, auto)


def _dropped_gpu(host: Host) -> str | None:
    oldest = numbers(oldest_arch(host.driver))
    for gpu in host.gpus:
        if gpu.arch and numbers(gpu.arch) < oldest:
            return f"{host.driver_name} no longer drives {fit.gpu_name(gpu)}"
    return None
