"""The copy of a library that answers is older than what asks for it."""

from collections.abc import Iterator

from gpu_env.doctor.diagnoses import environment_fixes, package_fixes, starting
from gpu_env.doctor.diagnoses.evidence import Evidence
from gpu_env.doctor.diagnoses.phrases import BECAUSE
from gpu_env.model.finding import Finding, Status
from gpu_env.model.program import SYSTEM_FOLDERS, Program, Unresolved, Want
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
        for one in sorted(
            evidence.inside(program).unresolved, key=lambda u: is_plug_in(u.requester)
        ):
            firsts.setdefault(one.link.name if one.link else "", one)
        yield from (_finding(evidence, program, one) for one in firsts.values())


def _finding(evidence: Evidence, program: Program, one: Unresolved) -> Finding:
    status: Status = "warn" if is_plug_in(one.requester) else "fail"
    link = one.link
    if not (link and link.found):
        summary = f"{one.requester} needs {one.what}, which none of its libraries has"
        return Finding(_ID, status, summary, "load the libraries that it was built with")
    path = link.found.path
    summary = f"{one.requester} needs {one.what}, which {path} lacks"
    if one.better:
        summary += f"; that wins over {one.better.path}, {BECAUSE[link.rule]}"
        fix = starting.with_variable(program, "LD_PRELOAD", one.better.path)
        return Finding("library-shadowed", status, summary, fix, path)
    if library := sonames.parse(link.name):
        wants = (w for w in _declared(program) if w.component == library.component)
        if program.holds(path) and (want := next(wants, None)):
            return Finding(_ID, status, summary, _restore(evidence, program, want), path)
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
        installed = {one.name: one for one in program.distributions}
        winners = {link.found.real: link for _, link in program.links() if link.found}
        parsed = [(sonames.parse(real), link) for real, link in winners.items()]
        others = {
            one.component: (one, link) for one, link in parsed if one and len(one.version) > 2
        }
        for want in {want.component: want for want in _declared(program)}.values():
            floor = lower_bound(want.specifier)
            assert floor
            if own := installed.get(want.project or ""):
                if () < leading_numbers(own.version)[:2] < floor.release[:2]:
                    summary = f"{want.source}, and {own} is installed"
                    yield Finding(_ID, "fail", summary, _restore(evidence, program, want))
            elif want.component in others:
                library, link = others[want.component]
                if link.found and library.version[:2] < floor.release[:2]:
                    summary = f"{want.source}, and gets {link.found.real}, {BECAUSE[link.rule]}"
                    status: Status = "fail" if want.component == "cudnn" else "warn"
                    fix = environment_fixes.install(evidence, program, [link])
                    yield Finding(_ID, status, summary, fix, link.found.path)


DIAGNOSES = (lacking_symbols, older_than_declared)


def _declared(program: Program) -> list[Want]:
    """The highest floor comes last."""
    floors = (
        (floor, want)
        for want in program.hints
        if want.project and want.project.startswith("nvidia-") and not is_wrapper(want.owner or "")
        if (floor := lower_bound(want.specifier))
    )
    return [want for _, want in sorted(floors, key=lambda pair: pair[0])]


def _restore(evidence: Evidence, program: Program, want: Want) -> Steps:
    return package_fixes.change(evidence, program, "restore", [f"{want.project}{want.specifier}"])
