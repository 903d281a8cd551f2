"""`exec`: find or install the environment that a command needs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gpu_env.activation.memo import Basis
from gpu_env.activation.stamps import stamps_of
from gpu_env.activation.start import Start
from gpu_env.checks import receipts
from gpu_env.model.environment import Environment
from gpu_env.model.errors import NoFitError
from gpu_env.model.plan import NO_KIND, Plan
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Choice, Destination, Sources, Target
from gpu_env.model.steps import Say, lead
from gpu_env.operations.plan import advising, announce, choose_plan
from gpu_env.operations.programs.building import compiler_variables
from gpu_env.operations.programs.command import Command, read_command
from gpu_env.operations.programs.failed_checks import stop_if_failed
from gpu_env.operations.programs.installing import Installing
from gpu_env.operations.programs.library_links import links_folder, wanted_links
from gpu_env.operations.programs.opencl import cpu_warning, for_opencl, signs_of_drivers
from gpu_env.operations.programs.workload import Workload
from gpu_env.prefix import locate, registry, sites
from gpu_env.prefix.record import open_environment
from gpu_env.programs.commands.follow import follow
from gpu_env.programs.commands.sight import Sight
from gpu_env.programs.packages.needs import cpu_only
from gpu_env.resolver import fit
from gpu_env.settings.files import general_files
from gpu_env.system.prefixes import is_environment, signs_of_change
from gpu_env.toolchain.gpu_targets import gpu_targets


@dataclass(frozen=True)
class Prepared:
    start: Start
    basis: Basis | None
    """None where the answer must be worked out again the next time."""


def preview(
    words: Sequence[str],
    choice: Choice,
    target: Target,
    where: Destination,
    lock: Path | None,
    builds_for: Target,
) -> Plan:
    """The plan, as far as it can be known without changing anything."""
    with advising(choice, target), follow(words, dry_run=True) as sight:
        if sight.installer:
            installing = Installing.of(sight, sight.installer, choice, lock)
            return installing.preview(builds_for)
        command = _read(sight, choice, target, lock)
        if command.is_withheld and command.is_unknown and command.workload.lacks_nothing:
            plan, environment = command.workload.smallest_plan(), None
        else:
            plan, environment = _choose(command, target, where, lock)
    if not command.unseen:
        return plan
    if plan.kind == NO_KIND and command.is_unknown:
        plan = replace(plan, reason="gpu-env cannot tell what the command needs")
    return replace(plan, warnings=(_notice(command, plan, environment), *plan.warnings))


def prepare(
    words: Sequence[str],
    choice: Choice,
    target: Target,
    sources: Sources,
    where: Destination,
    reporter: Reporter,
    builds_for: Target,
    *,
    lock: Path | None = None,
    prove: bool = True,
) -> Prepared:
    """`builds_for` is the machine that pip compiles for, which the settings may describe."""
    with advising(choice, target, sources), follow(words) as sight:
        if sight.installer:
            installing = Installing.of(sight, sight.installer, choice, lock)
            prefix, variables = installing.prepare(builds_for, sources, where, reporter)
            inside_at, later = _way_in(sight, words) if prefix or variables else (0, [])
            for warning in later:
                reporter.warn(warning)
            return Prepared(Start(prefix, None, inside_at, [], variables), None)
        command = _read(sight, choice, target, lock)
        workload = command.workload
        # Taken before an install, during which the user may change these files.
        inputs = (*sight.watched, lock, *choice.manifests, *target.files, *general_files())
        stamps = stamps_of(os.path.abspath(path) for path in inputs if path)
        plan, environment = _choose_or_explain(sight, command, target, where, lock)
        will_fail = sight.is_missing and not sight.is_remote and plan.kind == NO_KIND
        warnings = [_notice(command, plan, environment)] if command.unseen and not will_fail else []
        for warning in (*warnings, *_cpu_builds(workload)):
            reporter.warn(warning)
        if plan.kind != NO_KIND or workload.requirements.code:
            announce(plan, reporter)
        is_new = plan.kind != NO_KIND and not environment
        if is_new:
            environment = workload.install(plan, command.title, sources, where, reporter)
        prefix = str(environment.prefix) if environment else None
        links = links_folder(wanted_links(workload.programs, prefix))

    if environment:
        host = workload.hosts[0]
        stop_if_failed(environment, host, target, reporter, is_new=is_new, prove=prove)
    inside_at, later = _way_in(sight, words) if prefix or links else (0, [])
    if command.uses_opencl and not sight.is_remote and (cpu := cpu_warning(workload, environment)):
        later.append(cpu)
    for warning in later:
        reporter.warn(warning)
    variables = _for_compiler(workload, environment) if environment else {}
    start = Start(prefix, links, inside_at, [*warnings, *later], variables)
    stamps |= stamps_of(filter(None, [links, variables.get("CPATH")]))
    return Prepared(start, _basis(sight, command, words, environment, stamps))


def _read(sight: Sight, choice: Choice, target: Target, lock: Path | None) -> Command:
    command = read_command(sight, choice, target)
    if lock or not command.uses_opencl:
        return command
    sight.watched += signs_of_drivers()
    workload = for_opencl(command.workload, target, is_remote=sight.is_remote)
    return replace(command, workload=workload)


def _choose_or_explain(
    sight: Sight, command: Command, target: Target, where: Destination, lock: Path | None
) -> tuple[Plan, Environment | None]:
    try:
        return _choose(command, target, where, lock)
    except NoFitError as refusal:
        if sight.is_remote and not fit.any_driver(command.workload.hosts):
            inside = "put exec inside the launcher, as in `srun gpu-env exec -- ...`"
            refusal.hint = (Say(inside), *lead("or", refusal.steps))
        if command.guess:
            refusal.hint = (*refusal.steps, Say(f"gpu-env {command.notice(None)}"))
        raise


def _choose(
    command: Command, target: Target, where: Destination, lock: Path | None
) -> tuple[Plan, Environment | None]:
    workload, is_placed = command.workload, where.name or where.prefix
    if lock:
        plan = choose_plan(workload.choice, target, lock, Reporter())
        if why := workload.shortfall(plan):
            hint = "leave out --lock, or write the lock again with --for-binary"
            raise NoFitError(f"{lock} does not serve the program", cause=why, hint=hint)
        return plan, None if is_placed else workload.serving_environment(exactly=plan)
    found = None
    if command.is_unknown and workload.lacks_nothing:
        found = _named(where) or workload.serving_environment()
    elif not (workload.lacks_nothing or is_placed):
        found = workload.serving_environment()
    if not found:
        return workload.smallest_plan(), None
    which = "fits this host" if command.is_unknown else "has what the program needs"
    reason = f"using {found.name}, which {which}"
    return replace(found.plan, reason=reason, warnings=workload.cautions(found.plan)), found


def _named(where: Destination) -> Environment | None:
    """The one that the user has named or activated, for a command that tells nothing."""
    prefix = where.prefix or (where.name and registry.reachable(where.name))
    if prefix and is_environment(str(prefix)):
        return open_environment(os.path.abspath(prefix))
    if os.environ.get("GPU_ENV") and not locate.is_auto(None):
        return open_environment(None)
    return None


def _notice(command: Command, plan: Plan, environment: Environment | None) -> str:
    if environment:
        return command.notice(environment.name)
    return command.notice(None if plan.kind == NO_KIND else plan.kind)


def _cpu_builds(workload: Workload) -> list[str]:
    return [
        f"{framework.distribution} is a build for the CPU alone; "
        f"`gpu-env advise {framework.name}` names one for the GPU"
        for program in workload.programs
        for framework in cpu_only(program)
    ]


def _for_compiler(workload: Workload, environment: Environment) -> dict[str, str]:
    """With `--with compiler`, a script that builds gets what pip would."""
    if "compiler" not in workload.requirements.components:
        return {}
    kind = workload.catalog.get(environment.plan.kind)
    is_known = any(gpu.arch for host in workload.hosts for gpu in host.gpus)
    archs = gpu_targets(kind, workload.hosts)[0] if kind and is_known else ()
    folders = [site for program in workload.programs for site in program.site_dirs]
    return compiler_variables(environment, folders, archs)


def _way_in(sight: Sight, words: Sequence[str]) -> tuple[int, list[str]]:
    """Where a launcher would undo our variables, the word before which to set them again."""
    if not sight.reset:
        return 0, []
    launcher, inner = sight.reset
    if inner == list(words[len(words) - len(inner) :]):
        return len(words) - len(inner) if inner else 0, []
    return 0, [f"{launcher} may undo the library path; put `gpu-env exec --` after it"]


def _basis(
    sight: Sight,
    command: Command,
    words: Sequence[str],
    environment: Environment | None,
    stamps: dict[str, object],
) -> Basis | None:
    # A site may hang, so the quick start looks only at the one that it uses anyway.
    site = environment and sites.holds(str(environment.prefix))
    waits_for_site = command.is_unknown and not environment and sites.homes()
    if waits_for_site or not sight.is_lasting or not all(map(os.path.exists, sight.paths)):
        return None
    watched = [registry.names_folder()] if command.is_unknown else []
    watched += [f"{site}/envs"] if site and command.is_unknown else []
    if environment:
        watched += [
            *signs_of_change(environment.prefix),
            *map(str, receipts.folders(environment.prefix)),
        ]
    stamps |= stamps_of(watched)
    barred = receipts.failed_nodes(environment) if environment else []
    count = None if sight.unread < 0 else len(words) - sight.unread
    return Basis(stamps, count, sight.is_local, barred)
