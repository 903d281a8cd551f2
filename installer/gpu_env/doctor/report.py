"""`doctor`: gather evidence, then diagnose. Nothing is changed, and only `--run` runs a program."""

import functools
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from gpu_env.catalog.kinds import load_catalog
from gpu_env.doctor import compat_evidence, library_tree, ticket, ticket_words, venv_evidence
from gpu_env.doctor.diagnoses.compilers import toolkit_folders
from gpu_env.doctor.diagnoses.evidence import Evidence, Inside
from gpu_env.doctor.diagnoses.ranking import diagnose
from gpu_env.doctor.environments import damaged_environments, lost_links, plans_of
from gpu_env.doctor.host_libraries import HostLibraries
from gpu_env.doctor.logs import Log, read_log
from gpu_env.doctor.machine import read_machine, read_tools, toolkit_pieces
from gpu_env.doctor.messages.table import causes
from gpu_env.host.detect import detect_host
from gpu_env.host.driver import probe_driver
from gpu_env.model.environment import Environment
from gpu_env.model.errors import FileTooLarge, GpuEnvError, IncompleteInstallation, InputError
from gpu_env.model.finding import Finding
from gpu_env.model.host import Host
from gpu_env.model.manifest import Catalog
from gpu_env.model.opencl import OpenClEvidence
from gpu_env.model.package_change import Planner
from gpu_env.model.plan import Plan
from gpu_env.model.prefix_paths import is_path
from gpu_env.model.program import Dependency, Load, Program
from gpu_env.model.request import Choice, Destination, Sources, Target
from gpu_env.model.systems import LINUX, SYSTEM, require
from gpu_env.model.versions import major
from gpu_env.prefix import sites
from gpu_env.prefix.record import open_environment
from gpu_env.prefix.registry import installed
from gpu_env.programs.inspection import inspect
from gpu_env.programs.loader.binding import unresolved
from gpu_env.programs.loader.paths import LoaderPaths, read_loader_paths
from gpu_env.programs.loader.search import Search
from gpu_env.settings.apply import with_settings
from gpu_env.settings.load import load_one, load_settings
from gpu_env.system.files import read_text
from gpu_env.system.identity import read_identity
from gpu_env.system.threads import Pool
from gpu_env.system.venvs import active_venvs, is_venv
from gpu_env.vendors.nvidia import driver_files, sonames

_MAX_LOG = 16_000_000
_MAX_LOGGED_PROGRAMS = 5
_PACKED = re.compile("\x1f\ufffd|PK\x03\x04|BZh[1-9]1AY|\ufffd7zXZ|\\(\ufffd/\ufffd")
"""How gzip, zip, bzip2, xz and zstd begin, read as UTF-8."""
_CXX = "libstdc++.so.6"
_NO_OPENCL = OpenClEvidence("")


@dataclass(frozen=True)
class Report:
    host: Host
    findings: tuple[Finding, ...]
    programs: tuple[Program, ...]
    is_for_a_ticket: bool
    interrupted_by: int | None
    """The signal that reached us too, and ended the watched command."""

    def trees(self) -> list[str]:
        return [line for program in self.programs for line in library_tree.tree(program)]

    def telling_trees(self) -> list[str]:
        """Only the branches that lead to a library which a finding is about."""
        faults = [f for f in self.findings if f.status in ("fail", "warn")]
        if not any(finding.id.startswith("library-") for finding in faults):
            return []
        paths = {finding.library for finding in faults if finding.library}
        return [
            line for program in self.programs for line in library_tree.tree(program, blamed=paths)
        ]

    def markdown(self) -> str:
        from importlib import metadata

        assert self.is_for_a_ticket
        version = metadata.version("gpu-env")
        text = ticket.markdown(version, self.host, os.environ, self.findings, self.trees())
        return ticket.redact(text, read_identity(), os.environ)


