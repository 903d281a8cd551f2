"""Loading every file of a program that can be the first of its kind in a process."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from gpu_env.model.prefix_paths import slashed
from gpu_env.model.program import OWN_RULES, Load
from gpu_env.programs.elf import Elf
from gpu_env.programs.loader.process import OwnCopies, Process
from gpu_env.programs.loader.run_time import RunTime
from gpu_env.programs.loader.search import Mapped, Search
from gpu_env.vendors.nvidia import sonames


@dataclass(frozen=True)
class Survey:
    search: Search
    run_time: RunTime
    own: OwnCopies
    python: Mapped | None = None
    """The interpreter, whose RPATH its extensions inherit."""
    packages: Mapping[str, str | None] = field(default_factory=dict)
    """The top-level Python package of each file."""
    loaders: Collection[str] = ()
    """The packages that load NVIDIA's wheels themselves."""

    def loads(self, elves: Mapping[str, Elf]) -> list[Load]:
        """A file that another one brings in is seen there, with the RPATH that it inherits."""
        needed = {name for elf in elves.values() for name in elf.needed}
        loads: list[Load] = []
        reached: set[str] = set()
        for path in sorted(elves, key=lambda path: os.path.basename(path) in needed):
            if (real := slashed(os.path.realpath(path))) not in reached:
                loads.append(load := self._load(path, elves[path], {}))
                reached |= {real, *(link.found.real for link in load.links if link.found)}
        spares = self._spares(loads)
        for index, load in enumerate(loads):
            if _could_use(load, spare := spares[self.packages.get(load.root)]):
                loads[index] = self._load(load.root, elves[load.root], spare)
        return loads

    def _spares(self, loads: Sequence[Load]) -> dict[str | None, dict[str, str]]:
        """A plug-in comes after the rest of its package, and finds what that has loaded."""
        spares: dict[str | None, dict[str, str]] = defaultdict(dict)
        from_wheels = {copy.name: copy.path for copy in self.own.all if "/nvidia/" in copy.path}
        for package in self.loaders:
            spares[package] = dict(from_wheels)
        dlls = {path: own for path, own in self.packages.items() if own and path.endswith(".dll")}
        # A package adds its own folders as it is imported, and PyTorch's come before its users.
        shared = {os.path.basename(path): path for path in dlls if dlls[path] == "torch"}
        for package in self.loaders if shared else ():
            spares[package] |= shared
        for path, package in dlls.items():
            spares[package][os.path.basename(path)] = path
        for load in loads:
            for link in load.links:
                if link.found and link.rule in OWN_RULES:
                    spares[self.packages.get(load.root)].setdefault(link.name, link.found.path)
        return spares

    def _load(self, path: str, elf: Elf, spare: Mapping[str, str]) -> Load:
        if elf.executable:
            # A package's own program inherits the link's variables from the Python that starts it.
            search = self.search if self.packages.get(path) else replace(self.search, linked=None)
            root = Mapped(path, elf, slashed(os.path.dirname(os.path.realpath(path))))
        else:
            search = replace(self.search, spare=spare)
            root = Mapped(path, elf, os.path.dirname(path), self.python)
        links = Process(search, self.run_time.opens, self.own).load(root)
        foreign = None if elf.machine == search.system.machine else elf.machine
        return Load(path, links, elf.executable, bool(elf.rpath), elf.glibc, foreign)


def _could_use(load: Load, spare: Mapping[str, str]) -> bool:
    return any(
        link.name in spare
        and (
            not link.found
            or (link.rule in ("cache", "default", "PATH") and sonames.parse(link.name))
        )
        for link in load.links
    )
