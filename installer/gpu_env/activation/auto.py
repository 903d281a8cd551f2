"""Which installed environment a node takes. `modules/templates/auto.sh` must choose alike."""

from collections.abc import Sequence
from itertools import groupby

from gpu_env.model.environment import Environment
from gpu_env.model.errors import NoFitError
from gpu_env.model.families import Family
from gpu_env.model.host import Host
from gpu_env.model.plan import NO_KIND
from gpu_env.model.requirements import ANYTHING
from gpu_env.model.steps import Say, lead, ours
from gpu_env.model.versions import numbers
from gpu_env.resolver import fit
from gpu_env.resolver.ranking import best_installed
from gpu_env.resolver.verdict import unmet


def tiers(environments: Sequence[Environment]) -> list[list[Environment]]:
    """Those that hold CUDA, the most complete first."""

    def lacking(environment: Environment) -> int:
        return len(environment.plan.lacking)

    cuda = sorted(candidates(environments, "cuda"), key=lacking)
    return [list(tier) for _, tier in groupby(cuda, lacking)]


def candidates(environments: Sequence[Environment], family: Family) -> list[Environment]:
    """One family's, newest CUDA first, then the last installed. The input is oldest first."""
    members = [e for e in environments if e.plan.family == family and e.plan.kind != NO_KIND]
    return sorted(members, key=lambda environment: numbers(environment.plan.cuda or "0"))[::-1]


def choose(environments: Sequence[Environment], host: Host) -> tuple[Environment, str | None]:
    """The best fit for a node with an NVIDIA GPU, and a note where it is a second best."""
    place = best_installed(
        dict(enumerate(environment.plan for environment in environments)), ANYTHING, [host]
    )
    if place is not None:
        chosen = environments[place]
        if not fit.behind(chosen.plan, [host]):
            return chosen, None
        return chosen, (
            f"{chosen.name} is newer than {host.driver_name}, "
            "and runs under minor-version compatibility"
        )
    if opencl := candidates(environments, "opencl"):
        return opencl[0], f"no installed CUDA fits this node, so it takes {opencl[0].name}"
    cuda = candidates(environments, "cuda")
    reasons = [
        f"{environment.name}: {unmet(environment.plan, ANYTHING, [host])[0]}"
        for environment in cuda
    ]
    raise NoFitError(
        "no installed environment fits this node",
        cause="; ".join(reasons) or "none of them holds CUDA",
        hint=(
            *lead("on this node,", ours("install")),
            Say("`gpu-env resolve` shows which kind fits"),
        ),
    )
