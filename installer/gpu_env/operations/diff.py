"""`diff`: how two kinds, environments or lock files differ."""

import difflib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpu_env.catalog.kinds import load_catalog
from gpu_env.catalog.lock_file import read_lock
from gpu_env.model.errors import InputError
from gpu_env.model.host import Host
from gpu_env.model.manifest import Catalog
from gpu_env.model.plan import Plan, Wheel
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Choice
from gpu_env.prefix import layout, sites
from gpu_env.prefix.record import open_environment
from gpu_env.prefix.registry import installed
from gpu_env.resolver.choose import resolve
from gpu_env.system import machine
from gpu_env.vendors.nvidia import architectures


@dataclass(frozen=True)
class Side:
    label: str
    """Such as "kind cu118" or "lock pylock.toml"."""
    plan: Plan

    @property
    def size(self) -> int:
        return sum(wheel.size for wheel in self.plan.packages)

    @property
    def unpacked_size(self) -> int:
        return sum(wheel.room for wheel in self.plan.packages)


@dataclass(frozen=True)
class Pair:
    component: str
    a: Wheel | None
    b: Wheel | None
    """Of a component that is several archives, the first."""
    same: bool
    """Two builds of one version can differ in their files, or only in their tags."""


@dataclass(frozen=True)
class Only:
    """What one side has and the other lacks."""

    a: tuple[str, ...]
    b: tuple[str, ...]


@dataclass(frozen=True)
class Diff:
    a: Side
    b: Side
    components: tuple[Pair, ...]
    libraries: Only
    archs: Only

    @property
    def same(self) -> bool:
        """Whether both hold the same files."""
        return (
            all(pair.same for pair in self.components) and not self.libraries.a + self.libraries.b
        )


def compare(a: Side, b: Side) -> Diff:
    names = dict.fromkeys(wheel.component for side in (a, b) for wheel in side.plan.wheels)
    archs = _only(_archs(a.plan), _archs(b.plan))
    return Diff(
        a,
        b,
        components=tuple(_pair(name, a.plan, b.plan) for name in names),
        libraries=_only(_libraries(a.plan), _libraries(b.plan)),
        archs=Only(architectures.in_order(archs.a), architectures.in_order(archs.b)),
    )


def _pair(name: str, a: Plan, b: Plan) -> Pair:
    return Pair(name, a.wheel(name), b.wheel(name), a.payloads(name) == b.payloads(name))


def _libraries(plan: Plan) -> set[str]:
    kept = {name for w in plan.wheels for name in w.libraries if layout.destination(w, name)}
    return kept.union(plan.aliases)


def _archs(plan: Plan) -> Collection[str]:
    return (plan.support.archs or architectures.KNOWN) if plan.traits.has_cuda else ()


def _only(a: Collection[str], b: Collection[str]) -> Only:
    return Only(tuple(sorted(set(a).difference(b))), tuple(sorted(set(b).difference(a))))


def diff(a: str, b: str, manifests: Sequence[Path], reporter: Reporter) -> Diff:
    """A kind stands for its default wheels, on the other side's platform or else on this one."""
    catalog = load_catalog(manifests)
    sides = {name: _stored(name, catalog) for name in (a, b) if name.lower() not in catalog}
    platform = next((side.plan.platform for side in sides.values()), machine.platform())
    anywhere = Host(None, None, (), platform, None, label=platform)
    for name in (name for name in (a, b) if name not in sides):
        plan = resolve(catalog, [anywhere], Choice(kind=name, force=True))
        sides[name] = Side(f"kind {plan.kind}", plan)
        if prefix := installed().get(name):
            reporter.warn(
                f"comparing the kind {name}; for the environment of that name, give {prefix}"
            )
    return compare(sides[a], sides[b])


def _stored(reference: str, catalog: Catalog) -> Side:
    path, names = Path(reference), installed()
    if reference not in names and not path.exists():
        names |= sites.named(sites.reach())
    if reference in names or (reference and path.is_dir()):
        environment = open_environment(reference)
        return Side(f"environment {environment.name}", environment.plan)
    if reference and path.exists():
        return Side(f"lock {reference}", read_lock(path))
    near = difflib.get_close_matches(reference.lower(), [*catalog, *names], n=1)
    raise InputError(
        f"cannot compare {reference!r}",
        cause="it is not a kind, an environment or a file",
        hint=f"did you mean {near[0]}?" if near else "see `gpu-env kinds` and `gpu-env list`",
    )
