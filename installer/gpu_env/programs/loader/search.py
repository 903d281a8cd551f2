"""Which file the loader takes for a name, and in what order it would try the others."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain

from gpu_env.model.prefix_paths import is_inside
from gpu_env.model.program import SYSTEM_FOLDERS, Rule
from gpu_env.model.systems import LINUX, SYSTEM, WINDOWS
from gpu_env.programs.elf import BadElf, Elf
from gpu_env.programs.files import Files, Refused
from gpu_env.programs.formats import NATIVE
from gpu_env.programs.loader.paths import LoaderPaths
from gpu_env.system.prefixes import is_environment

_THE_SYSTEM = SYSTEM_FOLDERS[0].rstrip("/")
_TOKEN = re.compile(r"\$(?:\{(ORIGIN|LIB|PLATFORM)\}|(ORIGIN|LIB|PLATFORM)\b)")


@dataclass(frozen=True)
class Mapped:
    """A file in the imagined process."""

    path: str
    elf: Elf
    origin: str
    parent: "Mapped | None" = None
    """The file whose request first brought it in."""

    def lineage(self) -> Iterator["Mapped"]:
        file: Mapped | None = self
        while file:
            yield file
            file = file.parent


@dataclass(frozen=True)
class SearchHit:
    path: str
    rule: Rule
    elf: Elf | BadElf


@dataclass(frozen=True)
class Linked:
    """What `gpu-env link` made of a venv: ours win over all but the venv's own."""

    root: str
    """The folder that holds the prefix's files."""
    site_dir: str


def is_ours(folder: str) -> bool:
    """Whether it holds the libraries of one of our environments."""
    ends = (f"/{inner}" for inner in NATIVE.in_a_prefix)
    return any(folder.endswith(end) and is_environment(folder.removesuffix(end)) for end in ends)


@dataclass(frozen=True)
class Search:
    files: Files
    system: LoaderPaths
    linked: Linked | None = None
    spare: Mapping[str, str] = field(default_factory=dict)
    """Libraries that a package loads for itself where its own paths do not lead to them."""
    kept: Mapping[str, str] = field(default_factory=dict)
    """A Python's own libraries, which gpu-env puts before those of its environments."""

    def candidates(self, name: str, requester: Mapped) -> Iterator[SearchHit]:
        """Every file that the loader would stop at or be refused, in order."""
        lists = {LINUX: self._of_glibc, WINDOWS: self._of_windows}[SYSTEM]
        for rule, paths in lists(name, requester):
            for path in paths:
                elf = self.files.elf(path)
                if elf is None or (isinstance(elf, Elf) and elf.machine != requester.elf.machine):
                    continue
                if isinstance(elf, Refused) and not os.path.lexists(path):
                    continue  # The folder is at fault, and the loader passes over it.
                if (own := self.kept.get(name)) and is_ours(os.path.dirname(path)):
                    yield SearchHit(own, "preload", self.files.elf(own) or elf)
                if SYSTEM == WINDOWS and isinstance(elf, Elf) and is_inside(path, _THE_SYSTEM):
                    elf = replace(elf, needed=())  # What those need is Windows' own business.
                yield SearchHit(path, rule, elf)
                if isinstance(elf, Refused) and elf.is_loop:
                    break  # glibc gives up the rest of this list, and goes on with the next.

    def _of_glibc(self, name: str, requester: Mapped) -> Iterator[tuple[Rule, Iterable[str]]]:
        if "/" in name:
            yield "its path", [self.expand(name, requester)]
            return

        def within(path: str | None, owner: Mapped) -> Iterator[str]:
            for folder in path.split(":") if path else ():
                yield from self._within(self.expand(folder, owner) or ".", name)

        lineage = list(requester.lineage())
        inherited = [file for file in lineage if file.elf.rpath and requester.elf.runpath is None]
        rpaths = [list(within(file.elf.rpath, file)) for file in inherited]
        runpath = list(within(requester.elf.runpath, requester))
        if self.linked and not any(
            path.startswith(f"{self.linked.site_dir}/") and self.files.elf(path)
            for path in chain(runpath, *rpaths)
        ):
            yield "preload", [f"{self.linked.root}/lib/{name}"]
        yield from (("RPATH", paths) for paths in rpaths)
        yield "LD_LIBRARY_PATH", within(self.system.library_path, lineage[-1])
        yield "RUNPATH", runpath
        if name in self.spare:
            yield "preload", [self.spare[name]]
        cached = self.system.cache.get(name, ())
        # The loader asks the cache once. Where that file is gone, it tries no other entry.
        cached = cached if cached and self.files.elf(cached[0]) else ()
        if requester.elf.default_folders:
            yield "cache", cached
            yield (
                "default",
                (p for folder in self.system.defaults for p in self._within(folder, name)),
            )
        else:
            defaults = tuple(f"{folder}/" for folder in self.system.defaults)
            yield "cache", [path for path in cached if not path.startswith(defaults)]

    def _of_windows(self, name: str, requester: Mapped) -> Iterator[tuple[Rule, Iterable[str]]]:
        """Python and its packages load a DLL by its path, and so have its folder searched."""
        *_, root = lineage = list(requester.lineage())
        own = [root] if root.elf.executable else lineage
        yield "its folder", dict.fromkeys(f"{file.origin}/{name}" for file in own if file.origin)
        if name in self.spare:
            yield "preload", [self.spare[name]]
        if self.linked:
            yield "preload", [f"{self.linked.root}/{f}/{name}" for f in NATIVE.in_a_prefix]
        yield "default", [f"{folder}/{name}" for folder in self.system.defaults]
        folders, toolkit = self.system.folders, self.system.toolkit
        if root.path.endswith(".pyd") and name in requester.elf.needed:
            # Python leaves PATH out. CuPy and others add CUDA_PATH's folders, as we do ours.
            folders = [folder for folder in folders if toolkit and is_inside(folder, toolkit)]
        yield "PATH", [f"{folder.rstrip('/')}/{name}" for folder in folders]

    def _within(self, folder: str, name: str) -> Iterator[str]:
        inner = self.files.subfolders(folder, self.system.subfolders)
        return (os.path.join(place, name) for place in (*inner, folder))

    def expand(self, text: str, owner: Mapped) -> str:
        if "$" not in text:
            return text
        values = {"ORIGIN": owner.origin, "LIB": self.system.lib, "PLATFORM": self.system.processor}
        return _TOKEN.sub(lambda token: values[token[1] or token[2]], text)
