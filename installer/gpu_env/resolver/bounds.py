"""Version bounds, and where an exact pin gives way to a later version."""

import functools
from dataclasses import replace
from typing import TYPE_CHECKING

from packaging.version import InvalidVersion

from gpu_env.model.plan import Plan
from gpu_env.model.requirements import Bound, Requirements
from gpu_env.model.wording import listed

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet

_PATCHES = range(10)


def broken(requirements: Requirements, component: str | None, version: str) -> Bound | None:
    """The first bound that rules a version out. A toolkit's release stands for its patches."""
    versions = [version] if component else [f"{version}.{patch}" for patch in _PATCHES]
    for bound in requirements.bounds:
        if bound.component != component:
            continue
        allowed = _allowed(bound, requirements.exact_pins)
        try:
            if not any(allowed.filter(versions, prereleases=True)):
                return bound
        except InvalidVersion:
            continue
    return None


@functools.cache
def _allowed(bound: Bound, exact_pins: bool) -> "SpecifierSet":
    """A pin names what a program was built with, and NVIDIA keeps later minors compatible."""
    from packaging.specifiers import SpecifierSet  # Slow to import, and most plans have no bound.

    if exact_pins:
        return SpecifierSet(bound.versions)
    parts = []
    for specifier in SpecifierSet(bound.versions):
        if specifier.operator == "==" and not specifier.version.endswith("*"):
            first, *rest = specifier.version.partition("+")[0].split(".")
            parts.append(f">={'.'.join([first, *rest[:1]])},=={first}.*")
        else:
            parts.append(str(specifier))
    return SpecifierSet(",".join(parts))


def unpinned(plan: Plan, requirements: Requirements) -> list[str]:
    """Says which exact pins the plan meets only with another version."""
    exact = replace(requirements, exact_pins=True)
    versions = dict([(None, plan.cuda or "0"), *plan.versions.items()])
    missed = {}
    for name, version in versions.items():
        bound = broken(exact, name, version)
        if bound and not broken(requirements, name, version):
            missed[name] = bound
    if not missed:
        return []
    (name, first), *others = missed.items()
    more = f"; the same goes for {listed(other or 'CUDA' for other, _ in others)}" if others else ""
    return [
        f"{first.source}, but gets {name or 'CUDA'} {versions[name]}, "
        f"which has the same major version and should be compatible{more}"
    ]
