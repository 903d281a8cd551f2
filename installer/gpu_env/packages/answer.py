"""From a project to the set that fits its hosts, or to a short refusal."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from gpu_env.model.errors import GpuEnvError, InputError, NoFitError
from gpu_env.model.host import Host
from gpu_env.model.manifest import Catalog
from gpu_env.model.project import Declared, Project
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Sources
from gpu_env.model.systems import WINDOWS, system_of
from gpu_env.model.wording import listed
from gpu_env.packages import table, torch_builds
from gpu_env.packages.indexes import Indexes
from gpu_env.packages.known_builds import KnownBuilds
from gpu_env.packages.nearest import Nearest, bounds_near, nearest
from gpu_env.packages.platforms import Platform
from gpu_env.packages.pythons import solve_freely
from gpu_env.packages.resolving import (
    NoSolution,
    Releases,
    Resolver,
    applying,
    locked_versions,
    name_of,
)
from gpu_env.packages.solving import Solution, Solver
from gpu_env.packages.uv import Uv
from gpu_env.programs.packages.facts import stays_on_cpu
from gpu_env.programs.packages.table import package_named, packages
from gpu_env.resolver import fit
from gpu_env.resolver import releases as judge
from gpu_env.resolver.releases import Misfit
from gpu_env.resolver.toolkits import Toolkits
from gpu_env.system.scratch import private_folder

_MOST_SHOWN = 6


class Refusal(NoFitError):
    """No set meets both the requirements and the machine."""


@contextmanager
def solver_for(
    project: Project, sources: Sources, cache: Path, reporter: Reporter
) -> Iterator[Solver]:
    indexes = Indexes(project, sources, reporter)
    with private_folder() as scratch:
        uv = Uv(indexes, project.uv_options, scratch)
        resolver = Resolver(uv, KnownBuilds(cache, indexes))
        try:
            yield Solver(resolver, reporter)
        finally:
            indexes.stop.set()
            resolver.pool.shutdown(cancel_futures=True)


def answer(
    solver: Solver,
    project: Project,
    catalog: Catalog,
    hosts: Sequence[Host],
    pythons: Sequence[int],
    short: Sequence[str] = (),
) -> Solution:
    """`short` are names that stand for their build for the GPU. Raises NoAnswer or NoFitError."""
    platform, toolkits = Platform.of(hosts, pythons[0]), Toolkits(catalog, hosts)
    own = applying(project, platform)
    indexes = solver.resolver.indexes
    named = filter(None, (indexes.for_requirement(d.index) for d in own if d.index))
    indexes.check(name_of(own[0]) if own else "pip", [*indexes.links, *indexes.searched, *named])
    if system_of(platform.name) == WINDOWS:
        rows = {name: package_named(name) for name in short}
        short = [name for name, row in rows.items() if not (row and row.instead_on_windows)]
    if not torch_builds.amd_archs(hosts):
        for name in table.names("never-plain"):
            plain = [d for d in own if name_of(d) == name]
            if plain and name not in short and not any(d.requirement.extras for d in plain):
                short = [*short, name]
        for cuda_major in reversed(toolkits.fitting_majors()) if short else ():
            if "jax" in short and not _has_plug_in(solver, own, cuda_major, platform, pythons):
                continue
            with suppress(NoSolution):
                spelt = _with_long_names(project, short, cuda_major)
                found = _fitting(solver, solve_freely(solver, spelt, platform, pythons), toolkits)
                if found and _serves(found.releases, short, cuda_major):
                    return found
    certain = [name for name in short if name != "jax"]
    project = _with_long_names(project, certain, max(toolkits.fitting_majors(), default=12))
    try:
        free = solve_freely(solver, project, platform, pythons)
    except NoSolution as error:
        platforms = [replace(platform, python=python) for python in pythons]
        raise _contradiction(error, solver, project, platforms, toolkits) from None
    found = _fitting(solver, free, toolkits)
    with_compat = Toolkits(catalog, hosts, with_compat=True)
    if not found and set(with_compat.fitting_majors()).difference(toolkits.fitting_majors()):
        found = solver.fitting(free, with_compat)
    if found:
        return found
    pinned = {name_of(d) for d in applying(project, free.platform) if d.requirement.specifier}
    misfits = sorted(solver.misfits(free, toolkits), key=lambda m: m.release.name not in pinned)
    platforms = list(dict.fromkeys([free.platform, platform]))
    near = nearest(solver, project, platforms, toolkits, free.releases, misfits[0])
    raise _refusal(f"the requirements do not fit {fit.named(hosts)}", misfits, free, near)


def _has_plug_in(
    solver: Solver,
    own: Sequence[Declared],
    cuda_major: int,
    platform: Platform,
    pythons: Sequence[int],
) -> bool:
    """JAX's plug-in is numbered as JAX is, and its older releases have none on PyPI."""
    bounds = [d.requirement.specifier for d in own if name_of(d) == "jax"]
    name, indexes = f"jax-cuda{cuda_major}-plugin", solver.resolver.indexes
    versions = (
        v for python in pythons for v in indexes.wheels_of(name, replace(platform, python=python))
    )
    return any(all(version in bound for bound in bounds) for version in versions)


def _fitting(solver: Solver, free: Solution, toolkits: Toolkits) -> Solution | None:
    """A locked release that is too old moves to the nearest that fits, and not to the newest."""
    project, locked = free.project, locked_versions(free.project, free.platform)
    for misfit in solver.misfits(free, toolkits)[:1]:
        if misfit.needs_newer and misfit.release.name in locked:
            for bound in bounds_near(solver, misfit, free.platform, toolkits):
                near = replace(project, constraints=(*project.constraints, bound))
                if found := solver.fitting(replace(free, project=near), toolkits):
                    return replace(found, project=project)
    return solver.fitting(free, toolkits)


