"""`sync`: make a project's venv, install and lock its packages and its runtime, and prove both."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gpu_env.catalog.kinds import load_catalog
from gpu_env.host.driver import probe_driver
from gpu_env.model.environment import Environment
from gpu_env.model.errors import InputError
from gpu_env.model.host import Host
from gpu_env.model.plan import Plan
from gpu_env.model.prefix_paths import slashed
from gpu_env.model.project import Project
from gpu_env.model.request import PackageOptions
from gpu_env.model.steps import Say, lead, ours
from gpu_env.operations.install import Installation
from gpu_env.operations.plan import advising
from gpu_env.operations.programs.package_set import PackageSet, lacking_in
from gpu_env.operations.programs.package_sync import PackageSync
from gpu_env.operations.programs.project_lock import (
    locked_packages,
    locked_plan,
    no_lock,
)
from gpu_env.operations.programs.project_reading import packages_folder, read_for
from gpu_env.operations.programs.project_venv import (
    existing_venv,
    is_of_project,
    no_venv,
    place_for_venv,
)
from gpu_env.operations.programs.runtime_sync import Job, sync_runtime
from gpu_env.operations.programs.venv_updater import VenvUpdater
from gpu_env.operations.programs.workload import Workload
from gpu_env.packages.answer import solver_for
from gpu_env.packages.lock_file import PackagesLock, inputs_of, lock_text
from gpu_env.packages.solving import Solution
from gpu_env.packages.sources import source_files
from gpu_env.packages.staging import staged
from gpu_env.packages.venv_state import read_state
from gpu_env.prefix import registry
from gpu_env.prefix.project_environment import find_pointer
from gpu_env.programs.declared.folders import nothing_in, project_files
from gpu_env.programs.formats import NATIVE
from gpu_env.resolver.toolkits import Toolkits
from gpu_env.system import machine
from gpu_env.system.native import places
from gpu_env.system.prefixes import inside, signs_of_change
from gpu_env.system.projects import LOCK, PACKAGES_LOCK, PROJECT_FILES
from gpu_env.system.threads import Pool, import_meanwhile

__all__ = ["Job", "Synced", "sync"]


@dataclass(frozen=True)
class Synced:
    installation: Installation
    locks: Mapping[Path, bool]
    """Each, and whether it was written. The runtime's is last."""
    venv: Path
    resolved: Mapping[str, str]
    """The version of each package, where `sync` installs them."""
    basis: Sequence[str] = ()
    """The files that this result rests on."""


def sync(job: Job, named_venv: Path | None, hosts: Sequence[Host]) -> Synced:
    job = replace(job, target=job.target.known_as(hosts))
    options, folder = job.options, job.project
    old = locked_packages(folder / PACKAGES_LOCK, upgrade=options.upgrade)
    if old and not (options.listings or options.extras):
        listings = _remembered(old, folder, options)
        options = replace(options, listings=listings, extras=old.extras)
    venv = existing_venv(folder, named_venv)
    is_own = venv and is_of_project(venv, folder, named_venv)
    has_files = is_own or options.listings or project_files(folder)
    if not (venv or has_files):
        raise no_venv(folder, named_venv, nothing_in(folder))
    in_lock = locked_plan(folder / LOCK, upgrade=options.upgrade)
    is_asked = options.in_any_venv or (venv and read_state(venv).is_ours)
    if venv and not is_asked and (is_own or not has_files):
        return _runtime_alone(job, venv, in_lock)

    catalog = load_catalog(job.choice.manifests)
    taken = old.taken if old and not options.upgrade else ()
    project = read_for(
        Toolkits(catalog, hosts), options.listings or [folder], options.extras, taken
    )
    if venv and not is_asked:
        if project.conda or not lacking_in(venv, project, hosts):
            return _runtime_alone(job, venv, in_lock)
        venv = None
    _check_project(project, hosts)
    if options.locked and not in_lock:
        raise no_lock(folder / LOCK)
    venv = venv or place_for_venv(folder, named_venv)
    for note in project.notes:
        job.reporter.note(note)
    if (folder / "setup.py").is_file() and all(d.location != str(folder) for d in project.direct):
        job.reporter.note("setup.py is not run; a line `-e .` among the requirements installs it")
    return _with_packages(replace(job, options=options), project, venv, hosts, old, in_lock)


def _remembered(old: PackagesLock, folder: Path, options: PackageOptions) -> tuple[Path, ...]:
    paths = tuple(folder / name for name in old.listings)
    if (lost := [path for path in paths if not path.is_file()]) and not options.upgrade:
        raise InputError(
            f"cannot read {lost[0]}",
            cause=f"{PACKAGES_LOCK} remembers it from an earlier -r, and it is gone",
            hint="name the files again with -r, or forget it with --upgrade",
        )
    return tuple(path for path in paths if path not in lost)


