"""`advise`: from names and project files to the set that fits."""

import difflib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from gpu_env.catalog.kinds import load_catalog
from gpu_env.fetch.retry import QUIET
from gpu_env.host.targets import describe
from gpu_env.model.errors import InputError, NoFitError
from gpu_env.model.host import Host
from gpu_env.model.manifest import Catalog
from gpu_env.model.prefix_paths import is_path
from gpu_env.model.project import Declared, Direct, Project
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Sources, Target
from gpu_env.model.wording import listed
from gpu_env.operations.programs.advice_record import Advised
from gpu_env.operations.programs.project_reading import minor_of, packages_folder, read_for
from gpu_env.operations.programs.table_advice import (
    for_conda,
    from_table,
    has_cuda_from_conda,
    is_for_table,
)
from gpu_env.packages import table
from gpu_env.packages.answer import answer, changes_to_lock, remarks, solver_for
from gpu_env.packages.commands import INSTALLERS, commands
from gpu_env.packages.indexes import Indexes, NoAnswer
from gpu_env.packages.pins import pins_for
from gpu_env.packages.pythons import allowed_pythons, needless_builds
from gpu_env.packages.resolving import name_of, wheel_of
from gpu_env.packages.solving import Solution, Solver
from gpu_env.packages.sources import examine, title_of
from gpu_env.packages.torch_builds import amd_archs
from gpu_env.packages.unreachable import without_unreachable
from gpu_env.programs.packages.table import packages
from gpu_env.resolver import fit
from gpu_env.resolver.releases import constraints
from gpu_env.resolver.toolkits import Toolkits
from gpu_env.system import venvs
from gpu_env.system.projects import PROJECT_FILES


@dataclass(frozen=True)
class Question:
    words: Sequence[str]
    """Requirements, and the folders of projects."""
    listings: Sequence[Path] = ()
    extras: Sequence[str] = ()
    python: str | None = None
    may_be_empty: bool = False


def advise(question: Question, target: Target, sources: Sources, reporter: Reporter) -> Advised:
    of_folders = [word for word in question.words if _is_folder(word)]
    folders = list(map(Path, of_folders))
    typed = [_requirement(word) for word in question.words if word not in of_folders]
    paths = [*folders, *question.listings]
    if not (typed or paths or question.may_be_empty):
        raise InputError(
            "there is nothing to advise on",
            cause="the command names no package and no project",
            hint="name packages, a project's folder such as `.`, or a file after -r",
        )
    catalog, hosts = load_catalog(), describe(target)
    toolkits = Toolkits(catalog, hosts)
    project = read_for(toolkits, paths, question.extras) if paths else Project()
    _check(hosts, reporter)
    for note in project.notes:
        reporter.note(note)
    project = _with_typed(project, typed)
    short = _short_names(typed, is_alone=len(typed) == 1 and not paths)
    python = _python(question.python, folders)
    limits = () if amd_archs(hosts) else tuple(constraints(toolkits))
    if project.conda and (has_cuda_from_conda(project) or not project.requirements):
        return replace(for_conda(project, catalog, hosts), limits=limits)
    if not (project.requirements or project.direct):
        return Advised(limits=limits, hosts=hosts)
    indexes = Indexes(project, sources, QUIET)
    why = "--offline is set" if sources.offline else indexes.config.offline
    if not (why or is_for_table(project)):
        rest, left_out = without_unreachable(project, indexes)
        pythons = allowed_pythons(project, python)
        try:
            with solver_for(rest, sources, packages_folder(), reporter) as solver:
                solution = answer(solver, rest, catalog, hosts, pythons, short)
                done = _advised(solver, solution, project, catalog, hosts, sources, paths, reporter)
            unjudged = {**left_out, **done.unjudged}
            is_other = done.python != pythons[0]
            return replace(done, unjudged=unjudged, limits=limits, is_other_python=is_other)
        except NoAnswer as error:
            why = f"{error.message}: {error.cause}"
        except (InputError, NoFitError):
            if not left_out:
                raise
            why = f"{next(iter(left_out))} does not answer, and the other packages need it"
    if why:
        reporter.warn(
            f"this advice is from the built-in table, and was not checked against an index: {why}"
        )
    done = from_table(project, short, catalog, hosts, python, indexes.torch_root_to_print)
    return replace(done, limits=limits)


