"""The one planner of the package commands in fixes. It tries each set before it prints it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from packaging.requirements import InvalidRequirement, Requirement

from gpu_env.fetch.retry import QUIET
from gpu_env.model.errors import GpuEnvError, InputError, NoFitError
from gpu_env.model.host import Host
from gpu_env.model.manifest import Catalog
from gpu_env.model.package_change import Interpreter, PackageChange
from gpu_env.model.program import Distribution
from gpu_env.model.project import Declared, Project
from gpu_env.model.request import Sources
from gpu_env.model.steps import Steps, has_command, run, say
from gpu_env.model.systems import SYSTEM, WINDOWS
from gpu_env.model.wording import listed
from gpu_env.operations.programs.conda_changes import through_conda
from gpu_env.operations.programs.project_reading import packages_folder
from gpu_env.operations.programs.table_changes import SUPPLIED_BY_EXEC, family, from_table, outgoing
from gpu_env.packages import table
from gpu_env.packages.answer import answer, solver_for
from gpu_env.packages.commands import source_options
from gpu_env.packages.indexes import Indexes
from gpu_env.packages.installers import Installer
from gpu_env.packages.pins import lacks_libraries, pins_for
from gpu_env.packages.pythons import allowed_pythons
from gpu_env.packages.solving import Solution, Solver
from gpu_env.programs.packages.table import package_named, packages
from gpu_env.resolver.toolkits import Toolkits

_AFRESH = ("--force-reinstall", "--no-deps")
_OF_A_CUDA = re.compile(r"-cu\d\d$")


@dataclass
class PackagePlanner:
    catalog: Catalog
    sources: Sources
    _known: list[tuple[PackageChange, Sequence[Host], Steps]] = field(default_factory=list)

    def __call__(self, change: PackageChange, hosts: Sequence[Host]) -> Steps:
        for earlier, its_hosts, steps in self._known:
            if its_hosts == hosts and (earlier == change or _covers(earlier, steps, change)):
                return steps
        try:
            steps = self._plan(change, hosts)
        except NoFitError as refusal:
            steps = say(
                f"no build that fits was found: {refusal.cause.rstrip('.')}; {refusal.hint}"
            )
        except GpuEnvError as error:
            steps = say(f"install {listed(change.wanted)} anew; {error.message}: {error.cause}")
        self._known.append((change, hosts, steps))
        return steps

    def _plan(self, change: PackageChange, hosts: Sequence[Host]) -> Steps:
        if by_conda := through_conda(change, self.catalog, hosts):
            return by_conda
        installer = Installer.of(change.interpreter)
        install = (*installer.install, *change.options)
        if change.aim == "restore":
            return (*installer.uninstall(change.gone), *run(*install, *_AFRESH, *change.wanted))
        if change.aim == "build":
            names = (Requirement(line).name for line in change.wanted)
            sources = [word for name in names for word in ("--no-binary", name)]
            build = (*install, *_AFRESH, "--no-cache-dir", *sources, *change.wanted)
            if change.interpreter.on_windows:
                return run(*build)
            return run("gpu-env", "exec", "--with", "compiler", "--", *build)
        indexes = Indexes(Project(), self.sources, QUIET)
        why = "no index was asked"
        rows = [packages()[name] for name in change.wanted if change.aim == "swap"]
        insteads = [row.instead_on_windows for row in rows if row.instead_on_windows]
        if insteads and SYSTEM == WINDOWS:
            return say(insteads[0])
        if change.interpreter.on_windows != (SYSTEM == WINDOWS):
            why = "Windows' wheels are not judged"
        elif any(row.command for row in rows):
            why = "no Python index has it"
        elif indexes.links or not indexes.offline:
            try:
                return self._resolved(change, hosts, installer)
            except GpuEnvError as error:
                if isinstance(error, NoFitError) and not indexes.offline:
                    raise
                why = why if indexes.offline else error.cause
        return from_table(change, installer, self.catalog, hosts, indexes.torch_root_to_print, why)

    def _resolved(self, change: PackageChange, hosts: Sequence[Host], tool: Installer) -> Steps:
        pythons = allowed_pythons(Project(), change.interpreter.minor)
        short = [name for name in change.wanted if name in table.short_names()]
        *preferred, last = _projects(change)
        with solver_for(last, self.sources, packages_folder(), QUIET) as solver:
            for project in preferred:
                with suppress(NoFitError, InputError):
                    solution = answer(solver, project, self.catalog, hosts, pythons, short)
                    if not solution.needs_compat and _is_for_gpu(change, solution):
                        return self._steps(change, solver, solution, hosts, tool)
            solution = answer(solver, last, self.catalog, hosts, pythons, short)
            if not _is_for_gpu(change, solution):
                raise NoFitError(
                    "no build fits",
                    cause=f"the indexes have {' '.join(change.wanted)} only for the CPU",
                    hint="use a machine with a newer driver, or another Python",
                )
            return self._steps(change, solver, solution, hosts, tool)

    def _steps(
        self,
        change: PackageChange,
        solver: Solver,
        solution: Solution,
        hosts: Sequence[Host],
        installer: Installer,
    ) -> Steps:
        releases, python = solution.releases, change.interpreter
        pins = pins_for(solver.resolver, solution, Toolkits(self.catalog, hosts))
        lines = {pin.project: pin.requirement for pin in pins}
        for declared in solution.project.requirements:
            name = declared.requirement.name
            lines.setdefault(name, f"{name}=={releases[name].version}")
        if change.aim == "add" and python.installed is None:
            # The user's own frameworks are unknown, and must stay as they are.
            asked = (Requirement(line).name for line in change.wanted)
            lines = {name: lines[name] for name in asked if name in lines}
        versions = {name: release.version for name, release in releases.items()}
        where = source_options(
            installer.tool, solution, solver.resolver.indexes, self.sources, False
        )
        steps = installer.uninstall([*outgoing(change, versions), *_twins(change, versions)])
        steps += run(*installer.install, *change.options, *lines.values(), *where)
        own = (releases[name] for name in lines)
        is_bare = change.aim == "swap" and any(
            lacks_libraries(release, solution) for release in own
        )
        return steps + (SUPPLIED_BY_EXEC if is_bare or solution.needs_compat else ())


def _covers(first: PackageChange, steps: Steps, later: PackageChange) -> bool:
    """A swap replaces a package with its companions, and a second fix for them would undo it."""
    if first.aim != "swap" or later.aim not in ("add", "restore"):
        return False
    rows = (package_named(Requirement(line).name) for line in later.wanted)
    is_the_same = all(row and row.name in first.wanted for row in rows)
    return is_the_same and has_command(steps) and first.interpreter == later.interpreter


def _twins(change: PackageChange, new: Mapping[str, str]) -> list[str]:
    """NVIDIA's wheels of the old CUDA whose files those of the new one would write over."""
    coming = {_OF_A_CUDA.sub("", name): name for name in new if _OF_A_CUDA.search(name)}
    installed = change.interpreter.installed or {}
    kept = {
        name
        for distribution in installed.values()
        if distribution.name not in new
        for name in distribution.requires
    }
    gone = []
    for name in filter(_OF_A_CUDA.search, installed.keys() - new.keys() - kept):
        if name.startswith("nvidia-") and (twin := coming.get(_OF_A_CUDA.sub("", name))):
            gone += [name, *([twin] if twin in installed else [])]
    return sorted(gone)


