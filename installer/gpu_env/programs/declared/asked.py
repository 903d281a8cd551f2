"""What a project asks for on Linux, once its lock, constraints and overrides are applied."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpu_env.model.project import Project
from gpu_env.model.systems import SYSTEM
from gpu_env.model.versions import leading_numbers
from gpu_env.programs import markers
from gpu_env.programs.declared import entries

_T = TypeVar("_T")
_PYPI = "https://pypi.org/simple"


@dataclass(frozen=True)
class Asked:
    """All that the files say of one project, on Linux."""

    name: str
    versions: SpecifierSet
    extras: frozenset[str] = frozenset()
    origin: str = ""
    """The index, the file or the label of the build, where one is fixed."""

    def __str__(self) -> str:
        return f"{self.name}{self.versions}"


def public(versions: SpecifierSet) -> SpecifierSet:
    """Without a local label such as +cu126, which names a build and not a version."""
    return SpecifierSet(",".join(str(specifier).partition("+")[0] for specifier in versions))


def asked_here(project: Project, machine: str) -> list[Asked]:
    def by_name(
        rows: Iterable[_T], key: Callable[[_T], tuple[str, Marker | None]]
    ) -> dict[str, list[_T]]:
        """The rows of each name, for the newest Python on which any of them applies."""
        grouped = defaultdict(list)
        for row in rows:
            grouped[canonicalize_name(key(row)[0])].append(row)
        found: dict[str, list[_T]] = {}
        for name, rivals in grouped.items():
            by_python = ([r for r in rivals if markers.holds(key(r)[1], on)] for on in pythons)
            found[name] = next(filter(None, by_python), [])
        return found

    pythons = [markers.on(SYSTEM, machine, minor) for minor in _minors(project)]
    declared = by_name(project.requirements, lambda d: (d.requirement.name, d.requirement.marker))
    direct = by_name(project.direct, lambda d: (d.name or "", d.marker))
    locked = by_name(project.locked, lambda row: (row.name, row.marker))
    constraints = by_name(project.constraints, lambda r: (r.name, r.marker))
    overrides = by_name(project.overrides, lambda r: (r.name, r.marker))

    asked = {}
    for name in dict.fromkeys([*declared, *locked]):
        rows, pins = declared.get(name, []), locked.get(name, [])
        if not rows and (name in declared or not pins):
            continue
        versions = SpecifierSet()
        own = overrides.get(name) or [row.requirement for row in rows]
        for requirement in (*own, *constraints.get(name, ())):
            versions &= requirement.specifier
        index = next((row.index for row in rows if row.index), "")
        # A lock that the requirements have outgrown is resolved again.
        pins = [pin for pin in pins if versions.contains(pin.version, prereleases=True)]
        if pins:
            pin = max(pins, key=lambda pin: (pin.index == index, Version(pin.version)))
            versions, index = SpecifierSet(f"=={pin.version}"), index or pin.index or _PYPI
        extras = frozenset(extra for row in rows for extra in entries.extras_of(row))
        asked[name] = Asked(name, versions, extras, index)
    for name, places in direct.items():
        if places and (wheel := entries.wheel_at(places[0].location)):
            extras = frozenset(places[0].extras)
            asked[name] = Asked(name, SpecifierSet(f"=={wheel[1]}"), extras, places[0].location)
    return list(asked.values())


def _minors(project: Project) -> list[int]:
    """Of the Pythons that the project allows, the newest first."""
    if project.python_pin:
        return [leading_numbers(project.python_pin)[1]]
    every = list(reversed(markers.ANY_PYTHON))
    patches = range(30)
    allowed = [m for m in every if any(project.python.filter(f"3.{m}.{p}" for p in patches))]
    return allowed or every
