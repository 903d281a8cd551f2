"""Installing a project's packages in a staged venv, until what is there holds together."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpu_env.checks.frameworks.imports import import_findings
from gpu_env.model.errors import NoFitError
from gpu_env.model.finding import Finding
from gpu_env.model.program import Distribution
from gpu_env.model.project import Declared, Project
from gpu_env.model.release import GpuBuild
from gpu_env.model.wording import listed
from gpu_env.operations.programs.venv_updater import VenvUpdater
from gpu_env.operations.programs.workload import Workload
from gpu_env.packages.installing import installed_in
from gpu_env.packages.resolving import applying, name_of
from gpu_env.packages.solving import Solution
from gpu_env.packages.sources import required_by
from gpu_env.packages.venv_state import read_state
from gpu_env.programs.python import record_rows
from gpu_env.resolver import own_code
from gpu_env.system import machine
from gpu_env.system.commands import run_program
from gpu_env.system.native import places
from gpu_env.system.threads import Pool
from gpu_env.system.venvs import site_folders

_MOST_ROUNDS = 8
_MANY_CORES = 8
_UNUSED = "/torch/(testing/_internal|_inductor|_dynamo|onnx|distributed|include)/"


@dataclass
class PackageSync:
    updater: VenvUpdater
    prove: bool

    def __post_init__(self) -> None:
        self.packages, self.stage = self.updater.packages, self.updater.stage
        self._resolver, self._reporter = self.packages.solver.resolver, self.packages.reporter
        self.imports: Mapping[str, Finding] = {}

    def run(self, project: Project) -> tuple[Solution, Workload]:
        """Some things show only once a package is here: its kernels, or what a source requires."""
        kept = self.packages.kept(project)
        solution = kept or self.packages.resolved(project)
        is_bounded = read_state(self.stage.path).is_ours  # What was added there shapes no lock.
        for _ in range(_MOST_ROUNDS):
            if not kept and self._lacks_torch_to_build(solution):
                project = _requiring(project, [Requirement("torch")])
                solution = self.packages.resolved(project, solution)
            solution = self.updater.install(solution)
            if not kept and (more := self._unmet(solution)):
                project = _requiring(project, more)
                solution = self.packages.resolved(project, solution)
                continue
            if not (kept or is_bounded) and (bounds := self._broken_neighbours(solution)):
                is_bounded = True
                if better := self._sparing(project, solution, bounds):
                    project, solution = (
                        replace(project, constraints=better.project.constraints),
                        better,
                    )
                    continue
            workload = self._inspected()
            better = None if kept else self._without_misfits(project, solution, workload)
            if not (kept or better) and (unfit := self._unfit_extensions(solution, workload)):
                project = replace(project, constraints=(*project.constraints, *unfit))
                better = self._without(project, solution)
            if not better:
                for owner, bound in self._broken_neighbours(solution):
                    self._reporter.warn(f"{owner}, which you installed, requires {bound}")
                return solution, workload
            solution = better
        cause = f"the installed packages still conflicted after {_MOST_ROUNDS} tries"
        raise NoFitError("cannot settle the packages", cause=cause, hint="pin their versions")

    def _inspected(self) -> Workload:
        """Meanwhile spare cores compile PyTorch's Python, which is half of its first import."""
        path, updater, cores = self.stage.path, self.updater, machine.core_count()
        is_due = self.prove and cores >= _MANY_CORES and path != self.stage.venv
        folders = (Path(site_dir, "torch") for site_dir in site_folders(str(path)))
        torch = [f for f in folders if f.is_dir() and not (f / "__pycache__").exists()]
        with Pool(1) as meanwhile:
            if is_due and torch:
                compile_all = [
                    "-I",
                    "-m",
                    "compileall",
                    "-qq",
                    "-j",
                    str(min(cores, 16)),
                    "-x",
                    _UNUSED,
                ]
                meanwhile.submit(
                    run_program, [places.python_of(path), *compile_all, str(torch[0])], 60
                )
            return Workload.of([path], updater.choice, updater.target)

    def _lacks_torch_to_build(self, solution: Solution) -> bool:
        if "torch" in solution.releases:
            return False
        sources = [release for release in solution.releases.values() if release.is_source]
        trees = self._resolver.pool.map(self.updater.tree, sources)
        return any(tree and tree.builds_with_torch for tree in trees)

    def _unmet(self, solution: Solution) -> list[Requirement]:
        """What the folders and repositories require, unless the set was resolved with all of it."""
        built = [
            r
            for r in solution.releases.values()
            if r.is_source and r.direct and not r.direct.flattened
        ]
        present = installed_in(self.stage.path) if built else {}
        known = {str(declared.requirement) for declared in solution.project.requirements}
        found = (
            requirement
            for release in built
            if release.direct
            for requirement in required_by(
                present[release.name], release.direct.extras, solution.platform
            )
        )
        own = {release.name for release in solution.releases.values() if release.direct}
        return [r for r in found if str(r) not in known and canonicalize_name(r.name) not in own]

    def _broken_neighbours(self, solution: Solution) -> list[tuple[str, Requirement]]:
        """What the venv's other packages require, and the set does not give them."""
        others = [
            d for name, d in installed_in(self.stage.path).items() if name not in solution.releases
        ]
        return [
            (str(other), bound)
            for other in others
            for bound in required_by(other, (), solution.platform)
            if (own := solution.releases.get(canonicalize_name(bound.name)))
            and not bound.specifier.contains(own.version, prereleases=True)
        ]

    def _sparing(
        self, project: Project, solution: Solution, bounds: Sequence[tuple[str, Requirement]]
    ) -> Solution | None:
        more = (Requirement(f"{bound.name}{bound.specifier}") for _, bound in bounds)
        try:
            bounded = replace(project, constraints=(*project.constraints, *more))
            return self.packages.resolved(bounded, solution)
        except NoFitError:
            return None  # The project's own requirements come first.

    def _without_misfits(
        self, project: Project, solution: Solution, workload: Workload
    ) -> Solution | None:
        """The kernels of a large binary lie too deep to read before its download."""
        asked = set(map(name_of, applying(project, solution.platform)))
        is_certain, names = False, []
        for code in workload.lacking.code if not solution.needs_compat else ():
            found = (own for host in workload.hosts for own in own_code.obstacles([code], host))
            if all(obstacle.id != own_code.GPU for obstacle in found):
                continue
            installed = workload.programs[0].distributions
            owners = (own.name for own in installed if _modules_of(own).intersection(code.modules))
            release = next(filter(None, map(solution.releases.get, owners)), None)
            if not (release and release.file and release.file.is_wheel):
                continue
            if code.certain or release.name in asked:
                build = replace(release.build or GpuBuild(), cubins=code.cubins, ptx=code.ptx)
                self._resolver.learn(release.file, build)
                is_certain |= code.certain
                names.append(str(release))
        if not names or self.packages.options.force:
            return None
        self._reporter.note(f"{listed(names)} has no kernels for this GPU, so resolving again")
        try:
            return self.packages.resolved(project, solution)
        except NoFitError:
            if is_certain:
                raise
            return None  # The program may well never run those kernels.

    def _unfit_extensions(self, solution: Solution, workload: Workload) -> list[Requirement]:
        """Constraints against the wheels that do not load with this PyTorch."""
        program = workload.programs[0]
        self.imports = (
            import_findings(places.python_of(self.stage.path), program) if self.prove else {}
        )
        failed = {name for name, finding in self.imports.items() if finding.status == "fail"}
        owners = (own for own in program.distributions if failed.intersection(_modules_of(own)))
        releases = filter(None, (solution.releases.get(own.name) for own in owners))
        return [Requirement(f"{r.name}!={r.version}") for r in releases if not r.is_source]

    def _without(self, project: Project, solution: Solution) -> Solution | None:
        cause = next(found.summary for found in self.imports.values() if found.status == "fail")
        if self.packages.options.force:
            return None
        self._reporter.note(f"{cause}; resolving again")
        try:
            return self.packages.resolved(project, solution)
        except NoFitError:
            hint = "allow other versions of that package or of torch; --force installs it anyway"
            raise NoFitError("the packages do not load together", cause=cause, hint=hint) from None


def _modules_of(distribution: Distribution) -> set[str]:
    return {re.split("[/.]", row[0])[0] for row in record_rows(distribution.folder)}


def _requiring(project: Project, more: Sequence[Requirement]) -> Project:
    return replace(project, requirements=(*project.requirements, *map(Declared, more)))
