"""The last steps of a fix: starting the program, or changing the shell that starts it."""

import os
import re
from collections.abc import Iterable, Sequence

from gpu_env.doctor.diagnoses import circumstances
from gpu_env.doctor.diagnoses.evidence import Evidence
from gpu_env.doctor.messages.signs import signs
from gpu_env.model.prefix_paths import ACTIVE
from gpu_env.model.program import Program
from gpu_env.model.request import Choice
from gpu_env.model.requirements import ANYTHING, Requirements
from gpu_env.model.steps import Activate, Run, Set, Start, Steps, ours
from gpu_env.model.systems import LIBRARY_PATH, LINUX, SYSTEM
from gpu_env.resolver.verdict import unmet
from gpu_env.vendors.nvidia import sonames


def start(evidence: Evidence, program: Program, name: str) -> Steps:
    """Use the environment `name`."""
    links, preloads = one_copy(program)
    if program.command:
        command = [*(["env", f"LD_PRELOAD={preloads}"] if preloads else []), *_words(program)]
        return *links, Start(("gpu-env", "run", "--env", name, "--", *command), name)
    if (
        program.environment
        and program.site_dirs
        and not preloads
        and ACTIVE not in evidence.environ
    ):
        return ours("link", program.environment, "--env", name)
    return *links, Activate(name), *([Set("LD_PRELOAD", preloads)] if preloads else [])


def through_exec(
    evidence: Evidence, program: Program, needs: Requirements = ANYTHING
) -> Steps | None:
    """Where `exec` sees what the program needs, and its plan holds what was missed."""
    if program.form == "log":
        tags = circumstances.tags(evidence)
        known = (sign.started_as for sign in signs() if sign.started_as and sign.tag in tags)
        return next((_exec((), command) for command in known), None)
    plan = evidence.try_exec(Choice()) if program.form == "run" else None
    if not (plan and plan.wheels):
        return None
    extras = tuple(sorted(needs.components.difference(wheel.component for wheel in plan.wheels)))
    plan = evidence.try_exec(Choice(extras=extras)) if extras else plan
    if not plan or any(unmet(plan, needs, [evidence.host])):
        return None
    return _exec(("--with", ",".join(extras)) if extras else (), _words(program))


def _exec(options: Sequence[str], command: Sequence[str]) -> Steps:
    words, rest = ("gpu-env", "exec", *options), ("--", *command)
    return (Start((*words, *rest), preparation=(*words, "--no-start", *rest)),)


def _words(program: Program) -> tuple[str, ...]:
    return program.command or "", *program.arguments


def one_copy(program: Program) -> tuple[Steps, str]:
    """The commands and the LD_PRELOAD that keep a bundled library from loading beside ours.

    Our link for a hashed name loses to an RPATH. But a preloaded library answers for the name
    that it was asked by, and a preload is looked for along the executable's RPATH alone.
    """
    links: dict[Run, None] = {}
    preloads: dict[str, None] = {}
    # The packages of a venv seldom share a process; the files of one bundle always do.
    asked = {(load.root if program.site_dirs else "", link.name) for load, link in program.links()}
    for load, link in program.links():
        library = sonames.parse(link.name)
        if not (library and library.hashed and link.found and link.rule == "RPATH"):
            continue
        if (load.root if program.site_dirs else "", library.plain) in asked:
            preloads[link.name] = None
            if load.executable and load.has_rpath and link.found.soname == link.name:
                links[Run(("ln", "-sfb", link.name, f"{link.found.folder}/{library.plain}"))] = None
    return tuple(links), ":".join(preloads)


def with_variable(program: Program | None, name: str, value: str) -> Steps:
    if program and program.command and SYSTEM != LINUX:  # There is no `env`.
        return Set(name, value), Start(_words(program))
    if program and program.command:
        return (Start(("env", f"{name}={value}", *_words(program))),)
    return (Set(name, value),)


def put_first(evidence: Evidence, folders: Iterable[str], program: Program | None = None) -> Steps:
    entries = dict.fromkeys(
        [*(folder.replace("/", os.sep) for folder in folders), *library_path(evidence)]
    )
    return with_variable(program, LIBRARY_PATH, os.pathsep.join(entries))


def take_off_path(evidence: Evidence, folder: str) -> Steps | None:
    """None where the folder is not in LD_LIBRARY_PATH."""
    entries = library_path(evidence)
    kept = [entry for entry in entries if os.path.normpath(entry) != os.path.normpath(folder)]
    return None if kept == entries else (Set(LIBRARY_PATH, os.pathsep.join(kept) or None),)


def library_path(evidence: Evidence) -> list[str]:
    return list(filter(None, re.split(f"[{os.pathsep};]", evidence.environ.get(LIBRARY_PATH, ""))))
