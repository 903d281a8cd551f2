"""From what was seen of a run, and the model of the loader, to what it loaded and what it lacked.

A request shows only that a name was not found up to the end of LD_LIBRARY_PATH. Whether it was
found after that follows from what was then seen loaded, or else from the model.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from gpu_env.doctor.command_files import CommandFiles
from gpu_env.model.program import Dependency, How, Load, Program, UnreadableFile, Unresolved
from gpu_env.programs.elf import BadElf, Elf
from gpu_env.programs.files import Files
from gpu_env.programs.loader.binding import unresolved
from gpu_env.programs.loader.paths import LoaderPaths
from gpu_env.programs.loader.process import Process
from gpu_env.programs.loader.search import Mapped, Search, SearchHit
from gpu_env.programs.packages.table import is_plug_in
from gpu_env.system.watch.observer import Observation
from gpu_env.vendors.nvidia import library_names, sonames

_DOES_GPU_WORK = re.compile(r"(?i)cuda|cudnn|gpu[^/]*$|lantern")


class RunLibraries:
    def __init__(
        self,
        seen: Observation,
        command: CommandFiles,
        package_files: Sequence[str],
        system: LoaderPaths,
    ) -> None:
        """`package_files` are the binaries of the Python packages that the run used."""
        self._seen = seen
        self._system = system
        self._files = Files()
        self._mapped = {path: at for files in seen.loaded.values() for path, at in files.items()}
        self._named = self._binaries(command.named)
        self._running = self._binaries(self._mapped)
        self._possible = self._binaries(package_files)
        self._anyone = Mapped("", Elf(system.machine), origin="")
        self._loaded_names = {os.path.basename(path) for path in self._mapped}
        self._loaded_names |= {file.elf.soname for file in self._running if file.elf.soname}

        self.links: list[Dependency] = [*self._seen_loaded(), *self._of_command(command)]
        """The GPU libraries that were loaded, and the failures that no later try made good."""
        self.unsure: list[str] = []
        """The names that were asked for, with an outcome that could not be seen."""
        self.refusals: list[str] = []
        """What the loader must have said of files that it dropped."""
        self._add_requests()
        self._add_dropped()

    def _binaries(self, paths: Iterable[str]) -> list[Mapped]:
        read = ((path, self._files.elf(path)) for path in dict.fromkeys(paths))
        return [
            Mapped(path, elf, os.path.dirname(os.path.realpath(path) if elf.executable else path))
            for path, elf in read
            if isinstance(elf, Elf) and elf.machine == self._system.machine
        ]

    def _search(self, library_path: str) -> Search:
        folders = (
            folder for folder in re.split("[:;]", library_path) if folder != self._seen.entry
        )
        return Search(self._files, replace(self._system, library_path=":".join(folders)))

    def _seen_loaded(self) -> Iterator[Dependency]:
        for image, paths in self._seen.loaded.items():
            search = self._search(image.library_path)
            files = self._binaries(paths)
            main = next((file for file in files if file.path == image.executable), None)
            askers = [replace(file, parent=None if file is main else main) for file in files]
            unexplained = {file.path: file for file in files if _gpu_name(file)}
            needs = [(name, asker) for asker in askers for name in asker.elf.needed]
            names = [_gpu_name(file) for file in unexplained.values()]
            opens = [(name, asker) for asker in askers for name in names if _may_open(asker, name)]
            for name, asker in (*needs, *opens):
                is_open = unexplained and sonames.is_gpu_library(name)
                hit = next(search.candidates(name, asker), None) if is_open else None
                copy = self._files.copy(hit.path) if hit else None
                if hit and copy and unexplained.pop(copy.real, None):
                    how: How = "needed" if name in asker.elf.needed else "opened"
                    yield Dependency(name, "", how, copy, hit.rule)
            preloaded = set(map(os.path.realpath, re.split("[: ]", image.preloads)))
            for path, file in unexplained.items():
                link = Dependency(_gpu_name(file), "", "opened", self._files.copy(path))
                yield replace(link, rule="LD_PRELOAD" if path in preloaded else "its path")

    def _of_command(self, command: CommandFiles) -> Iterator[Dependency]:
        """What its own executable links is known, however brief the run."""
        for root in self._binaries([command.executable]):
            links = self._load(root).links
            has_started = all(link.found for link in links)
            for link in links if has_started else ():
                if sonames.is_gpu_library(link.name) and link.name not in self._loaded_names:
                    yield Dependency(link.name, "", "needed", link.found, link.rule)

    def _load(self, root: Mapped) -> Load:
        links = Process(Search(self._files, self._system), lambda _: ()).load(root)
        return Load(root.path, links, root.elf.executable)

    def _add_requests(self) -> None:
        loaded = {_plain(name) for name in (*self._loaded_names, *(k.name for k in self.links))}
        latest = self._successes()
        failures = []
        for name, times in self._seen.asked.items():
            if _plain(name) in loaded:
                latest[_stem(name)] = max(latest.get(_stem(name), 0), times[-1])
                continue
            hit, is_sure = self._answer(name)
            if hit and isinstance(hit.elf, Elf):
                latest[_stem(name)] = max(latest.get(_stem(name), 0), times[-1])
                if is_sure:
                    copy = self._files.copy(hit.path)
                    self.links.append(Dependency(name, "", "opened", copy, hit.rule))
            else:
                obstacle = UnreadableFile(hit.path, str(hit.elf)) if hit else None
                failures.append((Dependency(name, "", "opened", obstacle=obstacle), times[0]))
        for path, at in self._seen.opened.items():
            name = os.path.basename(path)
            if isinstance(elf := self._files.elf(path), BadElf) and _plain(name) not in loaded:
                obstacle = UnreadableFile(path, str(elf))
                failures.append((Dependency(name, "", "opened", obstacle=obstacle), at))
        for link, at in failures:
            # A program that tries several names has what it wants once one of them loads.
            since = 0 if link.name.endswith(".so") else at
            self._add_failure(link, is_made_good=latest.get(_stem(link.name), -1) >= since)

    def _successes(self) -> dict[str, float]:
        """When each library, in any version, was last loaded. A look comes later than an open."""
        opened = {os.path.realpath(path): at for path, at in self._seen.opened.items()}
        asked = set(map(_plain, self._seen.asked))
        latest: dict[str, float] = {}
        for path, at in (self._mapped | opened).items():
            name = os.path.basename(path)
            is_timed = _plain(name) in asked and path not in opened
            if not (is_timed or isinstance(self._files.elf(path), BadElf)):
                latest[_stem(name)] = max(latest.get(_stem(name), 0), at)
        return latest

    def _answer(self, name: str) -> tuple[SearchHit | None, bool]:
        """Where the search went on to, and whether that holds whichever file asked."""
        entry = self._seen.entry or ""
        rests = {image.library_path.partition(entry)[2].strip(":") for image in self._seen.loaded}
        known = [*self._named, *self._running]
        sure = [file for file in known if name in file.elf.needed] + [self._anyone]
        others = [file for file in (*known, *self._possible) if file.elf.runpath]
        for askers, is_sure in ((sure, True), (others, False)):
            for search in map(self._search, sorted(rests or {""}, reverse=True)):
                for asker in askers:
                    if hit := next(search.candidates(name, asker), None):
                        return hit, is_sure
        return None, False

    def _add_failure(self, link: Dependency, is_made_good: bool) -> None:
        name = link.name
        known = [file.path for file in (*self._named, *self._running) if name in file.elf.needed]
        possible = [file.path for file in self._possible if name in file.elf.needed]
        if needing := [path for path in known if not is_plug_in(path)]:
            self.links.append(replace(link, requester=needing[0], how="needed"))
            return
        is_for_plug_ins = (known or possible) and all(map(is_plug_in, (*known, *possible)))
        tried = (*self._mapped, *self._seen.opened, *(file.path for file in self._named))
        is_spare = (
            library_names.OPTIONAL_FOR.get(_stem(name)) in set(map(_stem, tried)) and not possible
        )
        if is_made_good or is_for_plug_ins or is_spare or library_names.is_optional(name):
            return
        if link.obstacle or self._seen.is_asker_seen(name):
            self.links.append(link)
        else:
            self.unsure.append(name)

    def _add_dropped(self) -> None:
        """A library that was tried and did not stay loaded may have been dropped with its user."""
        names = [*self._seen.asked, *map(os.path.basename, self._seen.opened)]
        kept = self._mapped.keys() - self._seen.unloaded
        tried = set(map(_stem, names)) - set(map(_stem, kept))
        found = [link.found.path for link in self.links if link.found]
        libraries = self._binaries([*self._seen.opened, *found])
        roots = [file for file in libraries if _stem(_gpu_name(file)) in tried]
        for file in (*self._named, *self._possible):
            if not is_plug_in(file.path) and tried.intersection(map(_stem, file.elf.needed)):
                roots.append(file)
        search = Search(self._files, self._system)
        for root in roots:
            if os.path.realpath(root.path) in kept:
                continue
            load = self._load(root)
            self.links += filter(self._is_lacked_by_gpu_code, load.links)
            for lack in unresolved(Program(root.path, "library", (load,)), search):
                if lack.link and _stem(lack.link.name) in tried:
                    self.refusals.append(_complaint(lack))

    def _is_lacked_by_gpu_code(self, link: Dependency) -> bool:
        """Such as the zlib that cuDNN needs, for which there is no decoy."""
        if link.found or sonames.is_gpu_library(link.name) or link.name in self._loaded_names:
            return False
        asker = os.path.basename(link.requester)
        return bool(sonames.parse(asker) or _DOES_GPU_WORK.search(asker))


def _complaint(lack: Unresolved) -> str:
    if "." in lack.what:
        return f"version `{lack.what}' not found (required by {lack.requester})"
    return f"{lack.requester}: undefined symbol: {lack.what}"


def _may_open(file: Mapped, name: str) -> bool:
    """The program may open any library, and a library its own parts."""
    is_part = sonames.component_of(name) == sonames.component_of(file.path)
    return file.parent is None or (is_part and name != _gpu_name(file))


def _gpu_name(file: Mapped) -> str:
    """Empty where it is no GPU library."""
    names = (file.elf.soname or "", os.path.basename(file.path))
    return next(filter(sonames.is_gpu_library, names), "")


def _plain(name: str) -> str:
    library = sonames.parse(name)
    return library.plain if library else name


def _stem(name: str) -> str:
    library = sonames.parse(name)
    return library.stem if library else os.path.basename(name).partition(".so")[0]
