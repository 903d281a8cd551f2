"""Libraries that a program asks for and does not get. One finding covers all with one cause."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpu_env.doctor.diagnoses import (
    circumstances,
    compat,
    environment_fixes,
    package_fixes,
    starting,
)
from gpu_env.doctor.diagnoses.evidence import Evidence
from gpu_env.doctor.diagnoses.phrases import some
from gpu_env.model.finding import Finding, Status
from gpu_env.model.prefix_paths import is_inside
from gpu_env.model.program import Copy, Dependency, Load, Program
from gpu_env.model.steps import Steps, can_be_pasted, say
from gpu_env.model.systems import LINUX, SYSTEM
from gpu_env.model.versions import major
from gpu_env.model.wording import listed
from gpu_env.programs import needs as signs
from gpu_env.programs.packages.table import is_plug_in
from gpu_env.vendors.nvidia import sonames
from gpu_env.vendors.nvidia.sonames import Soname

_MOST_DETAILS = 4


@dataclass(frozen=True)
class _FailedLoad:
    id: str
    status: Status
    link: Dependency
    detail: str | None = None
    copy: Copy | None = None
    """The file that would serve."""


class _Copies:
    """The copies that might serve a program, indexed once for all its requests."""

    def __init__(self, evidence: Evidence, program: Program) -> None:
        self.loaded = {link.found for _, link in program.links()}
        self.by_name: dict[str, Copy] = {}
        self.by_stem: dict[str, dict[str, tuple[Copy, Soname]]] = defaultdict(dict)
        """The first copy of each version, under its plain name."""
        for copy in _fullest_folder_first(evidence, program):
            library = sonames.parse(copy.name)
            if library and not _is_impostor(copy, copy.name) and "/stubs/" not in copy.path:
                self.by_name.setdefault(copy.name, copy)
                self.by_stem[library.stem].setdefault(library.plain, (copy, library))


def gpu_libraries(evidence: Evidence) -> Iterator[Finding]:
    for program in evidence.programs:
        failures = _failed_loads(evidence, program)
        groups: dict[str, list[_FailedLoad]] = defaultdict(list)
        for failure in sorted(
            failures, key=lambda failure: (failure.status != "fail", failure.link.how != "needed")
        ):
            groups[failure.id].append(failure)
        for id, group in groups.items():
            status = group[0].status
            group = [failure for failure in group if failure.status == status]
            # One command mends all that must be mended, whichever finding it is copied from.
            mended = [
                failure
                for failure in failures
                if failure.status == "fail" or (failure.id, failure.status) == (id, status)
            ]
            yield Finding(id, status, _summary(program, group), _fix(evidence, program, mended))


def _failed_loads(evidence: Evidence, program: Program) -> list[_FailedLoad]:
    by_pip = {need.component for need in program.hints if need.installed_by_pip}
    impostors = {link.found.path for _, link in program.links() if link.found and _poses(link)}
    copies = _Copies(evidence, program)
    failures: dict[str, _FailedLoad] = {}
    for load, link in program.links():
        library = sonames.parse(link.name)
        if not library or load.foreign or link.requester in impostors:
            continue
        if program.form == "wheel" and library.component in by_pip:
            continue
        is_settled = link.name in failures and failures[link.name].status == "fail"
        if not is_settled and (failure := _explain(copies, program, load, link)):
            failures[link.name] = failure
    return _one_of_each_choice(evidence, program, list(failures.values()))


def _one_of_each_choice(
    evidence: Evidence, program: Program, failures: list[_FailedLoad]
) -> list[_FailedLoad]:
    """A run that tries several majors of a library needs one, and best one that runs here."""
    if program.form not in ("run", "log"):
        return failures
    choices: dict[str, list[tuple[tuple[bool, ...], _FailedLoad]]] = defaultdict(list)
    for failure in failures:
        library = sonames.parse(failure.link.name)
        if library and library.major and failure.link.how == "opened":
            name = failure.link.name
            is_unknown = not (library.cuda_majors or _is_in_a_kind(evidence, name))
            drawbacks = _is_ahead(evidence, program, name), not failure.copy, is_unknown
            choices[library.stem].append((drawbacks, failure))
    spare = [
        failure
        for tried in choices.values()
        for drawbacks, failure in tried
        if drawbacks > min(drawback for drawback, _ in tried)
    ]
    return [failure for failure in failures if failure not in spare]


def _is_in_a_kind(evidence: Evidence, name: str) -> bool:
    candidates = (candidate for kind in evidence.catalog.values() for candidate in kind.candidates)
    return any(name in candidate.wheel.libraries for candidate in candidates)


def _fullest_folder_first(evidence: Evidence, program: Program) -> list[Copy]:
    """The program's own, then the host's, so that a fix mixes no toolkits where one would do."""
    unmet = {link.name for _, link in program.links() if not link.found}
    held = Counter(copy.folder for copy in set(evidence.copies) if copy.name in unmet)
    return [*program.copies, *sorted(evidence.copies, key=lambda copy: -held[copy.folder])]


def _poses(link: Dependency) -> bool:
    return link.found is not None and _is_impostor(link.found, link.name)


def _is_impostor(copy: Copy, name: str) -> bool:
    return sonames.majors_differ(name, copy.soname or copy.real)


def _explain(copies: _Copies, program: Program, load: Load, link: Dependency) -> _FailedLoad | None:
    if link.found and _poses(link):
        really = link.found.soname or link.found.real
        detail = f"{link.found.path} passes {really} off as {link.name}"
        return _FailedLoad("library-wrong-major", "fail", link, detail)
    if link.found:
        return None
    status = _gravity(program, load, link)
    if link.obstacle:
        return _FailedLoad("library-missing", status, link, str(link.obstacle))
    asked = sonames.parse(link.name)
    if copy := copies.by_name.get(link.name):
        detail = copy.folder
        if copy in copies.loaded and program.site_dirs and not load.executable:
            detail += " (it works if another package has loaded that first)"
            status = "warn"
        return _FailedLoad("library-off-path", status, link, detail, copy)
    kin = list(copies.by_stem[asked.stem].values()) if asked else []
    for copy, library in kin:
        if asked and (asked.major is None or asked.plain == library.plain):
            return _FailedLoad(
                "library-missing", status, link, f"{link.name} is there only as {copy.path}"
            )
    for copy, library in kin:
        if (
            asked
            and not asked.hashed
            and link.how != "opened"
            and library.major not in (None, asked.major)
        ):
            return _FailedLoad("library-wrong-major", status, link, copy.path)
    return _FailedLoad("library-missing", status, link)


def _gravity(program: Program, load: Load, link: Dependency) -> Status:
    """`fail` only where it is sure that the user's work needs the library."""
    if program.form == "host":
        return "warn"
    if link.how == "mentioned" and link.requester != program.path:
        # Of the many packages in a venv, some only try the GPU; and a bare `.so` is a last resort.
        is_sure = (
            not program.site_dirs and program.holds(link.requester) and link.name[-1].isdigit()
        )
        return "fail" if is_sure else "warn"
    return "warn" if is_plug_in(load.root) and load.root != program.path else "fail"


