"""Which of the plans that serve is the best, be they new or installed.

`activation/modules/templates/auto.sh` must choose alike, where nothing is required.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from gpu_env.compat import COMPAT
from gpu_env.compat import rules as compat
from gpu_env.model.host import Host
from gpu_env.model.plan import NO_KIND, Plan
from gpu_env.model.requirements import Requirements
from gpu_env.model.versions import numbers
from gpu_env.resolver import fit
from gpu_env.resolver.verdict import unmet
from gpu_env.vendors.nvidia import static

Key = TypeVar("Key")


def best(plans: Iterable[Plan], requirements: Requirements, hosts: Sequence[Host]) -> Plan | None:
    """Of plans that serve. Where two are as good, the later one is taken.

    1. The most complete, where it is not known which components will be used.
    2. One that every driver supports in full, and then without compat unless that is asked for.
    3. Where `static` is asked for, one that has more of the static libraries.
    4. For an unknown GPU and known components, one that serves more of the GPUs that it may be.
    5. The newest CUDA; but of those that are newer than a driver, the oldest.
    """
    is_known = bool(requirements.components) and not requirements.with_default
    avoids_compat = is_known and COMPAT not in requirements.components

    def merit(plan: Plan) -> tuple[object, ...]:
        completeness = 0 if is_known else -len(plan.lacking)
        cuda = numbers(plan.cuda or "0")
        if fit.behind(plan, hosts):
            return completeness, False, [-number for number in cuda]
        is_plain = not (avoids_compat and compat.is_used_by_any(plan, hosts))
        chances = fit.chances(plan, hosts) if is_known or requirements.with_default else 0
        is_static = static.STATIC in requirements.components
        gaps = static.gaps(plan.versions, plan.usual) if is_static else []
        return completeness, True, is_plain, -len(gaps), chances, cuda

    return max(reversed([*plans]), key=merit, default=None)


def best_installed(
    plans: Mapping[Key, Plan], requirements: Requirements, hosts: Sequence[Host]
) -> Key | None:
    """`plans` are oldest first. Those without CUDA count only where their kind is asked for."""
    serving = {
        key: plan
        for key, plan in plans.items()
        if plan.kind != NO_KIND and (plan.traits.has_cuda or requirements.kind)
        if not unmet(plan, requirements, hosts)
    }
    chosen = best(serving.values(), requirements, hosts)
    return next((key for key in reversed(serving) if serving[key] is chosen), None)
