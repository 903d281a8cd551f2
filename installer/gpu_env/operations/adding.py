"""`install --with X` adds to an environment, which keeps its kind and its versions."""

import os
from dataclasses import replace
from pathlib import Path

from gpu_env.catalog.kinds import load_catalog
from gpu_env.compat import COMPAT
from gpu_env.host.targets import describe
from gpu_env.model.environment import Environment
from gpu_env.model.errors import GpuEnvError, NoFitError
from gpu_env.model.plan import Plan
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Choice, Destination, Sources, Target
from gpu_env.model.requirements import ANYTHING
from gpu_env.operations import reinstall
from gpu_env.operations.plan import announce, make_plan
from gpu_env.prefix import record, registry, sites
from gpu_env.prefix.locate import default, locate
from gpu_env.resolver.options import AUTO
from gpu_env.resolver.verdict import unmet
from gpu_env.vendors.nvidia import static


def plan_addition(
    choice: Choice, target: Target, sources: Sources, where: Destination, reporter: Reporter
) -> tuple[Plan, Destination] | None:
    """None where the options add to no environment, and so choose afresh."""
    base = _base(choice, target, where)
    if base is None:
        return None
    is_named = bool(where.name or where.prefix) or choice.kind.strip().lower() != AUTO
    try:
        plan = make_plan(_following(base.plan, choice), target, sources)
    except NoFitError as refusal:
        if is_named:
            raise
        reporter.note(f"This is not added to {base.name}, because {refusal.cause}.")
        return None
    # Where the old versions do not fit, `build` refuses the change and names it.
    kept = reinstall.keeping_versions(base.plan, plan)
    if not choice.cudnn and not unmet(kept, ANYTHING, describe(target)):
        plan = kept
    reason = f"Adding to {base.name}, which keeps what it has; --replace starts afresh."
    announce(replace(plan, reason=reason), reporter)
    return plan, where if is_named else _place_of(base, where)


def _base(choice: Choice, target: Target, where: Destination) -> Environment | None:
    """The environment that the options name, or else the one in use."""
    added = [name.lower() for name in (*choice.only, *choice.extras)]
    if not (added and choice.names_components) or where.replace or choice.cuda or choice.binaries:
        return None
    kind = choice.kind.strip().lower()
    try:
        if where.prefix:
            prefix = os.path.abspath(os.path.expanduser(where.prefix))
        elif where.name or kind != AUTO:
            name = where.name or kind
            prefix = registry.reachable(name) or sites.named(sites.reach()).get(name, "")
        elif target != Target() or choice.cudnn or COMPAT in added:
            return None  # Each asks for a kind that suits it.
        else:
            prefix = locate(None) if os.environ.get("GPU_ENV") else default()
        base = record.load(Path(prefix)) if prefix else None
    except GpuEnvError:
        return None
    if not (base and base.plan.cuda and kind in (AUTO, base.plan.kind)):
        return None
    if choice.only and kind != AUTO and sites.holds(prefix):
        return None  # That describes a whole environment, and a small one.
    return base if base.plan.kind in list(load_catalog(choice.manifests)) else None


def _following(old: Plan, choice: Choice) -> Choice:
    """Only a named kind brings its default components.

    `static` covers every library of the environment, whichever of the two came first.
    """
    extras = choice.extras
    if static.STATIC in (*old.versions, *map(str.lower, (*choice.only, *extras))):
        extras += (static.STATIC, *(name for name in static.BUILDS if name in old.versions))
    only = choice.only or (choice.extras if choice.kind.strip().lower() == AUTO else ())
    return replace(choice, kind=old.kind, only=only, extras=extras)


def _place_of(base: Environment, where: Destination) -> Destination:
    """A site's environment is only read, so the user gets one of the same name."""
    prefix = str(base.prefix)
    if registry.reachable(base.name) == prefix or sites.holds(prefix):
        return replace(where, name=base.name)
    return replace(where, prefix=base.prefix) if os.access(prefix, os.W_OK) else where
