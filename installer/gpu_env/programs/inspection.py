"""Inspecting an executable, a library, a wheel or a folder. Nothing of it is ever run."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gpu_env.model.errors import InputError
from gpu_env.model.prefix_paths import OWN_FOLDERS, is_path, slashed
from gpu_env.model.program import OWN_RULES, Copy, Distribution, Form, Load, Program, UnreadableFile
from gpu_env.model.systems import LINUX, SYSTEM
from gpu_env.programs import contents, python
from gpu_env.programs.code import code_in
from gpu_env.programs.contents import Contents
from gpu_env.programs.declared.files import is_requirements_file
from gpu_env.programs.declared.folders import project_files
from gpu_env.programs.declared.program import read_program
from gpu_env.programs.elf import BadElf, Elf
from gpu_env.programs.files import Files
from gpu_env.programs.imports import varying_imports
from gpu_env.programs.loader.paths import LoaderPaths, read_loader_paths
from gpu_env.programs.loader.process import OwnCopies
from gpu_env.programs.loader.run_time import RunTime
from gpu_env.programs.loader.search import Linked, Mapped, Search, is_ours
from gpu_env.programs.loader.survey import Survey
from gpu_env.programs.packages.installed import frameworks_among, unused_variants
from gpu_env.programs.packages.r_torch import r_frameworks
from gpu_env.programs.packages.table import TORCH_LIBRARY
from gpu_env.programs.python import PythonEnvironment
from gpu_env.programs.usage import needs_of
from gpu_env.system import venvs
from gpu_env.system.native import handover, places
from gpu_env.system.prefixes import generation_of, is_environment
from gpu_env.system.projects import PROJECT_FILES
from gpu_env.vendors.nvidia import sonames

_BESIDE = "$ORIGIN:$ORIGIN/lib:$ORIGIN/../lib"
_KEPT_ON_WINDOWS = re.compile("/(nvidia|torch|Library)/")
"""Any other package loads its own DLLs by their paths, and lends them to none."""
_WHAT = (
    "name an executable, a shared library, a wheel, a venv, a conda environment, a folder or a "
    "requirements file"
)


def inspect(given: Path, system: LoaderPaths, *, linked: bool = True) -> Program:
    """Raises InputError where the path itself cannot be read.

    Unless `linked`, a venv is read as it would be without `gpu-env link`.
    """
    try:
        path = slashed(_meant(given))
        if os.path.isdir(path):
            return _inspect_folder(path, system, linked)
        if is_requirements_file(path) and not isinstance(Files().elf(path), Elf):
            return read_program(path, system.machine)
        if path.lower().endswith(".whl") and os.path.isfile(path):
            return _inspect_wheel(path, system)
    except OSError as error:
        cause = error.strerror or str(error)
        raise InputError(f"cannot inspect {given}", cause=cause, hint=_WHAT) from error
    files = Files()
    if not isinstance(elf := files.elf(path), Elf):
        is_damaged = isinstance(elf, BadElf) and elf.is_damaged
        hint = "copy or install it again" if is_damaged else f"{_WHAT}; a log goes after --log"
        raise InputError(f"cannot inspect {given}", cause=f"it {elf}", hint=hint)
    form: Form = "executable" if elf.executable else "library"
    return _survey(path, form, Contents([path]), Search(files, system))


def _meant(given: Path) -> str:
    """A command's name stands for its file, and a venv's Python or script for the venv."""
    on_path = (
        None
        if os.path.lexists(given) or is_path(str(given))
        else handover.which(f"./{given}", os.environ) or handover.which(str(given), os.environ)
    )
    path = Path(on_path or given).absolute()
    path.stat()
    if path.is_dir():
        return str(generation_of(path) if is_environment(str(path)) else path.resolve())
    folder = path.parent.resolve()
    root, is_python = places.root_of(str(path)), path.name.startswith("python")
    is_beside_python = folder == Path(places.python_of(root)).parent
    if (is_beside_python or folder.name == places.SCRIPTS) and venvs.is_venv(root):
        elf = Files().elf(str(path))
        if (
            is_python
            or python.is_launcher(path)
            or (isinstance(elf, BadElf) and not elf.is_damaged)
        ):
            return root
    return str(folder / path.name)


def _inspect_folder(path: str, system: LoaderPaths, linked: bool) -> Program:
    """A project stands for its venv; with none, for its binaries; with none, for its files."""
    folder = Path(path)
    is_project = any(os.path.isfile(folder / name) for name in PROJECT_FILES)
    if not venvs.is_venv(path):
        path = slashed(venvs.venv_in(path, by_any_name=is_project) or path)
    program = _survey(path, "folder", contents.of_folder(path), Search(Files(), system), linked)
    if program.site_dirs or needs_of(program, whole=True) or not project_files(folder):
        return program
    declared = read_program(str(folder), system.machine)
    return declared if declared.frameworks or needs_of(declared, whole=True) else program


def _inspect_wheel(path: str, system: LoaderPaths) -> Program:
    with contents.open_wheel(path) as wheel:
        program = _survey(path, "wheel", contents.of_wheel(wheel), Search(Files(wheel), system))
        return replace(program, hints=(*program.hints, *python.declared(wheel)))


def _survey(
    path: str, form: Form, found: Contents, search: Search, follow_link: bool = True
) -> Program:
    files = search.files
    read = {file: files.elf(file) for file in found.paths}
    elves = {file: elf for file, elf in read.items() if isinstance(elf, Elf)}
    venv = PythonEnvironment(None, (path,)) if form == "wheel" else PythonEnvironment.at(path)
    site_dirs = venv.site_dirs
    packages = {file: python.package_of(file, site_dirs) for file in elves}
    with_binaries = set(packages.values()) - {"nvidia"}
    machines = Counter(elf.machine for elf in elves.values())
    machine = max(machines, key=machines.__getitem__, default=search.system.machine)
    installed = list(venv.distributions(machine))
    inside = with_binaries | venv.packages_under(path)
    distributions = [
        distribution
        for distribution in installed
        if not with_binaries.isdisjoint(distribution.modules)
    ]
    every = frameworks_among(installed)
    is_whole = any(f"{site_dir}/".startswith(f"{path}/") for site_dir in site_dirs)
    frameworks = [f for f in every if is_whole or not inside.isdisjoint(f.distribution.modules)]
    for unused in unused_variants(elves, every) - {path}:
        del elves[unused]
    gpu_files = dict.fromkeys(filter(sonames.parse, [*elves, *venv.nvidia_libraries()]))
    copies = tuple(filter(None, map(files.copy, gpu_files)))

    linked = venv.linked if follow_link else None
    run_time = RunTime(files, elves, unversioned=form in ("executable", "library") or not site_dirs)
    if site_dirs and form != "executable":
        kept = [copy for copy in copies if SYSTEM == LINUX or _KEPT_ON_WINDOWS.search(copy.path)]
        search = replace(search, kept={copy.name: copy.path for copy in reversed(kept)})
    survey = Survey(
        replace(search, linked=Linked(slashed(places.contents(linked)), site_dirs[0]))
        if linked
        else search,
        run_time,
        own=OwnCopies(copies),
        python=_interpreter(venv.root, files),
        packages=packages,
        loaders=_loaders(distributions, elves, packages),
    )
    roots = _roots(elves, packages)
    loads = survey.loads(roots)
    links = [link for load in loads for link in load.links]
    frameworks += r_frameworks(elves, files)
    beside = {k.found.path: None for k in links if k.found and k.rule in OWN_RULES}
    own = {file: packages[file] for file in roots} if form in ("folder", "wheel") else beside
    own = {file: module for file, module in own.items() if not sonames.parse(file)}
    if form in ("executable", "library") and not sonames.parse(path):
        own[path] = None
    brought = tuple(dict.fromkeys([*copies, *_neighbours(path, search)]))
    return Program(
        path,
        form,
        loads=tuple(loads),
        copies=brought,
        hints=(
            *run_time.ambiguous.values(),
            *(w for distribution in distributions for w in distribution.needs),
        ),
        environment=venv.root,
        site_dirs=() if form == "wheel" else site_dirs,
        linked=linked,
        packages=frozenset(filter(None, packages.values())) | venv.packages_under(path),
        unreadable=(*found.unreadable, *_damaged(read)),
        command=_command(path, form, loads) if not site_dirs or form == "executable" else None,
        distributions=tuple(installed),
        frameworks=tuple(frameworks),
        symbols=tuple(sorted(varying_imports(files, loads, {copy.path for copy in brought}))),
        code=tuple(code_in(files, own, path, frameworks)),
        python=venv.minor,
        interpreter=venv.root and os.path.normpath(places.python_of(venv.root)),
    )


def _loaders(
    distributions: Sequence[Distribution],
    elves: Mapping[str, Elf],
    packages: Mapping[str, str | None],
) -> set[str]:
    """An extension of PyTorch need not declare it, and still finds the wheels that it loaded."""
    loaders = {name for d in distributions if d.loads_nvidia_wheels for name in d.modules}
    for path, elf in elves.items():
        if (package := packages[path]) and any(map(TORCH_LIBRARY.fullmatch, elf.needed)):
            loaders.add(package)
    return loaders


def _roots(elves: Mapping[str, Elf], packages: Mapping[str, str | None]) -> Mapping[str, Elf]:
    """NVIDIA's libraries count only through what uses them, unless there is nothing else."""
    users = {
        path: elf
        for path, elf in elves.items()
        if packages[path] != "nvidia" and not sonames.parse(path)
    }
    return users or elves


