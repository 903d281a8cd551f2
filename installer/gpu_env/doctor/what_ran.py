"""The program that a watched job turned out to be."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gpu_env.model.errors import InputError
from gpu_env.model.program import Program
from gpu_env.programs import python
from gpu_env.programs.elf import BadElf
from gpu_env.programs.files import Files
from gpu_env.programs.inspection import inspect
from gpu_env.programs.loader.paths import LoaderPaths
from gpu_env.programs.packages.table import packages
from gpu_env.system.venvs import site_around


def what_ran(
    executable: str, loaded: Collection[str], system: LoaderPaths
) -> tuple[Program, list[str]]:
    """The packages that it loaded of a venv and their binaries, or else its executable."""
    site_dirs = sorted({site_dir for site_dir in map(site_around, loaded) if site_dir})
    known = {module for package in packages().values() for module in package.modules}
    site_dirs.sort(
        key=lambda site_dir: known.isdisjoint(python.package_of(p, [site_dir]) for p in loaded)
    )
    is_script = isinstance(Files().elf(executable), BadElf)
    with suppress(InputError):
        if site_dirs:
            return _used_of(inspect(Path(site_dirs[0]), system), loaded)
        if not (is_script or "python" in os.path.basename(executable)):
            return replace(inspect(Path(executable), system), frameworks=()), []
    return Program("", "run"), []


def _used_of(venv: Program, loaded: Collection[str]) -> tuple[Program, list[str]]:
    used = {python.package_of(path, venv.site_dirs) for path in loaded} - {None}
    frameworks = tuple(f for f in venv.frameworks if used.intersection(packages()[f.name].modules))
    sources = {str(framework.distribution) for framework in frameworks}
    owners = {framework.distribution.name for framework in frameworks}
    program = replace(
        venv,
        frameworks=frameworks,
        code=tuple(code for code in venv.code if code.source in sources),
        hints=tuple(need for need in venv.hints if need.owner in owners),
        packages=frozenset(),
        unreadable=(),
    )
    askers = dict.fromkeys(link.requester for _, link in venv.links())
    return program, [path for path in askers if python.package_of(path, venv.site_dirs) in used]
