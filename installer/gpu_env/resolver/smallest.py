"""The least that lets a program run: perhaps nothing, and compat where only that will do."""

from collections.abc import Sequence
from dataclasses import replace

from gpu_env.model.errors import NoFitError
from gpu_env.model.host import Host
from gpu_env.model.manifest import Catalog
from gpu_env.model.plan import NO_KIND, Plan
from gpu_env.model.request import Choice
from gpu_env.model.requirements import Requirements
from gpu_env.model.wording import listed
from gpu_env.resolver import verdict
from gpu_env.resolver.choose import plan_with_compat, resolve


def empty_plan(requirements: Requirements, hosts: Sequence[Host]) -> Plan | None:
    """The plan that holds nothing, where that serves."""
    plan = Plan(NO_KIND, "cuda", None, hosts[0].platform, ())
    if verdict.unmet(plan, requirements, hosts):
        return None
    reason = "nothing to download: the program needs no library of CUDA"
    if sources := dict.fromkeys(code.source for code in requirements.code if code.certain):
        reason = f"nothing to download: {listed(sources)} came with all the CUDA that is needed"
    return replace(plan, reason=reason, warnings=verdict.cautions(plan, requirements, hosts))


def resolve_or_add_compat(
    catalog: Catalog, hosts: Sequence[Host], choice: Choice, requirements: Requirements
) -> Plan:
    try:
        return resolve(catalog, hosts, choice, requirements)
    except NoFitError as refusal:
        if not (plan := plan_with_compat(catalog, hosts, choice, requirements)):
            raise
        note = f"adding NVIDIA's forward-compatibility driver (compat), because {refusal.cause}"
        return replace(plan, warnings=(note, *plan.warnings))