def _neighbours(path: str, search: Search) -> list[Copy]:
    """The GPU libraries beside a single file, and in the folders that it names."""
    if not isinstance(elf := search.files.elf(path), Elf):
        return []
    file = Mapped(path, elf, os.path.dirname(os.path.realpath(path)))
    named = f"{elf.rpath or elf.runpath or ''}:{_BESIDE}".split(":")
    libraries = contents.libraries_in(search.expand(folder, file) for folder in named if folder)
    return list(filter(None, map(search.files.copy, libraries)))


def _interpreter(environment: str | None, files: Files) -> Mapped | None:
    """Only glibc lets an extension inherit where its program looks."""
    if environment is None or SYSTEM != LINUX:
        return None
    path = os.path.realpath(places.python_of(environment))
    elf = files.elf(path)
    return Mapped(path, elf, os.path.dirname(path)) if isinstance(elf, Elf) else None


def _damaged(read: Mapping[str, Elf | BadElf | None]) -> list[UnreadableFile]:
    """A script is no fault, and nor is a linker script that is named as a library."""
    return [
        UnreadableFile(path, str(problem))
        for path, problem in read.items()
        if isinstance(problem, BadElf) and problem.is_damaged
    ]


def _command(path: str, form: Form, loads: Sequence[Load]) -> str | None:
    if form == "executable":
        return str(Path(path))
    users = [
        load.root
        for load in loads
        if load.executable and any(sonames.parse(link.name) for link in load.links)
    ]
    if form == "folder" and len(users) == 1:
        return str(Path(users[0]))
    return "R" if os.path.isfile(f"{path}/Meta/package.rds") else None


def inspect_all(paths: Iterable[str | Path], *, linked: bool = True) -> list[Program]:
    """As this process's loader would see them; unless `linked`, as it would without gpu-env."""
    system = read_loader_paths(os.environ)
    if not linked:
        added = slashed(os.environ.get(OWN_FOLDERS, "")).split(os.pathsep)
        others = [
            folder
            for folder in system.library_path.split(os.pathsep)
            if not (folder and (folder in added or is_ours(folder)))
        ]
        system = replace(system, library_path=os.pathsep.join(others))
    return [inspect(path, system, linked=linked) for path in dict.fromkeys(map(Path, paths))]
