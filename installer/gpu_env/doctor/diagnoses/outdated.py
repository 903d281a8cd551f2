"""The copy of a library that answers is older than what asks for it."""

from collections.abc import Iterator

from gpu_env.doctor.diagnoses import environment_fixes, package_fixes, starting
from gpu_env.doctor.diagnoses.evidence import Evidence
from gpu_env.doctor.diagnoses.phrases import BECAUSE
from gpu_env.model.finding import Finding, Status
from gpu_env.model.program import SYSTEM_FOLDERS, Need, Program, Unresolved
from gpu_env.model.steps import Steps
from gpu_env.model.versions import leading_numbers
from gpu_env.programs.metadata import lower_bound
from gpu_env.programs.packages.table import is_plug_in, is_wrapper
from gpu_env.vendors.nvidia import sonames

_ID = "library-too-old"


def lacking_symbols(evidence: Evidence) -> Iterator[Finding]:
    """One finding for each library that falls short."""
    for program in evidence.programs:
        firsts: dict[str, Unresolved] = {}
        for unresolved in sorted(
            evidence.inside(program).unresolved, key=lambda u: is_plug_in(u.requester)
        ):
            firsts.setdefault(unresolved.link.name if unresolved.link else "", unresolved)
        yield from (_finding(evidence, program, first) for first in firsts.values())


def _finding(evidence: Evidence, program: Program, unresolved: Unresolved) -> Finding:
    status: Status = "warn" if is_plug_in(unresolved.requester) else "fail"
    link = unresolved.link
    if not (link and link.found):
        summary = f"{unresolved.requester} needs {unresolved.what}, which none of its libraries has"
        return Finding(_ID, status, summary, "load the libraries that it was built with")
    path = link.found.path
    summary = f"{unresolved.requester} needs {unresolved.what}, which {path} lacks"
    if unresolved.better:
        summary += f"; that wins over {unresolved.better.path}, {BECAUSE[link.rule]}"
        fix = starting.with_variable(program, "LD_PRELOAD", unresolved.better.path)
        return Finding("library-shadowed", status, summary, fix, path)
    if library := sonames.parse(link.name):
        needs = (w for w in _declared(program) if w.component == library.component)
        if program.holds(path) and (need := next(needs, None)):
            return Finding(_ID, status, summary, _restore(evidence, program, need), path)
        return Finding(
            _ID, status, summary, environment_fixes.install(evidence, program, [link]), path
        )
    fix = environment_fixes.cannot(
        f"load a module or install a package that has a newer {link.name}"
    )
    return Finding(
        "host-unsupported" if path.startswith(SYSTEM_FOLDERS) else _ID, status, summary, fix, path
    )


def older_than_declared(evidence: Evidence) -> Iterator[Finding]:
    """Only an older feature release counts: pins often differ in a patch, and work."""
    for program in evidence.programs:
        installed = {distribution.name: distribution for distribution in program.distributions}
        winners = {link.found.real: link for _, link in program.links() if link.found}
        parsed = [(sonames.parse(real), link) for real, link in winners.items()]
        others = {
            library.component: (library, link)
            for library, link in parsed
            if library and len(library.version) > 2
        }
        for need in {need.component: need for need in _declared(program)}.values():
            floor = lower_bound(need.specifier)
            assert floor
            if own := installed.get(need.project or ""):
                if () < leading_numbers(own.version)[:2] < floor.release[:2]:
                    summary = f"{need.source}, and {own} is installed"
                    yield Finding(_ID, "fail", summary, _restore(evidence, program, need))
            elif need.component in others:
                library, link = others[need.component]
                if link.found and library.version[:2] < floor.release[:2]:
                    summary = f"{need.source}, and gets {link.found.real}, {BECAUSE[link.rule]}"
                    status: Status = "fail" if need.component == "cudnn" else "warn"
                    fix = environment_fixes.install(evidence, program, [link])
                    yield Finding(_ID, status, summary, fix, link.found.path)


DIAGNOSES = (lacking_symbols, older_than_declared)


def _declared(program: Program) -> list[Need]:
    """The highest floor comes last."""
    floors = (
        (floor, need)
        for need in program.hints
        if need.project and need.project.startswith("nvidia-") and not is_wrapper(need.owner or "")
        if (floor := lower_bound(need.specifier))
    )
    return [need for _, need in sorted(floors, key=lambda pair: pair[0])]


def _restore(evidence: Evidence, program: Program, need: Need) -> Steps:
    return package_fixes.change(evidence, program, "restore", [f"{need.project}{need.specifier}"])