def doctor(
    paths: Sequence[Path] = (),
    log_file: Path | None = None,
    command: Sequence[str] = (),
    *,
    for_a_ticket: bool = False,
) -> Report:
    """Explain this host, each program named, and the errors in a log or of a command."""
    log = _read_log(log_file) if log_file else None
    system = read_loader_paths(os.environ)
    watched = None
    if command:
        require("doctor --run")
        from gpu_env.doctor.watch import watch

        watched = watch(command, system, kept=_MAX_LOG)
        log = watched.log()
    if log and for_a_ticket:
        log = ticket_words.in_known_words(log, command[1:])
    libraries = HostLibraries(system)
    with Pool() as pool:
        # Each of these waits for a child process, and a driver that hangs should cost one wait.
        host, driver = pool.submit(detect_host, must_start=True), pool.submit(probe_driver)
        unversioned = pool.submit(probe_driver, driver_files.BARE_LIBCUDA)
        named = [inspect(path, system) for path in dict.fromkeys(paths)]
        if watched and log:
            ran = _with_output(watched.program, log)
            named = [ticket_words.without_arguments(ran) if for_a_ticket else ran]
        elif log:
            named += _programs_in(log, named, system)
        tools = pool.submit(read_tools, os.environ) if _concerns_a_build(paths, log) else None
        insides = {program.path: _inside(program, libraries.search) for program in named}
        on_path = libraries.as_program()
        programs = tuple(named if paths or log else [on_path])
        opencl, of_opencl = _opencl() if _concerns_opencl(programs, log) else ([], _NO_OPENCL)
    reached = sites.reach()
    environments = sites.named(reached) | installed()
    catalog = load_catalog(load_one("manifest"))
    in_use = _in_use()
    in_use_at = str(in_use.prefix) if in_use else None
    evidence = Evidence(
        host=host.result(),
        catalog=catalog,
        driver=driver.result(),
        unversioned_driver=unversioned.result(),
        drivers=tuple(libraries.answers(driver_files.LIBCUDA)),
        machine=read_machine(has_zlib=SYSTEM != LINUX or bool(libraries.answers("libz.so.1"))),
        environ=os.environ,
        programs=programs,
        copies=(*on_path.copies, *libraries.elsewhere(os.environ, environments.values())),
        reached=on_path.copies,
        environments=environments,
        plans=dict(plans_of(environments)),
        in_use=in_use.plan if in_use else None,
        in_use_name=next((name for name, at in environments.items() if at == in_use_at), None),
        toolkits={
            folder: toolkit_pieces(folder) for folder in toolkit_folders(os.environ, programs)
        },
        log=log,
        compats=tuple(compat_evidence.gather(environments, programs, driver.result())),
        opencl_drivers=any(
            device.type == "gpu" or "opencl-cpu" not in _causes(log)
            for device in of_opencl.host_devices
        ),
        chose_cpu=of_opencl.is_cpu_kind,
        tools=tools.result() if tools else None,
        insides=insides,
        cxx=tuple(libraries.with_versions(_CXX, _pythons_folders(log, programs)))
        if "old-cxx" in _causes(log)
        else (),
        planner=_planner(catalog),
        try_exec=functools.cache(functools.partial(_exec_plan, command)),
    )
    others = [*damaged_environments(environments), *lost_links(named), *opencl]
    others += watched.hidden_gpus(evidence.driver) if watched else ()
    fix = "tell the admin, or leave that site out of GPU_ENV_SITE and the settings"
    others += [Finding("site", "warn", site.trouble, fix) for site in reached if site.trouble]
    findings = diagnose(evidence, others)
    if watched:
        findings = watched.among(findings)
    inspected = tuple(program for program in named if program.form != "log")
    interrupted_by = -watched.code if watched and watched.is_interrupted else None
    return Report(evidence.host, tuple(findings), inspected, for_a_ticket, interrupted_by)


def _exec_plan(command: Sequence[str], choice: Choice) -> Plan | None:
    from gpu_env.operations.programs.prepare import preview

    with suppress(GpuEnvError):
        choice = with_settings(choice, load_settings(), for_program=True)
        return preview(command, choice, Target(), Destination(), None, Target())
    return None


def _planner(catalog: Catalog) -> Planner:
    """Most reports need none, and it is slow to import."""

    @functools.cache
    def made() -> Planner:
        from gpu_env.operations.programs.package_planner import PackagePlanner

        return PackagePlanner(catalog, with_settings(Sources(), load_settings()))

    return lambda change, hosts: made()(change, hosts)


def _inside(program: Program, search: Search) -> Inside:
    if program.form in ("wheel", "log", "requirements"):
        return Inside()
    clashes = (
        venv_evidence.clashes(program) if program.form == "folder" or program.frameworks else ()
    )
    if program.form == "run":
        return Inside(clashes=tuple(clashes))
    return Inside(
        tuple(unresolved(program, search)),
        tuple(clashes),
        tuple(venv_evidence.misfits(program, search.files)),
        venv_evidence.companion_cudas(program),
        tuple(venv_evidence.losses(program)),
    )


