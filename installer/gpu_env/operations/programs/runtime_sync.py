"""The part of `sync` that locks, installs and links the runtime that a venv lacks."""

from dataclasses import dataclass, replace
from pathlib import Path

from gpu_env.activation.link import link, unlink
from gpu_env.activation.uses import uses_of
from gpu_env.model.errors import NoFitError
from gpu_env.model.plan import NO_KIND, Plan
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Choice, Destination, PackageOptions, Sources, Target
from gpu_env.model.wording import listed
from gpu_env.operations.build import build
from gpu_env.operations.install import Installation
from gpu_env.operations.lock import leak_warning, locked_text
from gpu_env.operations.plan import announce
from gpu_env.operations.programs.ownership import name_for, project_environments
from gpu_env.operations.programs.project_lock import WRITE_AGAIN, no_lock, write_lock
from gpu_env.operations.programs.project_venv import foreign_links
from gpu_env.operations.programs.workload import Workload
from gpu_env.packages.staging import Stage
from gpu_env.prefix import names, registry, use_records
from gpu_env.prefix.project_environment import find_pointer, pointer_text, pointers
from gpu_env.prefix.workspace import hold_home
from gpu_env.resolver import fit
from gpu_env.system import files, venvs
from gpu_env.system.projects import LOCK, PACKAGES_LOCK
from gpu_env.toolchain.planning import lock_cautions


@dataclass(frozen=True)
class Job:
    project: Path
    choice: Choice
    target: Target
    sources: Sources
    where: Destination
    options: PackageOptions
    prove: bool
    reporter: Reporter


def sync_runtime(
    job: Job,
    venv: Path,
    workload: Workload,
    in_lock: Plan | None,
    stage: Stage | None = None,
    packages_text: str | None = None,
) -> tuple[Installation, bool]:
    """Also says whether the lock was written. A staged venv goes in once its runtime is there."""
    project, reporter, options = job.project, job.reporter, job.options
    lock = project / LOCK
    plan = None if options.upgrade else _kept(workload, lock, in_lock, options.locked, reporter)
    plan = plan or workload.smallest_plan()
    announce(plan, reporter)
    if leak := leak_warning(lock):
        reporter.warn(leak)
    stays = in_lock and _same(in_lock, plan) and (options.locked or not leak)
    text = None if stays else locked_text(plan, job.sources, reporter)
    # Until the pointer is written, another project could choose the same name.
    with hold_home(reporter):
        foreign = foreign_links(venv, project) if venvs.is_venv(str(venv)) else []
        where = _destination(project, job.where, reporter)
        sources = replace(job.sources, programs=(stage.path if stage else venv, project))
        environment, downloaded = build(plan, where, sources, reporter)
        if stage:
            stage.commit()
        prefix = str(environment.prefix)
        if packages_text:
            write_lock(project / PACKAGES_LOCK, packages_text)
        if text:
            write_lock(lock, text)
        _point(project, prefix, reporter)
        if plan.wheels:
            link(venv, prefix, reporter)
            if foreign and prefix not in foreign:
                reporter.warn(f"{venv} was linked to {foreign[0]}, and no longer is")
        elif foreign:
            reporter.note(f"{venv} lacks nothing, and stays linked to {foreign[0]}")
        elif unlink(venv):
            reporter.note(f"{venv} is no longer linked, since it lacks nothing")
    return Installation(environment, downloaded, (), plan.warnings), text is not None


def _point(project: Path, prefix: str, reporter: Reporter) -> None:
    pointer = Path(find_pointer(registry.home(), str(project))[0])
    files.make_folders(pointer.parent)
    files.write_text(pointer, pointer_text(str(project), prefix), flush=True)
    use_records.record(use_records.PROJECT, project, [prefix], reporter)


def _kept(
    workload: Workload, lock: Path, plan: Plan | None, locked: bool, reporter: Reporter
) -> Plan | None:
    """The plan in the lock, while it serves."""
    if plan is None:
        if locked:
            raise no_lock(lock)
        return None
    hosts = workload.hosts
    lacking = [name for name in workload.requirements.aliases if name not in plan.aliases]
    why = workload.shortfall(plan) or (lacking and f"the lock lacks the library name {lacking[0]}")
    if not why:
        reason = f"{plan.kind} is locked in {lock}"
        if plan.kind == NO_KIND:
            reason = workload.smallest_plan().reason
        cautions = (*workload.cautions(plan), *lock_cautions(plan, hosts))
        return replace(plan, reason=reason, warnings=cautions)
    if locked:
        raise NoFitError(
            f"{lock} does not serve this project on {fit.named(hosts)}",
            cause=why,
            hint=WRITE_AGAIN,
        )
    reporter.warn(f"{lock} is written again, since {why}")
    return None


def _same(first: Plan, second: Plan) -> bool:
    def essence(plan: Plan) -> object:
        return plan.kind, plan.platform, {w.sha256 for w in plan.wheels}, dict(plan.aliases)

    return essence(first) == essence(second)


def _destination(project: Path, where: Destination, reporter: Reporter) -> Destination:
    """The project's own environment follows its lock. Any other is replaced only on request."""
    if where.name or where.prefix:
        return replace(where, as_default=False)
    others = pointers(registry.home())
    if own := others.pop(str(project), None):
        sharers = [other for other, prefix in others.items() if names.same_place(prefix, own)]
        sharers = list(dict.fromkeys([*sharers, *_moved_away(project, own, reporter)]))
        made = project_environments()
        if own in made and sharers:
            reporter.warn(
                f"{project} gets an environment of its own, since {listed(sharers)} shared "
                f"{made[own]} with it; run `gpu-env sync` there too"
            )
        elif own in made:
            return Destination(made[own], replace=True, as_default=False)
        elif not sharers and _is_vacant(Path(own)):
            return Destination(Path(own).name, as_default=False)
    return Destination(name_for(str(project), "gpu"), as_default=False)


def _moved_away(project: Path, own: str, reporter: Reporter) -> list[str]:
    """The projects that were synced at this path, and whose venvs are still linked."""
    moved = []
    for use in uses_of([Path(own)], with_jobs=False)[Path(own)]:
        folder = Path(use.path).parent
        is_elsewhere = use.kind == use_records.VENV and not use.doubt and folder != project
        if is_elsewhere and (folder / LOCK).is_file():
            # Its record has this project's path, and is about to be replaced.
            use_records.record(use_records.VENV, Path(use.path), [own], reporter)
            moved.append(str(folder))
    return moved


def _is_vacant(prefix: Path) -> bool:
    is_in_home = names.same_place(prefix, names.link_of(prefix.name))
    return is_in_home and prefix.name not in registry.installed_here()
