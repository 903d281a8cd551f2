"""What `recipes.toml` says."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from gpu_env.model.families import Family
from gpu_env.model.manifest import Candidate
from gpu_env.model.versions import major, numbers
from gpu_env.vendors.nvidia.architectures import served_by


@dataclass(frozen=True)
class Recipe:
    kind: str
    family: Family = "cuda"
    cuda: str | None = None
    toolkit: str | None = None
    held: str | None = None
    pins: Mapping[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Archives:
    """A component that is not a wheel. `recipes.toml` explains the keys."""

    component: str
    kinds: Sequence[str]
    conda: Sequence[str] = ()
    solve: bool = False
    without: Sequence[str] = ()
    glibc: str = "2.28"
    nvidia: Sequence[dict[str, object]] = ()
    requires: Sequence[str] = ()
    platforms: Sequence[str] = ("linux-x86_64", "linux-aarch64")


@dataclass(frozen=True)
class Limit:
    wheels: str
    min_arch: str = "0"
    only_archs: Sequence[str] = ()
    not_archs: Sequence[str] = ()
    min_driver: str | None = None
    requires: Sequence[str] = ()
    brings: Sequence[str] = ()
    not_platforms: Sequence[str] = ()

    def covers(self, component: str, version: str) -> bool:
        subject = Requirement(self.wheels)
        return subject.name == component and version in subject.specifier

    def narrow(
        self, candidate: Candidate, toolkit: tuple[str, ...], offered: Sequence[Candidate]
    ) -> Candidate:
        wheel = candidate.wheel
        if not self.covers(wheel.component, wheel.version):
            return candidate
        served = served_by(toolkit)
        excluded = served_by(tuple(self.not_archs))
        allowed = served_by(tuple(self.only_archs)) if self.only_archs else served
        archs = tuple(
            arch
            for arch in candidate.only_archs or served
            if numbers(arch) >= numbers(self.min_arch) and arch in allowed
            if arch not in excluded
        )
        if not archs:
            raise ValueError(f"the limits leave {wheel.filename} no GPU")
        beside = {c.wheel.component for c in offered if {*c.platforms} >= {*candidate.platforms}}
        brought = [name for name in self.brings if name in beside]
        return replace(
            candidate,
            only_archs=archs if archs != served else (),
            min_driver=self.min_driver or candidate.min_driver,
            requires=tuple(dict.fromkeys([*candidate.requires, *self.requires, *brought])),
        )


@dataclass(frozen=True)
class Recipes:
    components: list[str]
    default: Mapping[str, list[str]]
    archs: Mapping[str, str]
    limits: list[Limit]
    kinds: list[Recipe]
    archives: Sequence[Archives] = ()

    def archs_of(self, cuda: str) -> tuple[str, ...]:
        reached = [release for release in self.archs if numbers(release) <= numbers(cuda)]
        return tuple(self.archs[max(reached, key=numbers)].split())

    def platforms_without(self, component: str, version: str) -> set[str]:
        rows = (limit for limit in self.limits if limit.covers(component, version))
        return {platform for limit in rows for platform in limit.not_platforms}

    def default_of(self, cuda: str) -> list[str]:
        return self.default[str(major(cuda))]


def read_recipes(path: Path) -> Recipes:
    data = tomllib.loads(path.read_text(encoding="utf-8"))
    limits = [Limit(**_as_arguments(row)) for row in data.pop("limits", [])]
    shared = data.pop("pins", {})
    kinds = [_with_shared(Recipe(kind, **row), shared) for kind, row in data.pop("kinds").items()]
    archives = [spelt for row in data.pop("archives", []) for spelt in _spelt_out(row)]
    return Recipes(**data, limits=limits, kinds=kinds, archives=archives)


def _spelt_out(row: dict[str, Any]) -> list[Archives]:
    if by_kind := row.pop("conda-by-kind", None):
        return [Archives(**row, kinds=key.split(), conda=specs) for key, specs in by_kind.items()]
    return [Archives(**row)]


def _with_shared(recipe: Recipe, by_major: Mapping[str, Mapping[str, list[str]]]) -> Recipe:
    shared = by_major.get(str(major(recipe.cuda)), {}) if recipe.cuda else {}
    return replace(recipe, pins={**shared, **recipe.pins})


def _as_arguments(row: Mapping[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in row.items()}