def _with_output(program: Program, log: Log) -> Program:
    """What was seen knows better than the output which GPU libraries were loaded in the end."""
    [load] = program.loads
    known = {link.name for link in load.links}
    names = (name for name in log.missing if name in log.fatal and name not in known)
    return _with_requests(program, [*load.links, *map(log.request, names)])


def _with_requests(program: Program, links: Sequence[Dependency]) -> Program:
    """A package may try a library's name in each CUDA, though only its own build's would serve."""
    built_for = {major(framework.cuda) for framework in program.frameworks if framework.cuda}
    own, others = set(), {}
    for link in links:
        library = sonames.parse(link.name)
        if library and library.cuda_majors and link.how == "opened" and not link.found:
            if built_for.intersection(library.cuda_majors):
                own.add(library.stem)
            else:
                others[link] = library.stem
    spare = {link for link, stem in others.items() if stem in own}
    return replace(program, loads=(Load("", tuple(k for k in links if k not in spare)),))


def _pythons_folders(log: Log | None, programs: Sequence[Program]) -> list[str]:
    """A conda environment has a C++ library of its own."""
    roots = [*(log.origin.venvs if log else ()), *(program.environment for program in programs)]
    return [f"{root}/lib" for root in roots if root]


def _causes(log: Log | None) -> set[str]:
    return {name for message in log.messages for name in message.meaning.causes} if log else set()


def _concerns_a_build(paths: Sequence[Path], log: Log | None) -> bool:
    ids = {causes()[name].id for name in _causes(log)}
    return not (paths or log) or any(id.startswith(("toolkit-", "host-compiler")) for id in ids)


def _in_use() -> Environment | None:
    with suppress(GpuEnvError):
        return open_environment(None)
    return None


def _read_log(path: Path) -> Log:
    try:
        text = read_text(path, what="log", limit=_MAX_LOG)
    except FileTooLarge as error:
        error.hint = "pass its end: `tail -c 10M FILE | gpu-env doctor --log -`"
        raise
    if _PACKED.match(text):
        hint = "unpack it first, as in `zcat FILE | gpu-env doctor --log -`"
        raise InputError(f"cannot read the log {path}", cause="it is compressed", hint=hint)
    return read_log(text)


def _programs_in(log: Log, named: Sequence[Program], system: LoaderPaths) -> list[Program]:
    """Those that a log names and that are here, then the log for what they do not explain."""
    programs = list(named)
    here = [path for path in log.programs if is_path(path) and os.path.isfile(path)]
    # A venv that is named may be any tool's, so it counts only beside an error of its own.
    venvs = [*log.origin.venvs[:1], *active_venvs(os.environ)]
    is_of_a_package = any(
        message.meaning.package or message.meaning.component for message in log.messages
    )
    if not named and (is_of_a_package or (log.messages and log.origin.venvs)):
        here += list(filter(is_venv, venvs[:1]))
    for path in here[-_MAX_LOGGED_PROGRAMS:]:
        with suppress(InputError):
            program = inspect(Path(path), system)
            if all(program.path != other.path for other in programs):
                programs.append(program)
    explained = {link.name for program in programs for _, link in program.links() if not link.found}
    links = tuple(log.request(name) for name in log.missing if name not in explained)
    return [*programs[len(named) :], Program("the log", "log", (Load("", links),))]


def _concerns_opencl(programs: Sequence[Program], log: Log | None) -> bool:
    """OpenCL's faults would only distract from the question about a CUDA program."""
    names = [link.name for program in programs for _, link in program.links()]
    names += [causes()[name].id for name in _causes(log)]
    return programs[0].form == "host" or any("opencl" in name.lower() for name in names)


def _opencl() -> tuple[list[Finding], OpenClEvidence]:
    from gpu_env.doctor.diagnoses import opencl
    from gpu_env.doctor.opencl_evidence import gather

    try:
        evidence = gather()
    except IncompleteInstallation as error:
        summary = f"not checked, as {error.message}: {error.cause}"
        return [Finding("opencl", "skip", summary, error.steps)], _NO_OPENCL
    return opencl.diagnose(evidence), evidence
