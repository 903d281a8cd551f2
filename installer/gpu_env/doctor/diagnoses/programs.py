"""What else keeps a program from starting, and what to say when nothing does."""

from collections.abc import Iterator

from gpu_env.doctor.diagnoses import starting
from gpu_env.doctor.diagnoses.evidence import Evidence
from gpu_env.doctor.diagnoses.fit import ZLIB
from gpu_env.doctor.diagnoses.phrases import some
from gpu_env.model.finding import Finding, Status
from gpu_env.model.program import Dependency, Program
from gpu_env.model.steps import say
from gpu_env.model.systems import LIBRARY_PATH
from gpu_env.model.wording import counted, listed
from gpu_env.programs.needs import of_table
from gpu_env.vendors.nvidia import driver_files, sonames

_ZLIB = "libz.so.1"


def stub_on_own_path(evidence: Evidence) -> Iterator[Finding]:
    real = [copy for copy in evidence.drivers if "/stubs/" not in copy.real]
    for program in evidence.programs:
        for _, link in program.links():
            is_own = link.rule in ("RPATH", "RUNPATH") and link.name in driver_files.LIBRARIES
            if is_own and link.found and "/stubs/" in link.found.real:
                summary = (
                    f"the {link.rule} of {link.requester} leads to {link.found.path}, "
                    "a toolkit's stub (error 34)"
                )
                fix = say(f"link it again without {link.found.folder} in its {link.rule}")
                if real:
                    fix = starting.with_variable(program, "LD_PRELOAD", real[0].path)
                yield Finding("driver-stub", "fail", summary, fix, link.found.path)
                break


def other_libraries(evidence: Evidence) -> Iterator[Finding]:
    for program in evidence.programs:
        links = {link.name: link for link in _unmet(program)}
        if (zlib := links.get(_ZLIB)) and sonames.parse(zlib.requester):
            summary = f"{links.pop(_ZLIB).requester} needs {_ZLIB}, which this host lacks"
            yield Finding("host-unsupported", "fail", summary, ZLIB)
        if links:
            # A library may count on the program that loads it, and a log may hold harmless tries.
            is_fatal = evidence.log and evidence.log.fatal.intersection(links)
            status: Status = "fail" if program.form in ("executable", "run") or is_fatal else "warn"
            verb = "says that loading failed for" if program.form == "log" else "cannot load"
            obstacles = [str(link.obstacle) for link in links.values() if link.obstacle]
            summary = "; ".join([f"{program.path} {verb} {some(list(links))}", *obstacles[:1]])
            fix = (
                "this is no part of CUDA: install it, load the module that has it, or put its "
                f"folder in {LIBRARY_PATH}"
            )
            yield Finding("library-missing", status, summary, fix)


def unreadable_files(evidence: Evidence) -> Iterator[Finding]:
    for program in evidence.programs:
        if program.unreadable:
            used = {link.obstacle.path for _, link in program.links() if link.obstacle}
            files = sorted(program.unreadable, key=lambda file: file.path not in used)
            status: Status = "fail" if files[0].path in used else "warn"
            summary = f"not inspected: {some([str(file) for file in files])}"
            fix = (
                "install a damaged file's package again, or ask a closed folder's owner for access"
            )
            yield Finding("file-unreadable", status, summary, fix)


DIAGNOSES = (stub_on_own_path, other_libraries, unreadable_files)


def all_clear(program: Program) -> Finding | None:
    """None where some GPU library is not found, which another finding then explains."""
    links = [link for _, link in program.links() if sonames.parse(link.name)]
    if not links and program.form == "folder" and any(of_table(program, (), lacking=False)):
        users = listed(
            str(framework.distribution) for framework in program.frameworks if framework.on_gpu
        )
        if any(of_table(program, (), lacking=True)):
            return Finding("libraries", "skip", f"{users} names its libraries only as it runs")
        return Finding("libraries", "pass", f"{program.path} holds each library that {users} opens")
    if not links:
        what = "holds no" if program.form == "host" else "asks for no"
        return Finding("libraries", "skip", f"{program.path} {what} library of CUDA or cuDNN")
    found = [link.found.real for link in links if link.found]
    if len(found) == len(links):
        summary = f"{program.path}: {counted(len(set(found)), 'GPU library file')}, none missing"
        return Finding("libraries", "pass", summary)
    if program.form == "wheel" and any(need.installed_by_pip for need in program.hints):
        summary = f"{program.path} has pip install NVIDIA's wheels; inspect the venv afterwards"
        return Finding("libraries", "skip", summary)
    return None


def _unmet(program: Program) -> Iterator[Dependency]:
    """In a package, a plug-in may need what only some users have, such as MPI."""
    for load, link in program.links():
        if link.found or load.foreign or sonames.is_gpu_library(link.name):
            continue
        is_sure = program.form in ("executable", "library", "log", "run")
        if is_sure or link.name == _ZLIB or (load.executable and not program.environment):
            yield link