def _with_packages(
    job: Job,
    project: Project,
    venv: Path,
    hosts: Sequence[Host],
    old: PackagesLock | None,
    in_lock: Plan | None,
) -> Synced:
    folder, options, catalog = job.project, job.options, load_catalog(job.choice.manifests)
    with (
        Pool(1) as meanwhile,
        solver_for(project, job.sources, packages_folder(), job.reporter) as solver,
        staged(venv, job.reporter) as stage,
    ):
        driver = meanwhile.submit(probe_driver)
        import_meanwhile("gpu_env.operations.programs.sync_proof")
        packages = PackageSet(solver, folder, venv, options, old, catalog, hosts, job.reporter)
        updater = VenvUpdater(packages, stage, job.choice, job.target, job.sources)
        work = PackageSync(updater, job.prove)
        solution, workload = work.run(project)
        text = _packages_text(project, solution, options, folder, old)
        binaries = list(map(stage.final, _files_of(workload)))
        done, is_written = sync_runtime(job, venv, workload, in_lock, stage, text)
    from gpu_env.operations.programs.sync_proof import proven

    done = replace(
        done, downloaded_bytes=done.downloaded_bytes + updater.installer.downloaded_bytes
    )
    done = proven(job, done, workload, venv, work.imports, bool(driver.result().devices))
    locks = {folder / PACKAGES_LOCK: text is not None, folder / LOCK: is_written}
    resolved = {name: release.version for name, release in sorted(solution.releases.items())}
    basis = [*binaries, *map(str, _inputs(job, project, venv, done.environment))]
    return Synced(done, locks, venv, resolved, basis)


def _inputs(job: Job, project: Project, venv: Path, environment: Environment) -> Iterator[object]:
    """Beside the venv's binaries, the files after whose change there is something to do."""
    names = (LOCK, PACKAGES_LOCK, *PROJECT_FILES, ".python-version")
    yield from (*project.files, *(job.project / name for name in names), places.python_of(venv))
    yield from (*job.target.files, *job.choice.manifests)
    yield from (path for direct in project.direct for path in source_files(direct))
    libraries = (path for path in environment.files if NATIVE.named.search(path))
    yield from (inside(environment.prefix, path) for path in libraries)
    yield from signs_of_change(environment.prefix)
    yield find_pointer(registry.home(), str(job.project))[0]


def _runtime_alone(job: Job, venv: Path, in_lock: Plan | None) -> Synced:
    from gpu_env.operations.programs.sync_proof import proven

    _check_options(job.options, venv)
    with advising(job.choice, job.target, job.sources):
        workload = Workload.of([venv], job.choice, job.target)
        if not workload.programs[0].frameworks and project_files(job.project):
            job.reporter.note(
                f"gpu-env did not make {venv}, so its packages stay; `gpu-env sync --packages` "
                "installs the project's"
            )
        done, is_written = sync_runtime(job, venv, workload, in_lock)
    return Synced(proven(job, done, workload, venv), {job.project / LOCK: is_written}, venv, {})


def _check_options(options: PackageOptions, venv: Path) -> None:
    if options.listings or options.extras or options.python:
        raise InputError(
            f"will not change the packages of {venv}",
            cause="gpu-env did not make it, and -r, --extra and --python are about its packages",
            hint="add --packages, or name a new venv with --venv",
        )


def _check_project(project: Project, hosts: Sequence[Host]) -> None:
    if project.conda:
        raise InputError(
            f"cannot install from {project.conda.file}",
            cause="its packages are conda's, which gpu-env does not install",
            hint="`gpu-env advise .` names the CUDA that fits; then make the environment with "
            "conda or pixi, activate it, and run `gpu-env sync`",
        )
    if hosts[0].platform != machine.platform():
        raise InputError(
            f"cannot install packages for {hosts[0].platform} here",
            cause=f"a venv on this machine runs {machine.platform()}",
            hint=(
                *lead("on that machine,", ours("sync")),
                Say("`gpu-env advise .` works from any"),
            ),
        )


def _packages_text(
    project: Project,
    solution: Solution,
    options: PackageOptions,
    folder: Path,
    old: PackagesLock | None,
) -> str | None:
    """None where the lock stays as it is."""
    if old and not solution.free:
        return None
    lock = PackagesLock(
        inputs_of(project, folder),
        solution.platform.name,
        solution.platform.python,
        solution.releases,
        tuple(slashed(os.path.relpath(path, folder)) for path in options.listings),
        options.extras,
        tuple(name for name in project.extras if name not in options.extras),
        solution.needs_compat,
        project.python_pin,
    )
    return lock_text(lock, folder)


def _files_of(workload: Workload) -> list[str]:
    program = workload.programs[0]
    paths = (*(load.root for load in program.loads), *(copy.path for copy in program.copies))
    return [*paths, *(f"{site_dir}/*.dist-info" for site_dir in program.site_dirs)]
