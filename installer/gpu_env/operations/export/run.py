"""Choosing, checking and writing the files of an export."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpu_env.model.environment import Environment
from gpu_env.model.errors import GpuEnvError, InputError
from gpu_env.model.prefix_paths import RECORD
from gpu_env.model.reporter import Reporter
from gpu_env.model.steps import Say, lead, ours
from gpu_env.operations.export import writing
from gpu_env.operations.export.parts import TIME
from gpu_env.operations.export.selection import for_programs
from gpu_env.operations.sbom import export_files
from gpu_env.prefix import names, record
from gpu_env.prefix.shells.scripts import launcher
from gpu_env.prefix.wiring import file_of, generated
from gpu_env.store.integrity import find_faults
from gpu_env.system.prefixes import generation_of, is_environment

LAUNCHER = "run"


def export(
    installed: Environment, destination: Path, programs: Sequence[Path], reporter: Reporter
) -> Environment:
    """Returns what was written."""
    if str(destination) == "-":
        cause = "an export is not written to standard output"
        raise InputError("cannot export to -", cause=cause, hint="name a folder or a .tar")
    destination = Path(os.path.abspath(destination))
    writing.check(destination)
    _check_source(installed, destination)
    # An install may switch the prefix meanwhile, and must not mix two generations into ours.
    generation = generation_of(installed.prefix)
    whole = replace(record.load(generation), name=installed.name)
    part = for_programs(whole, programs) if programs else whole
    files = {path: part.files[path] for path in part.owners}
    faults = find_faults(generation, files, deep=True)
    if path := next((path for path, fault in faults.items() if fault != "mode"), None):
        raise GpuEnvError(
            f"cannot export {installed.name}",
            cause=f"its {path} is {faults[path]}",
            hint=ours("verify", "--repair", *names.env_option(installed)),
        )
    texts = generated(part.plan, destination, [*files, *part.links])
    links = {path: target for path, target in sorted(part.links.items()) if path not in texts}
    texts |= export_files(replace(part, name=part.plan.kind))
    texts[LAUNCHER] = launcher([*files, *links, *texts])
    files |= {path: file_of(text) for path, text in texts.items()}
    exported = Environment(
        part.plan.kind,
        destination,
        replace(part.plan, aliases=dict(sorted(part.plan.aliases.items())), usual=()),
        {path: replace(files[path], mtime_ns=TIME * 10**9) for path in sorted(files)},
        {path: owner for path, owner in sorted(part.owners.items()) if path not in texts},
        dict(sorted(texts.items())),
        links,
    )
    contents: dict[str, str | bytes] = {path: f"{generation}/{path}" for path in part.owners}
    contents |= {path: text.encode() for path, text in texts.items()}
    contents[RECORD] = record.to_text(exported).encode()
    executables = frozenset(path for path, file in files.items() if file.executable)
    writing.write(writing.Tree(contents, executables, links), destination, reporter)
    return exported


def _check_source(environment: Environment, destination: Path) -> None:
    if not environment.plan.traits.has_cuda:
        raise InputError(
            f"cannot export {environment.name}",
            cause="OpenCL's loader needs the full path of each driver, so it cannot be moved",
            hint=(
                *lead("where it is to be used,", ours("install", "--kind", environment.plan.kind)),
                Say("--prefix chooses its place"),
            ),
        )
    if inside := next(filter(is_environment, map(str, destination.parents)), None):
        raise InputError(
            f"cannot export to {destination}",
            cause=f"it is inside the environment {inside}",
            hint="choose a place outside it",
        )
