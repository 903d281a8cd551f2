"""A project's requirements as some hosts need them, and the Python that the user names."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpu_env.model.binary import GpuCode
from gpu_env.model.errors import InputError
from gpu_env.model.project import GpuExtra, Project
from gpu_env.model.wording import listed
from gpu_env.packages.torch_builds import amd_archs, worth_trying
from gpu_env.prefix import registry
from gpu_env.programs.declared.files import read_project
from gpu_env.programs.packages.builds import builds_of
from gpu_env.programs.packages.facts import gpu_code
from gpu_env.programs.python import PythonEnvironment
from gpu_env.resolver import fit, own_code
from gpu_env.resolver.toolkits import Toolkits
from gpu_env.system import venvs
from gpu_env.system.commands import run_program

_SECONDS = 20


def packages_folder() -> Path:
    return Path(registry.packages_folder())


def read_for(
    toolkits: Toolkits, paths: Sequence[Path], extras: Sequence[str], locked: Sequence[str] = ()
) -> Project:
    """Of several extras for a GPU it takes the `locked` one if that suits, or else the best."""
    project = read_project(paths, extras=extras)
    if not project.gpu_extras:
        return project
    names, where = listed(extra.name for extra in project.gpu_extras), fit.named(toolkits.hosts)
    suiting = [
        extra.name
        for build in (() if amd_archs(toolkits.hosts) else worth_trying(toolkits))
        for extra in project.gpu_extras
        if extra.cuda and build.startswith(f"cu{extra.cuda.replace('.', '')}")
        if _has_kernels(extra, toolkits)
    ]
    for name in sorted(suiting, key=lambda name: name not in locked)[:1]:
        chosen = read_project(paths, extras=[*extras, name])
        note = f"taking the extra {name}, which suits {where}; the choices were {names}"
        return replace(chosen, notes=(*chosen.notes, note))
    return replace(project, notes=(*project.notes, f"taking none of the extras {names}"))


def _has_kernels(extra: GpuExtra, toolkits: Toolkits) -> bool:
    """Such an extra nearly always names one of PyTorch's builds."""
    cuda, hosts = extra.cuda or "", toolkits.hosts
    version = next((str(b.version) for b in builds_of("torch") if b.cuda == cuda), None)
    held = gpu_code("torch", version, cuda, hosts[0].platform) if version else ((), ())
    return not own_code.problems([GpuCode(extra.name, None, *held)], hosts)


def minor_of(python: str) -> int:
    """`python` is a version, a venv or an interpreter."""
    if found := re.fullmatch(r"(?:python)?3\.([0-9]{1,2})(\.[0-9]+)?", python):
        return int(found[1])
    if venvs.is_venv(python) and (minor := PythonEnvironment.at(os.path.realpath(python)).minor):
        return minor
    if os.path.basename(python).startswith("python"):
        asked = run_program([python, "-I", "-c", "import sys; print(sys.version)"], _SECONDS)
        if found := re.match(r"3\.([0-9]+)", asked.out):
            return int(found[1])
    cause = "it is not a version such as 3.12, a venv or a Python"
    raise InputError(f"cannot use --python {python}", cause=cause, hint="leave it out")
