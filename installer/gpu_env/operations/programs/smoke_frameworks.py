"""`smoke --python`: prove the frameworks that a user has installed."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gpu_env.activation.launch import environ_for
from gpu_env.checks.frameworks.run import PROBED, Interpreter, check_framework
from gpu_env.checks.smoke import smoke
from gpu_env.host.driver import probe_driver
from gpu_env.model.environment import Environment
from gpu_env.model.errors import InputError, NoFitError
from gpu_env.model.finding import Finding
from gpu_env.model.program import Program
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Choice, Target
from gpu_env.model.wording import listed
from gpu_env.operations.programs.library_links import links_folder, wanted_links
from gpu_env.operations.programs.workload import Workload
from gpu_env.prefix.record import load, open_environment
from gpu_env.programs import python
from gpu_env.programs.commands.interpreters import python_folders, r_folders
from gpu_env.programs.inspection import inspect
from gpu_env.programs.loader.paths import read_loader_paths
from gpu_env.programs.packages.needs import cpu_only
from gpu_env.programs.packages.r_torch import R_TORCH
from gpu_env.programs.packages.table import packages
from gpu_env.system.native import handover, places


def smoke_frameworks(
    given: Path,
    reference: str | None,
    reporter: Reporter,
    *,
    only: Sequence[str] = (),
    device: str | None = None,
    data: Path | None = None,
) -> list[Finding]:
    """The frameworks' checks, after those of the environment that they use, if there is one."""
    interpreter, folders = _interpreter(given)
    system = read_loader_paths(os.environ)
    programs = [inspect(Path(folder), system, linked=False) for folder in folders]
    if not (
        found := [f.name for program in programs for f in program.frameworks if f.name in PROBED]
    ):
        raise InputError(
            f"{given} has no framework to compute with",
            cause=f"it holds none of {listed(packages()[name].title for name in PROBED)}",
            hint="install one, as `gpu-env advise NAME` says, or leave out --python",
        )
    if absent := [name for name in only if name in PROBED and name not in found]:
        hint = f"it has {listed(found)}"
        raise InputError(f"cannot check {listed(absent)}", cause=f"{given} lacks it", hint=hint)
    environment, activate = _environment(reference, folders, programs)
    others = [name for name in only if name not in PROBED]
    findings = []
    if others or (environment and not only and environment.plan.wheels):
        environment = environment or open_environment(reference)
        findings += smoke(environment, only=others, device=device, data=data)
    prefix = str(environment.prefix) if environment and activate else None
    named = [name for name in only if name in PROBED] if only else None
    return findings + framework_findings(programs, prefix, reporter, interpreter, named)


def _interpreter(given: Path) -> tuple[str, list[str]]:
    path = os.path.abspath(handover.which(str(given), os.environ) or given)
    if os.path.isdir(path):
        found = (*map(places.python_of, (path, f"{path}/.venv")), f"{path}/bin/Rscript")
        path = next(filter(os.path.exists, found), path)
    if not (os.path.isfile(path) and os.access(path, os.X_OK)):
        cause = (
            f"it holds no {places.python_of('')}"
            if os.path.isdir(path)
            else "there is no such program"
        )
        hint = "name a venv or a conda environment, or a python or an Rscript"
        raise InputError(f"cannot use {given} for --python", cause=cause, hint=hint)
    ask = r_folders if places.program_name(path).lower() == "rscript" else python_folders
    return path, ask(path, dict(os.environ))


def _environment(
    reference: str | None, folders: Sequence[str], programs: Sequence[Program]
) -> tuple[Environment | None, bool]:
    """The one that the frameworks would use, and whether it must be activated for them."""
    if reference is not None or os.environ.get("GPU_ENV"):
        return open_environment(reference), True
    if linked := python.linked_prefix(
        [site_dir for program in programs for site_dir in program.site_dirs]
    ):
        return load(Path(linked)), False
    is_lacking = True
    with suppress(NoFitError):
        workload = Workload.of(folders, Choice(), Target())
        is_lacking = not workload.lacks_nothing
        if is_lacking and (serving := workload.serving_environment()):
            return serving, True
    with suppress(InputError):
        return open_environment(None), is_lacking
    return None, False


def framework_findings(
    programs: Sequence[Program],
    prefix: str | None,
    reporter: Reporter,
    interpreter: str | None = None,
    only: Sequence[str] | None = None,
    has_gpu: bool | None = None,
) -> list[Finding]:
    """They run one at a time, since each may take all of a GPU's memory."""
    links = prefix and links_folder(wanted_links(programs, prefix))
    has_gpu = bool(probe_driver().devices) if has_gpu is None else has_gpu
    findings: dict[str, Finding] = {}
    for program in programs:
        usual = [
            f.name for f in program.frameworks if f.on_gpu is not False or f in cpu_only(program)
        ]
        for framework in program.frameworks:
            name = framework.name
            if (
                name in findings
                or name not in PROBED
                or name not in (usual if only is None else only)
            ):
                continue
            path = interpreter or places.python_of(program.path)
            path = f"{os.path.dirname(path)}/Rscript" if name == R_TORCH else path
            reporter.note(f"checking {framework.distribution}")
            environ = environ_for(prefix, [path], links)
            findings[name] = check_framework(framework, Interpreter(path, environ, has_gpu))
    return list(findings.values())