def _summary(program: Program, group: Sequence[_FailedLoad]) -> str:
    names = some([failure.link.name for failure in group])
    details = list(dict.fromkeys(filter(None, (failure.detail for failure in group))))[
        :_MOST_DETAILS
    ]
    if program.form == "log":
        text = f"{program.path} says that {names} could not be loaded"
    else:
        verb = "needs" if any(failure.link.how == "needed" for failure in group) else "opens"
        text = f"{_asker(program, group)} {verb} {names}"
    if group[0].id == "library-off-path":
        tense = "did" if program.form == "log" else "does"
        return f"{text}, but the loader {tense} not look in {listed(details, 'or')}"
    if group[0].id == "library-wrong-major":
        others = [failure.detail for failure in group if failure.detail and not failure.link.found]
        causes = [detail for detail in details if detail not in others]
        causes += [f"there is only {some(others)}"] if others else []
        return f"{text}, but {'; '.join(causes)}"
    ending = "" if program.form == "log" else ", which the loader cannot find"
    return "; ".join([text + ending, *details])


def _asker(program: Program, group: Sequence[_FailedLoad]) -> str:
    [asker, *others] = {failure.link.requester for failure in group}
    if others or asker in ("", program.path):
        return program.path
    return f"{os.path.basename(asker)}, in {program.path}," if program.holds(asker) else asker


