"""Whether a program on this node has loaded a generation's files.

Linux shows us only our own programs' files. Of other users' it tells less, so we err on the side
of keeping.
"""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from gpu_env.model.prefix_paths import HIDDEN_SUFFIX, RECORD, is_inside
from gpu_env.prefix.generations import ManagedPrefix
from gpu_env.system.files import paths_under
from gpu_env.system.native import filing, neighbours


class Jobs:
    def __init__(self, managed: ManagedPrefix) -> None:
        self._managed = managed

    @cached_property
    def _mapped(self) -> set[str]:
        return {path for path in neighbours.files_in_use() if HIDDEN_SUFFIX + os.sep in path}

    def use_of(self, generation: Path) -> str | None:
        """Who uses it, or may, as a clause."""
        real = str(generation.resolve())
        if any(is_inside(path, real) for path in self._mapped):
            return "a running program uses it"
        answers = self._open_files(generation).values()
        if True in answers:
            return "a running program uses it, or a file that it shares"
        if None in answers and (process := self._colleague(generation)):
            return f"another user's running program may use it (process {process})"
        return None

    def has_unseen_user(self) -> bool:
        """Whether someone has a file open that no other environment can share."""
        generations = self._managed.generations()
        for generation in generations:
            for path, answer in self._open_files(generation).items():
                if answer:
                    same = (other / path.relative_to(generation) for other in generations)
                    ours = sum(file.exists() and file.samefile(path) for file in same)
                    if path.stat().st_nlink <= ours + 1:  # The one more is the store's.
                        return True
        return False

    def _open_files(self, generation: Path) -> dict[Path, bool | None]:
        """An answer for each library and program. None where we cannot tell."""
        # Nobody keeps the record open, so this shows whether the file system gives true answers.
        if filing.is_open(generation / RECORD) is not False:
            return {generation / RECORD: None}
        # Generations share files, so our own programs may hold these through another one.
        ours = set()
        for path in () if filing.KEEPS_LOADED_FILES else self._mapped:
            with suppress(OSError):
                ours.add(os.stat(path).st_ino)
        code = filter(filing.is_code, map(generation.joinpath, paths_under(generation)))
        return {
            path: None if path.lstat().st_ino in ours else filing.is_open(path) for path in code
        }

    def _colleague(self, generation: Path) -> int | None:
        """A process of someone who shares the prefix, old enough to have seen the generation."""
        managed = self._managed
        retired = managed.pointer.is_symlink() and managed.current() != generation
        until = managed.pointer.lstat().st_ctime if retired else float("inf")
        return neighbours.colleague(managed.hidden, until)