def _is_for_gpu(change: PackageChange, solution: Solution) -> bool:
    """An old pin may resolve to a release that has no build for the GPU."""
    for name in change.wanted if change.aim == "swap" else ():
        own = (solution.releases.get(project) for project in packages()[name].projects)
        if not any(
            release and not (release.build and release.build.device == "cpu") for release in own
        ):
            return False
    return True


def _projects(change: PackageChange) -> Iterator[Project]:
    """What to resolve, from what disturbs the environment least to what disturbs it most."""
    python = change.interpreter
    if change.aim == "add":
        wanted = {Requirement(line).name for line in change.wanted}
        frameworks = {name for row in packages().values() for name in row.projects}
        held = {
            distribution.name: f"{distribution.name}=={distribution.version}"
            for distribution in _installed(python)
            if distribution.name in frameworks - wanted
        }
        # An extension may not declare its PyTorch, and only a requirement chooses the index.
        rows = filter(None, map(package_named, wanted))
        extends = "torch" in held and any("torch" in (row.name, row.follows) for row in rows)
        yield _project([*change.wanted, *([held["torch"]] if extends else [])], [*held.values()])
        return
    versions = family(change)
    users = [
        distribution
        for distribution in _installed(python)
        if distribution.name not in versions
        and not distribution.requires.keys().isdisjoint(versions)
    ]
    limits = [
        f"{name}{user.requires[name]}"
        for user in users
        for name in versions
        if name in user.requires and package_named(user.name) is not package_named(name)
    ]
    if any(versions.values()):
        yield _project(_lines(versions), limits)
    free = _lines(dict.fromkeys(versions, ""))
    yield _project(free, limits)
    if limits:
        yield _project([*free, *(user.name for user in users)], ())


def _lines(versions: Mapping[str, str]) -> list[str]:
    return [
        f"{name}=={version.partition('+')[0]}" if version else name
        for name, version in versions.items()
    ]


def _installed(python: Interpreter) -> Sequence[Distribution]:
    return list((python.installed or {}).values())


def _project(lines: Sequence[str], limits: Sequence[str]) -> Project:
    project = Project(requirements=tuple(map(Declared, _requirements(lines))))
    return replace(project, constraints=tuple(_requirements(limits)))


def _requirements(lines: Sequence[str]) -> Iterator[Requirement]:
    """An installed project may have a version that no requirement can spell."""
    for line in lines:
        try:
            yield Requirement(line)
        except InvalidRequirement:
            yield Requirement(line.partition("=")[0])
