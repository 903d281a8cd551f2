"""From what the user asked for to a plan. Only the advice in a refusal may use the network."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path

from gpu_env.catalog.kinds import load_catalog
from gpu_env.catalog.manifest_file import read_manifest
from gpu_env.host.targets import describe
from gpu_env.model.errors import InputError, NoFitError
from gpu_env.model.host import Host
from gpu_env.model.plan import Plan
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Choice, Sources, Target
from gpu_env.model.requirements import ANYTHING, WHOLE_KIND, BuildsDoNotFit, Requirements
from gpu_env.model.steps import has_command, otherwise
from gpu_env.model.systems import require, system_of
from gpu_env.resolver import fit
from gpu_env.resolver.choose import resolve
from gpu_env.resolver.survey import KindFit, survey
from gpu_env.resolver.verdict import unmet
from gpu_env.toolchain.planning import lock_cautions, plan_with_toolchain

_NO_INDEX = Sources(offline=True)


def make_plan(choice: Choice, target: Target, sources: Sources = _NO_INDEX) -> Plan:
    catalog, hosts = load_catalog(choice.manifests), describe(target)
    check_options(choice, hosts)
    with advising(choice, target.known_as(hosts), sources):
        requirements = _of_binaries(choice)
        plan = plan_with_toolchain(
            lambda wanted: resolve(catalog, hosts, wanted, requirements), catalog, hosts, choice
        )
    return naming_its_manifest(plan, choice)


def check_options(choice: Choice, hosts: Sequence[Host]) -> None:
    for name, host in product((*choice.only, *choice.extras), hosts):
        require(name.lower(), system_of(host.platform))


def naming_its_manifest(plan: Plan, choice: Choice) -> Plan:
    """Where a project's manifest pins the files, "verified" means only that they are its files."""
    project = choice.from_project
    for path in choice.manifests:
        if project and path in project.values and read_manifest(path).kind == plan.kind:
            warning = f"{plan.kind} is pinned by {path}, which {project.file} names"
            if plan.kind in list(load_catalog()):
                warning += f", in place of gpu-env's own {plan.kind}"
            return replace(plan, warnings=(warning, *plan.warnings))
    return plan


@contextmanager
def advising(choice: Choice, target: Target, sources: Sources = _NO_INDEX) -> Iterator[None]:
    """Where a program's packages are refused, put first the steps to builds that fit."""
    try:
        yield
    except BuildsDoNotFit as refusal:
        from gpu_env.operations.programs.package_planner import PackagePlanner  # Slow to import.

        swap, refusal.swap = refusal.swap, None
        if swap and fit.any_driver(hosts := describe(target)):
            steps = PackagePlanner(load_catalog(choice.manifests), sources)(swap, hosts)
            if has_command(steps):
                refusal.hint = otherwise(steps, refusal.steps)
        raise


def list_kinds(target: Target, manifests: Sequence[Path] = ()) -> list[KindFit]:
    return survey(load_catalog(manifests), describe(target))


def _of_binaries(choice: Choice) -> Requirements:
    if not choice.binaries:
        return WHOLE_KIND
    # The ELF reader is slow to import, and most plans do without it.
    from gpu_env.programs.inspection import inspect_all
    from gpu_env.programs.requirements import requirements_of

    return requirements_of(inspect_all(choice.binaries), whole=True)


def choose_plan(
    choice: Choice,
    target: Target,
    lock: Path | None,
    reporter: Reporter,
    sources: Sources = _NO_INDEX,
    *,
    to_carry: bool = False,
) -> Plan:
    """With `to_carry`, a lock is meant for another machine, so this host need not fit it."""
    if lock is None:
        plan = make_plan(choice, target, sources)
    elif choice != Choice(force=choice.force):
        raise InputError(
            "--lock cannot be combined with options that choose",
            cause="a lock file already fixes the kind and its components",
            hint="drop --kind, --cuda, --cudnn, --only, --with, --for-binary and --manifest",
        )
    else:
        unchecked = to_carry and target == Target()
        plan = _read_lock(lock) if unchecked else plan_from_lock(lock, target, choice.force)
    announce(plan, reporter)
    return plan


def announce(plan: Plan, reporter: Reporter) -> None:
    if plan.reason:
        reporter.note(plan.reason)
    for warning in plan.warnings:
        reporter.warn(warning)


def plan_from_lock(path: Path, target: Target, force: bool) -> Plan:
    locked = _read_lock(path)
    plan = replace(locked, reason=f"{locked.kind} is locked in {path}")
    hosts = describe(target)
    warnings = (*fit.cautions(plan, hosts), *lock_cautions(plan, hosts))
    problems = unmet(plan, ANYTHING, hosts)
    if not problems:
        return replace(plan, warnings=warnings)
    if force:
        return replace(plan, warnings=(fit.forced(plan, problems[0]), *warnings))
    raise NoFitError(
        f"{plan.kind}, as locked in {path}, cannot run on {fit.named(hosts)}",
        cause=problems[0],
        hint="write a lock for that machine with `gpu-env lock --for FILE`; "
        "`--force` takes this one anyway",
    )


def _read_lock(path: Path) -> Plan:
    from gpu_env.catalog.lock_file import read_lock  # It is a tenth of a warm install's time.

    return read_lock(path)
