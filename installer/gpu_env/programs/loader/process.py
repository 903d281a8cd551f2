"""Loading a file in the imagination: breadth first, each library once, as glibc does it."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from gpu_env.model.program import OWN_RULES, Copy, Dependency, How, Rival, Rule, UnreadableFile
from gpu_env.programs.elf import Elf
from gpu_env.programs.files import Refused
from gpu_env.programs.loader.search import Mapped, Search
from gpu_env.vendors.nvidia import sonames

_MAX_FILES = 5_000
_MAX_RIVALS = 16

Opens = Callable[[Mapped], Sequence[tuple[str, How]]]
"""Says what a file opens at run time."""


class OwnCopies:
    """The GPU libraries that came with the program."""

    def __init__(self, copies: Sequence[Copy] = ()) -> None:
        self.all = copies
        self._files = {(copy.name, copy.real) for copy in copies}
        self._named: dict[str, list[Copy]] = {}
        for copy in copies:
            self._named.setdefault(copy.name, []).append(copy)

    def rivals(self, name: str, winner: Copy) -> list[Copy]:
        """Where every package brings its own, comparing each with each would never end."""
        first = self._named.get(name, [])[:_MAX_RIVALS]
        return [*first, winner] if (name, winner.real) in self._files else first


class Process:
    def __init__(self, search: Search, opens: Opens, own: OwnCopies | None = None) -> None:
        self._search = search
        self._files = search.files
        self._opens = opens
        self._own = own or OwnCopies()
        self._answers: dict[str, tuple[Copy, Rule]] = {}
        self._inodes: dict[object, Copy] = {}
        self._waiting: deque[Mapped] = deque()
        self._links: list[Dependency] = []

    def load(self, root: Mapped) -> tuple[Dependency, ...]:
        if copy := self._files.copy(root.path):
            self._inodes[_inode(copy)] = copy
            if copy.soname:
                self._answers[copy.soname] = copy, "its path"
        self._waiting.append(root)
        *_, main = root.lineage()
        for name in self._search.system.preloads:
            self._preload(name, main, root)
        started: deque[Mapped] = deque()
        while (self._waiting or started) and len(self._inodes) <= _MAX_FILES:
            if self._waiting:
                started.append(file := self._waiting.popleft())
                requests: Sequence[tuple[str, How]] = [(name, "needed") for name in file.elf.needed]
            else:
                requests = self._opens(file := started.popleft())
            self._links += [self._request(name, file, how) for name, how in requests]
        return tuple(self._links)

    def _preload(self, name: str, main: Mapped, root: Mapped) -> None:
        link = self._find(Dependency(name, root.path), main, "LD_PRELOAD")
        if link.found:  # The loader goes on without one that is missing.
            self._links.append(link)

    def _request(self, name: str, requester: Mapped, how: How) -> Dependency:
        link = Dependency(name, requester.path, how)
        if name in self._answers:
            found, rule = self._answers[name]
            link = replace(link, found=found, rule=rule)
        else:
            link = self._find(link, requester)
        if link.found and sonames.parse(name):
            return self._with_losers(link, link.found, requester)
        return link

    def _find(self, link: Dependency, requester: Mapped, rule: Rule | None = None) -> Dependency:
        for candidate in self._search.candidates(link.name, requester):
            path, elf = candidate.path, candidate.elf
            if isinstance(elf, Elf) and (copy := self._files.copy(path)):
                answer = self._inodes.get(inode := _inode(copy), copy), rule or candidate.rule
                if inode not in self._inodes:
                    self._inodes[inode] = copy
                    self._waiting.append(Mapped(copy.path, elf, os.path.dirname(path), requester))
                for name in filter(None, (link.name, elf.soname)):
                    self._answers.setdefault(name, answer)
                return replace(link, found=answer[0], rule=answer[1], obstacle=None)
            link = replace(link, obstacle=UnreadableFile(os.path.abspath(path), str(elf)))
            if not isinstance(elf, Refused):
                return replace(link, rule=candidate.rule)
        return link

    def _with_losers(self, link: Dependency, winner: Copy, requester: Mapped) -> Dependency:
        """The rival is the loser with most symbols that are missed, else the program's own."""
        is_own = dict.fromkeys(self._own.rivals(link.name, winner), True)
        for candidate in self._search.candidates(link.name, requester):
            if copy := self._files.copy(candidate.path):
                is_own.setdefault(copy, candidate.rule in OWN_RULES)
        losers = [copy for copy in is_own if copy.real != winner.real]
        own_won = any(own for copy, own in is_own.items() if copy not in losers)
        rivals = [
            Rival(copy, self._missed(requester, winner, copy), is_own[copy] and not own_won)
            for copy in losers
            if self._differ(copy, winner)
        ]
        telling = [rival for rival in rivals if rival.symbols or rival.own]
        rival = max(telling, key=lambda rival: len(rival.symbols), default=None)
        return replace(link, rival=rival, has_twin=len(rivals) < len(losers))

    def _differ(self, first: Copy, second: Copy) -> bool:
        """Whether they are different builds, without comparing gigabytes."""
        sample = self._files.sample
        return first.size != second.size or sample(first.path) != sample(second.path)

    def _missed(self, requester: Mapped, winner: Copy, loser: Copy) -> tuple[str, ...]:
        symbols = self._files.symbols
        lacking = symbols(loser.path, True) - symbols(winner.path, True)
        # NVIDIA's libraries also export bits of the C++ library, which others can supply.
        ours = set(filter(sonames.is_gpu_symbol, lacking))
        return tuple(sorted(ours & symbols(requester.path, False))) if ours else ()


def _inode(copy: Copy) -> object:
    try:
        status = os.stat(copy.real)
    except OSError:
        return copy.real  # A member of a wheel.
    return status.st_dev, status.st_ino
