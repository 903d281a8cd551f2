"""The packages that `sync` is to install: those of its lock while that serves, else a new set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gpu_env.model.errors import InputError, NoFitError
from gpu_env.model.host import Host
from gpu_env.model.manifest import Catalog
from gpu_env.model.project import Locked, Project
from gpu_env.model.release import Release
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import PackageOptions
from gpu_env.operations.programs.project_lock import WRITE_AGAIN, no_lock
from gpu_env.operations.programs.project_reading import minor_of
from gpu_env.packages.answer import Refusal, answer, changes_to_lock, remarks
from gpu_env.packages.installing import installed_in
from gpu_env.packages.lock_file import PackagesLock, inputs_of, place_of, with_projects_places
from gpu_env.packages.pins import torch_build_of
from gpu_env.packages.platforms import Platform
from gpu_env.packages.pythons import allowed_pythons, solve_freely
from gpu_env.packages.resolving import applying, archive_of, name_of, wheel_of
from gpu_env.packages.solving import Solution, Solver
from gpu_env.packages.venv_state import read_state
from gpu_env.programs.python import PythonEnvironment
from gpu_env.resolver import fit
from gpu_env.resolver.toolkits import Toolkits
from gpu_env.system import venvs
from gpu_env.system.projects import PACKAGES_LOCK


@dataclass(frozen=True)
class PackageSet:
    solver: Solver
    folder: Path
    venv: Path
    options: PackageOptions
    old: PackagesLock | None
    catalog: Catalog
    hosts: Sequence[Host]
    reporter: Reporter

    def kept(self, project: Project) -> Solution | None:
        """The lock's set, while it serves. With --locked, raises where it does not."""
        old, lock = self.old, self.folder / PACKAGES_LOCK
        if self.options.locked and not old:
            raise no_lock(lock)
        if not old or self.options.upgrade:
            return None
        releases = with_projects_places(old.releases, project.direct, self.folder)
        platform = Platform.of(self.hosts, old.python)
        solution = Solution(project, platform, releases, needs_compat=old.needs_compat)
        if not (why := self._objection(old, solution)):
            return solution
        if self.options.locked:
            raise NoFitError(
                f"{lock} does not serve this project on {fit.named(self.hosts)}",
                cause=why,
                hint=WRITE_AGAIN,
            )
        self.reporter.warn(f"{lock} is written again, since {why}")
        return None

    def _objection(self, old: PackagesLock, solution: Solution) -> str | None:
        platform = solution.platform
        if old.inputs != inputs_of(solution.project, self.folder):
            return "the project's requirements have changed"
        if old.platform != platform.name:
            return f"the lock is for {old.platform}, not {platform.name}"
        if old.python not in (pythons := self._pythons(solution.project)):
            return f"the lock is for Python 3.{old.python}, not 3.{pythons[0]}"
        for release in solution.releases.values():
            if release.file and release.file.is_wheel and not platform.best([release.file]):
                return f"{release} needs a newer glibc than 2.{platform.glibc}"
        toolkits = Toolkits(self.catalog, self.hosts)
        misfits = [] if self.options.force else self.solver.misfits(solution, toolkits)
        if misfits and old.needs_compat:
            with_compat = Toolkits(self.catalog, self.hosts, with_compat=True)
            misfits = misfits if self.solver.misfits(solution, with_compat) else []
        return misfits[0].text if misfits else None

    def resolved(self, project: Project, earlier: Solution | None = None) -> Solution:
        """`earlier` is what this command has installed so far."""
        pythons = [earlier.platform.python] if earlier else self._pythons(project)
        asked = replace(project, locked=(*project.locked, *self._preferred(project, earlier)))
        try:
            solution = answer(self.solver, asked, self.catalog, self.hosts, pythons)
        except Refusal as refusal:
            if not self.options.force:
                raise
            self.reporter.warn(f"{refusal.cause}; going on only because of --force")
            platform = Platform.of(self.hosts, pythons[0])
            solution = solve_freely(self.solver, asked, platform, pythons)
        solution = replace(solution, project=replace(solution.project, locked=project.locked))
        if not earlier:
            self._explain(solution)
        where = (solution.project, solution.platform, solution.pages)
        found = self.solver.resolver.with_files(list(solution.releases.values()), *where)
        releases = {
            name: replace(release, torch_build=torch_build_of(release, solution))
            for name, release in found.items()
        }
        sources = self._sources(project, solution.platform, earlier)
        return replace(solution, releases=releases | sources)

    def _explain(self, solution: Solution) -> None:
        changes = changes_to_lock(solution)
        for change in changes:
            self.reporter.warn(f"{change}. `uv sync` or `poetry install` would undo that")
        for name, misfit in () if changes else solution.passed_over.items():
            if (taken := solution.releases.get(name)) and taken.version != misfit.release.version:
                self.reporter.note(f"{misfit.text}, so using {taken.version}")
        for remark in remarks(solution):
            self.reporter.warn(remark)
        for name, release in solution.releases.items():
            if release.unjudged:
                self.reporter.warn(f"{name} was not judged before its download: {release.unjudged}")

    def _pythons(self, project: Project) -> list[int]:
        """A venv that we made may get another Python, though its own comes first."""
        own = PythonEnvironment.at(str(self.venv)).minor if venvs.is_venv(str(self.venv)) else None
        named = minor_of(self.options.python) if self.options.python else None
        if own and not read_state(self.venv).is_ours:
            if named not in (None, own):
                cause = f"{self.venv} has Python 3.{own}, and gpu-env did not make it"
                hint = "leave out --python, or name a new venv with --venv"
                raise InputError(f"cannot use Python 3.{named}", cause=cause, hint=hint)
            named = own
        first = (self.old and self.old.python, own)
        if self.old and self.old.python_pin == project.python_pin:
            project = replace(project, python_pin=None)  # It has had its say, or --python beat it.
        allowed = allowed_pythons(project, named)
        return sorted(allowed, key=lambda minor: [minor != preferred for preferred in first])

    def _preferred(self, project: Project, earlier: Solution | None) -> list[Locked]:
        """So that one new requirement moves nothing else."""
        versions: dict[str, str] = {}
        if earlier:
            versions = {name: release.version for name, release in earlier.releases.items()}
        elif not self.options.upgrade:
            versions = {name: own.version for name, own in installed_in(self.venv).items()}
            old = self.old.releases if self.old else {}
            versions |= {name: release.version for name, release in old.items()}
        theirs = {row.name for row in project.locked}
        kept = ((name, version) for name, version in versions.items() if name not in theirs)
        return [Locked(name, version) for name, version in kept if version[:1].isdecimal()]

    def _sources(
        self, project: Project, platform: Platform, earlier: Solution | None
    ) -> dict[str, Release]:
        """A repository stays at its locked commit. One with no name yet goes by its place."""
        before = earlier.releases if earlier else {}
        if self.old and not (earlier or self.options.upgrade):
            before = with_projects_places(self.old.releases, project.direct, self.folder)
        known = {release.direct: release for release in before.values() if release.direct}
        found = (
            known.get(direct)
            or archive_of(Release(direct.name or place_of(direct, self.folder), "", direct=direct))
            for direct in project.direct
            if platform.holds(direct.marker) and not wheel_of(direct)
        )
        return {release.name: release for release in found}


def lacking_in(venv: Path, project: Project, hosts: Sequence[Host]) -> set[str]:
    platform = Platform.of(hosts, PythonEnvironment.at(str(venv)).minor or 0)
    return set(map(name_of, applying(project, platform))).difference(installed_in(venv))