def remarks(solution: Solution) -> list[str]:
    """What was put in for a plain name, and what will stay on the CPU."""
    releases = solution.releases
    added = [d.requirement for d in solution.project.requirements if not d.file]
    system = system_of(solution.platform.name)
    on_cpu = {
        name: f"{releases[name]} will use no GPU: {row.instead_on_windows}"
        for name, row in packages().items()
        if name in releases and stays_on_cpu(row, releases[name].public, system)
    }
    lines = list(on_cpu.values())
    for name in (name for name in table.names("never-plain") if name not in on_cpu):
        row = packages()[name]
        if releases.keys().isdisjoint(row.projects):
            if any(name_of(d) == name for d in applying(solution.project, solution.platform)):
                lines.append(
                    f"{releases[name]} will use no GPU: no build for CUDA that fits was found"
                )
        elif solution.project.files:
            own = (requirement for requirement in added if package_named(requirement.name) is row)
            lines += [f"taking {build} for plain {name}, as its build for the GPU" for build in own]
    return lines


def changes_to_lock(solution: Solution) -> list[str]:
    """A sentence, where the set differs from the project's own lock."""
    project, releases = solution.project, solution.releases
    locked = locked_versions(project, solution.platform)
    both = (release for name, release in releases.items() if name in locked)
    changed = [release for release in both if release.version != locked[release.name]]
    if not (project.lock and changed):
        return []
    changed.sort(key=lambda release: (release.name != "torch", not release.build))
    words = [f"{r.name} {locked[r.name]} becomes {r.version}" for r in changed[:_MOST_SHOWN]]
    words += [f"{len(changed) - len(words)} more change"] if changed[_MOST_SHOWN:] else []
    misfits = list(solution.passed_over.values())
    why = misfits[0].text if misfits else "it does not meet the requirements"
    return [f"{project.lock.name} is not kept as it is, since {why}: {listed(words)}"]


def _with_long_names(project: Project, short: Sequence[str], cuda_major: int) -> Project:
    lines = {name: table.short_names()[name].format(major=cuda_major) for name in short}
    kept = [d for d in project.requirements if name_of(d) not in lines or name_of(d) == "jax"]
    bounds = {name_of(d): d.requirement.specifier for d in project.requirements}
    more = (Declared(Requirement(f"{line}{bounds.get(name, '')}")) for name, line in lines.items())
    return replace(project, requirements=(*kept, *more))


def _serves(releases: Releases, short: Sequence[str], cuda_major: int) -> bool:
    """A release that lacks the extra for this major installs with only a warning."""
    rows = filter(None, map(package_named, short))
    is_there = all(not releases.keys().isdisjoint(row.projects) for row in rows)
    by_major = any("{major}" in table.short_names()[name] for name in short)
    return is_there and not (by_major and min(judge.sole_majors(releases), default=99) < cuda_major)


def _contradiction(
    error: NoSolution,
    solver: Solver,
    project: Project,
    platforms: Sequence[Platform],
    toolkits: Toolkits,
) -> GpuEnvError:
    if absent := re.search(r"(\S+) was not found in the (package registry|provided)", error.cause):
        close = difflib.get_close_matches(absent[1], [*packages(), *table.short_names()], n=1)
        return InputError(
            f"unknown package {absent[1]}",
            cause="no wheelhouse has it, and --offline rules out the indexes"
            if solver.resolver.indexes.offline
            else "no index lists it",
            hint=f"did you mean {close[0]}?"
            if close
            else "check its name, or name its index with --index-url; a file goes after -r",
        )
    platform, near = platforms[0], nearest(solver, project, platforms, toolkits, {}, None)
    return Refusal(
        f"the requirements cannot be met for Python 3.{platform.python}",
        cause=error.cause,
        hint=_hint(near, platform) if near else error.hint,
    )


def _refusal(
    message: str, misfits: Sequence[Misfit], free: Solution, near: Nearest | None
) -> Refusal:
    culprit = misfits[0].release
    asked = {name_of(d): d for d in applying(free.project, free.platform)}
    cause = misfits[0].text
    if holder := _holder(culprit.name, free.releases, asked, near.lines if near else ()):
        cause += f"; {holder} requires it"
    hint = f"no set near these was found: loosen the pins around {culprit.name}, or leave it out"
    hint = misfits[0].hint or hint
    return Refusal(message, cause=cause, hint=_hint(near, free.platform) if near else hint)


def _holder(
    name: str, releases: Releases, asked: Mapping[str, Declared], changed: Sequence[str]
) -> str | None:
    """The line of the user's that holds a package at its version, where that is not its own."""
    if name in asked and asked[name].requirement.specifier:
        return None
    names = {Requirement(line).name for line in changed}
    parents = (asked[parent].requirement for parent in releases[name].parents if parent in asked)
    pinned = [parent for parent in parents if parent.specifier and parent.name in names]
    return str(pinned[0]) if pinned else None


def _hint(near: Nearest, asked: Platform) -> str:
    def some(words: Sequence[str]) -> str:
        more = len(words) - _MOST_SHOWN
        return " ".join(words[:_MOST_SHOWN]) + (f" and {more} more" if more > 0 else "")

    python = near.solution.platform.python
    parts = [f"has {some(near.lines)}"] if near.lines else []
    if libraries := [name for name in near.dropped if name.startswith(("nvidia", "cuda"))]:
        parts.append("pins none of NVIDIA's wheels")
    if others := [name for name in near.dropped if name not in libraries]:
        parts.append(f"leaves out {some(others)}")
    if python != asked.python:
        parts.append(f"is for Python 3.{python}")
    return f"the nearest set that fits {listed(parts or ['takes PyTorch from another index'])}"