def _advised(
    solver: Solver,
    solution: Solution,
    whole: Project,
    catalog: Catalog,
    hosts: Sequence[Host],
    sources: Sources,
    paths: Sequence[Path],
    reporter: Reporter,
) -> Advised:
    resolver, project, releases = solver.resolver, solution.project, solution.releases
    for remark in (*changes_to_lock(solution), *remarks(solution)):
        reporter.warn(remark)
    built = [release for release in releases.values() if release.file and release.is_source]
    trees = resolver.pool.map(lambda release: examine(resolver.uv, release), built)
    pins = pins_for(resolver, solution, Toolkits(catalog, hosts))
    typed = (name_of(declared) for declared in project.requirements if not declared.file)
    for name in () if pins else typed:
        for close in difflib.get_close_matches(name, packages(), n=1, cutoff=0.75):
            if close != name:
                reporter.warn(f"{name} is not built for a GPU; did you mean {close}?")
    unjudged = {name: release.unjudged for name, release in releases.items() if release.unjudged}
    lacking = f"it has no wheel for Python 3.{solution.platform.python}"
    unjudged |= dict.fromkeys(needless_builds(solver, solution), lacking)
    extensions = {}
    for release, tree in zip(built, trees, strict=True):
        if tree and (tree.compiles_cuda or tree.builds_with_torch):
            unjudged[release.name] = "it builds as it installs"
            if "torch" in releases:
                extensions[f"{release.name}=={release.version}"] = tree
    for direct in project.direct:
        if not (direct.flattened or wheel_of(direct)) and solution.platform.holds(direct.marker):
            unjudged[title_of(direct)] = "only a build would tell what it requires"
    is_as_pip = all(resolver.indexes.moved(index.url) == index.url for index in project.indexes)
    is_as_pip &= all(path.is_file() and path.suffix in (".txt", ".in") for path in paths)
    is_as_pip &= all(name_of(d) != "cupy" for d in whole.requirements)
    # The commands also name what could not be reached from here.
    more = (d for d in whole.requirements if d.index and d not in project.requirements)
    project = replace(project, requirements=(*project.requirements, *more))
    solution = replace(
        solution, project=replace(project, indexes=whole.indexes, direct=whole.direct)
    )
    where = (solution, pins, resolver.indexes, sources, paths if is_as_pip else (), extensions)
    return Advised(
        pins,
        {tool: commands(tool, *where) for tool in INSTALLERS},
        {name: release.version for name, release in sorted(releases.items())},
        unjudged,
        solution.platform.python,
        hosts=hosts,
    )


def _check(hosts: Sequence[Host], reporter: Reporter) -> None:
    if amd_archs(hosts):
        return
    if not (fit.any_driver(hosts) or any(host.described and host.gpus for host in hosts)):
        raise NoFitError(
            f"cannot advise for {fit.named(hosts)}",
            cause="no NVIDIA driver was found, and no other machine was described",
            hint="describe the GPU machine with `--for FILE` or `--driver VERSION --gpu NAME`",
        )
    if unknown := fit.unchecked_gpus(hosts):
        reporter.warn(f"the architecture of {listed(unknown)} was not checked: give --arch X.Y")
    if not fit.any_driver(hosts):
        reporter.warn("the driver was not checked: give --driver VERSION")


def _is_folder(word: str) -> bool:
    """A bare name is a package. If it is a project's folder too, either could be meant."""
    if word.startswith(".") or (is_path(word) and "@" not in word):
        return True
    if any(os.path.isfile(os.path.join(word, name)) for name in PROJECT_FILES):
        raise InputError(
            f"cannot tell what {word} means",
            cause="it could be a package on the index, or the project in the folder of that name",
            hint=f"write ./{word} for the folder, or '{word}>=0' for the package",
        )
    return False


def _requirement(text: str) -> Requirement:
    try:
        if not (text.lower().endswith((".txt", ".toml", ".lock", ".yml")) and os.path.isfile(text)):
            return Requirement(text)
    except InvalidRequirement:
        pass
    hint = "write it as for pip, such as 'torch<2.8'; a file goes after -r"
    raise InputError(f"cannot read {text[:80]!r}", cause="it is not a valid requirement", hint=hint)


def _with_typed(project: Project, typed: Sequence[Requirement]) -> Project:
    named = (Declared(requirement) for requirement in typed if not requirement.url)
    direct = (
        Direct(requirement.url, requirement.name, tuple(requirement.extras))
        for requirement in typed
        if requirement.url
    )
    return replace(
        project, requirements=(*project.requirements, *named), direct=(*project.direct, *direct)
    )


def _short_names(typed: Sequence[Requirement], *, is_alone: bool) -> list[str]:
    short = []
    for requirement in typed:
        name = name_of(Declared(requirement))
        is_meant = name not in table.names("cpu-namesakes") or (
            is_alone and not requirement.specifier
        )
        if name in table.short_names() and is_meant and not (requirement.extras or requirement.url):
            short.append(name)
    return short


def _python(given: str | None, folders: Sequence[Path]) -> int | None:
    """By default that of the project's venv, or else of the active one."""
    own = (venvs.venv_in(str(folder), by_any_name=False) for folder in folders)
    named = given or next(filter(None, own), None)
    named = named or venvs.active_venv(os.environ) or venvs.venv_in(".", by_any_name=False)
    return minor_of(named) if named else None