def _fix(evidence: Evidence, program: Program, failures: Sequence[_FailedLoad]) -> Steps:
    links = [failure.link for failure in failures]
    firm = signs.of_links(link for link in links if link.how == "needed")
    if program.site_dirs and (cause := signs.clash(firm)):
        if names := [framework.name for framework in program.frameworks if framework.on_gpu]:
            return package_fixes.change(evidence, program, "swap", names)
        return environment_fixes.cannot(
            "take builds that agree: `gpu-env advise PACKAGE...`", cause
        )
    damaged = {link.obstacle and os.path.dirname(link.obstacle.path) for link in links}
    for name, prefix in evidence.environments.items():
        if len(damaged) == 1 and all(path and is_inside(path, prefix) for path in damaged):
            return environment_fixes.repair(evidence, program, name)
    copies = [failure.copy for failure in failures if failure.copy]
    site_dirs = {copy.path.partition("/nvidia/")[0] for copy in copies if "/nvidia/" in copy.path}
    would_run = not any(_is_ahead(evidence, program, link.name) for link in links)
    if len(copies) == len(failures) and would_run and not site_dirs and program.form != "wheel":
        folders = list(dict.fromkeys(copy.folder for copy in copies))
        # One of our environments that has these names may still not serve the program.
        ours = (is_inside(f, prefix) for f in folders for prefix in evidence.environments.values())
        # On Windows, Python does not look along PATH.
        if not any(ours) and (SYSTEM == LINUX or not program.site_dirs):
            return starting.put_first(evidence, folders, program)
    if program.form == "log" and any(_is_hashed(link.name) for link in links):
        by_exec = "start it with `gpu-env exec -- COMMAND`, which supplies a hashed name too"
        return starting.through_exec(evidence, program) or say(by_exec)
    if swap := _swap_instead(evidence, program, links):
        return swap
    adopt = [word for site_dir in sorted(site_dirs) for word in ("--adopt", site_dir)]
    return environment_fixes.install(evidence, program, links, adopt)


def _swap_instead(evidence: Evidence, program: Program, links: Sequence[Dependency]) -> Steps:
    """A package that asks for a CUDA which cannot run here needs another build."""
    names = circumstances.packages_of(evidence)
    if not (names and any(_is_ahead(evidence, program, link.name) for link in links)):
        return ()
    cuda = major(evidence.target.cuda or "0")
    ahead = [
        framework.name
        for framework in program.frameworks
        if framework.cuda and major(framework.cuda) > cuda
    ]
    if program.form != "log" and not (ahead and program.site_dirs):
        return ()
    if can_be_pasted(environment_fixes.install(evidence, program, links)):
        return ()
    return package_fixes.swap(evidence, program if ahead else None, [*ahead, *names][0])


def _is_ahead(evidence: Evidence, program: Program, name: str) -> bool:
    library, cuda = sonames.parse(name), compat.supported_cuda(evidence, program)
    return bool(library and cuda and min(library.cuda_majors, default=0) > major(cuda))


def _is_hashed(name: str) -> bool:
    library = sonames.parse(name)
    return library is not None and library.hashed


DIAGNOSES = (gpu_libraries,)
