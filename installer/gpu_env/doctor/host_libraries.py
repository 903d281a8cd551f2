"""The GPU libraries on this host: those that the loader reaches, and those that it does not."""

import os
from collections.abc import Iterable, Mapping
from glob import glob

from gpu_env.model.prefix_paths import slashed
from gpu_env.model.program import Copy, Dependency, Load, Program
from gpu_env.programs.contents import libraries_in
from gpu_env.programs.elf import Elf
from gpu_env.programs.files import Files
from gpu_env.programs.formats import NATIVE
from gpu_env.programs.loader.paths import LoaderPaths
from gpu_env.programs.loader.process import Process
from gpu_env.programs.loader.run_time import RunTime
from gpu_env.programs.loader.search import Mapped, Search
from gpu_env.programs.python import PythonEnvironment
from gpu_env.system.native import places
from gpu_env.system.venvs import active_venvs
from gpu_env.vendors.nvidia import driver_files, sonames

_NAME = "this host's library path"
_TOOLKIT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CONDA_PREFIX")


class HostLibraries:
    def __init__(self, system: LoaderPaths) -> None:
        self._files = Files()
        self.search = Search(self._files, system)
        self._system = system

    def as_program(self) -> Program:
        """What opening each GPU library by its name would load."""
        folders = [*self._system.folders, *self._system.defaults]
        paths = [*self._system.cache, *libraries_in(filter(None, folders))]
        names = sorted({library.plain for library in map(sonames.parse, paths) if library})
        loads = [load for load in map(self._load, names) if load.links[0].found]
        copies = {link.found: None for load in loads for link in load.links[:1] if link.found}
        # A part of cuDNN is never opened by itself, and may belong to a cuDNN that has lost.
        roots = [
            load for load in loads if not load.links[0].name.startswith(("libcudnn_", "cudnn_"))
        ]
        return Program(_NAME, "host", tuple(roots), tuple(copies))

    def answers(self, name: str) -> list[Copy]:
        """Each file that could answer for a name, the winner first."""
        candidates = self.search.candidates(name, self._asker(name))
        paths = [candidate.path for candidate in candidates]
        if name == driver_files.LIBCUDA:
            paths += [f"{folder}/{name}" for folder in driver_files.UNUSUAL_FOLDERS]
        return list({copy.real: copy for copy in reversed(self._copies(paths))}.values())[::-1]

    def with_versions(self, name: str, folders: Iterable[str]) -> list[tuple[Copy, frozenset[str]]]:
        """The copies in `folders` come first."""
        copies = [*self._copies(f"{folder}/{name}" for folder in folders), *self.answers(name)]
        found = ((copy, self._files.versions(copy.path)) for copy in copies)
        return [(copy, versions.defined) for copy, versions in found if versions]

    def elsewhere(self, environ: Mapping[str, str], prefixes: Iterable[str]) -> list[Copy]:
        """In the places where people put a library and expect it to be found."""
        on_path = [
            folder for folder in slashed(environ.get("PATH", "")).split(os.pathsep) if folder
        ]
        roots = [
            *map(places.contents, prefixes),
            *filter(None, map(environ.get, _TOOLKIT_VARIABLES)),
        ]
        roots += [*map(os.path.dirname, on_path), *sorted(glob("/usr/local/cuda*"))]
        paths = libraries_in(
            [f"{root}/{lib}" for root in roots for lib in (*NATIVE.in_a_prefix, "lib64")]
        )
        paths += libraries_in(on_path)
        paths += [path for cached in self._system.cache.values() for path in cached[1:]]
        for root in active_venvs(environ):
            paths += PythonEnvironment.at(root).nvidia_libraries()
        return self._copies(filter(sonames.parse, paths))

    def _asker(self, name: str) -> Mapped:
        return Mapped("", Elf(self._system.machine, needed=(name,)), origin="")

    def _load(self, name: str) -> Load:
        opens = RunTime(self._files, (), unversioned=False).opens
        links = Process(self.search, opens).load(self._asker(name))
        return Load("", tuple(filter(_is_certain, links)))

    def _copies(self, paths: Iterable[str]) -> list[Copy]:
        elves = {path: self._files.elf(path) for path in paths}
        usable = (
            path
            for path, elf in elves.items()
            if isinstance(elf, Elf) and elf.machine == self._system.machine
        )
        return list(filter(None, map(self._files.copy, usable)))


def _is_certain(link: Dependency) -> bool:
    return link.how != "mentioned" and link.rule != "LD_PRELOAD"
