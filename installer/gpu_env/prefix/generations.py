"""A prefix and its generations.

An environment's files are in a generation: a folder that never changes once it is shown. All
generations of a prefix lie in its hidden folder. One link, the pointer, selects one by a rename.

    new path         PREFIX -> .PREFIX.gpu-env/gen-…
    existing folder  PREFIX/lib -> .gpu-env/current/lib, and PREFIX/.gpu-env/current -> gen-…

The second form serves an empty folder that someone else made, which we must not replace.
Windows has only that form, with a text file for the pointer, and no other link. Programs are led
into the generation itself.

Where jobs may be running unseen, `remove` points to `removed-…` instead. That folder links to all
of the generation but its record. So it is no environment, and yet a job can open a library.
"""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gpu_env.model.errors import GpuEnvError, InputError
from gpu_env.model.prefix_paths import HIDDEN_SUFFIX, RECORD
from gpu_env.prefix.registry import NEVER_DEFAULT, home
from gpu_env.store.entries import Store
from gpu_env.system.files import check_deletable, delete, delete_tree, make_folders, move
from gpu_env.system.native import filing, mounts, places
from gpu_env.system.prefixes import is_environment

THROUGH_POINTER = f"{HIDDEN_SUFFIX}/current/"
_TOKEN = "[0-9a-f]" * 12
USE_RECORDS = "use-*.json"
_OUR_NAMES = re.compile(
    rf"(gen|tmp|retired|removed)-{_TOKEN}|current|lock(\..*)?|store-v[0-9]+"
    r"|\.?use-.*|\.nfs.*|\.fuse_hidden.*"
)
_ENTRANCES = (RECORD, "activate.sh", "activate.fish")


def hidden_folders(prefix: Path) -> tuple[Path, Path]:
    """Where a prefix's hidden folder is, in each of the two forms."""
    return prefix.parent / f".{prefix.name}{HIDDEN_SUFFIX}", prefix / HIDDEN_SUFFIX


def real_prefix(prefix: str) -> str:
    """The one path of a prefix that links, or the path of a generation, give many names."""
    real = Path(os.path.realpath(prefix))
    hidden = real.parent
    if not (hidden.name.endswith(HIDDEN_SUFFIX) and real.name.startswith(("gen-", "removed-"))):
        return str(real)
    return str(hidden.parent / hidden.name.removesuffix(HIDDEN_SUFFIX)[1:])


def is_removed(prefix: Path) -> bool:
    """Whether it is a link that stays only for running jobs."""
    return _target(prefix).startswith(f".{prefix.name}{HIDDEN_SUFFIX}/removed-")


def has_hidden_folder(prefix: Path) -> bool:
    return any(map(_is_hidden_folder, hidden_folders(prefix)))


def _is_hidden_folder(folder: Path) -> bool:
    """The name does not tell: GPU_ENV_HOME=~/.gpu-env does not make ~ a prefix."""
    if not os.path.isdir(folder):
        return False
    if any(folder.glob(f"gen-{_TOKEN}")):
        return True
    return not _is_home(folder) and all(_OUR_NAMES.fullmatch(p.name) for p in folder.glob("*"))


def _is_home(folder: Path) -> bool:
    marks = (folder / "envs", Store(folder).lock)
    return os.path.realpath(folder) == os.path.realpath(home()) or any(map(os.path.exists, marks))


@dataclass(frozen=True)
class ManagedPrefix:
    prefix: Path
    hidden: Path
    pointer: Path

    @classmethod
    def at(cls, prefix: Path) -> Self:
        """Raises InputError where something that is not ours is in the way."""
        beside, inside = hidden_folders(prefix)
        is_new = not os.path.lexists(prefix)
        if filing.HAS_LINKS and (is_new or _target(prefix).startswith(f"{beside.name}/")):
            if os.path.isdir(beside) and not _is_hidden_folder(beside):
                raise InputError(
                    f"refusing to change {prefix}",
                    cause=f"its files would go in {beside}, which holds something else",
                    hint="choose another --prefix or --name",
                )
            return cls(prefix, beside, prefix)
        is_empty = prefix.is_dir() and set(os.listdir(prefix)) <= {"lost+found"}
        if is_new or is_empty or _is_hidden_folder(inside):
            return cls(prefix, inside, inside / "current")
        if is_environment(str(prefix)):
            raise InputError(
                f"refusing to change {prefix}",
                cause="it is a copy of an environment, or not the path that it was installed at",
                hint="give the prefix that `gpu-env list` shows; if you renamed it, undo that",
            )
        raise InputError(
            f"refusing to change {prefix}",
            cause="it is not an empty folder, and gpu-env did not make it",
            hint="choose a new or empty folder with --prefix, or another --name",
        )

    @property
    def lock(self) -> Path:
        return self.hidden / "lock"

    @property
    def store(self) -> Store:
        """Used in place of the home's store when that is on another file system, or read-only."""
        return Store(self.hidden / "own" if _is_home(self.hidden) else self.hidden)

    @property
    def _has_entrances(self) -> bool:
        return filing.HAS_LINKS and self.pointer != self.prefix

    def current(self) -> Path | None:
        generation = self.pointer.parent / _target(self.pointer)
        return generation if generation in self.generations() else None

    def generations(self) -> list[Path]:
        return sorted(self.hidden.glob(f"gen-{_TOKEN}"))

    def reached_elsewhere(self) -> dict[Path, Path]:
        """The generations whose pointer someone has renamed or copied, each with that link."""
        folder, hidden, reached = self.pointer.parent, self.hidden.resolve(), {}
        for link in folder.iterdir():
            if link != self.pointer and (target := Path(_target(link))).name.startswith("gen-"):
                generation = Path(os.path.realpath(folder / target))
                if generation.parent == hidden and generation.is_dir():
                    reached[self.hidden / generation.name] = link
        return reached

    @contextmanager
    def new_generation(self) -> Iterator[Path]:
        """Yield a hidden folder to fill, then show it."""
        token = os.urandom(6).hex()
        staged, generation = self.hidden / f"tmp-{token}", self.hidden / f"gen-{token}"
        try:
            make_folders(staged)
            yield staged
            if self._has_entrances:
                self._link_entrances(staged)
            move(staged, generation)
            filing.make_link(staged, generation.relative_to(self.pointer.parent))
            self._switch(staged)
        finally:
            self.sweep()

    def _switch(self, link: Path) -> None:
        old = self.current()
        move(link, self.pointer)
        if old and mounts.is_on_network(self.hidden):
            with suppress(OSError):
                _beside(old, "retired").touch()

    def retired_at(self, generation: Path) -> float:
        """When new jobs stopped getting it. In doubt, a later time."""
        mark = _beside(generation, "retired")
        with suppress(OSError):
            if not mark.exists():
                if self.pointer.is_symlink():
                    return self.pointer.lstat().st_ctime
                mark.touch()
            return mark.stat().st_mtime
        return time.time()

    def retire(self, generation: Path) -> None:
        """Make the environment absent, but leave the paths that a running job may open."""
        if not filing.HAS_LINKS:
            self.withdraw()
            return
        staged, remains = _beside(generation, "tmp"), _beside(generation, "removed")
        try:
            make_folders(staged)
            for name in set(os.listdir(generation)).difference(_ENTRANCES):
                (staged / name).symlink_to(f"../{generation.name}/{name}")
            staged.rename(remains)
            staged.symlink_to(remains.relative_to(self.pointer.parent))
            filing.set_link_time(staged, NEVER_DEFAULT)
            self._switch(staged)
        finally:
            self.sweep()

    def _link_entrances(self, generation: Path) -> None:
        for name in os.listdir(generation):
            entrance, target = self.prefix / name, THROUGH_POINTER + name
            if _target(entrance) != target:
                if entrance.is_symlink():
                    entrance.unlink()
                elif entrance.exists():
                    raise GpuEnvError(
                        f"cannot wire {self.prefix}",
                        cause=f"{entrance} is in the way, and gpu-env did not make it",
                        hint="move it out of the prefix, then run the same command again",
                    )
                entrance.symlink_to(target)

    def give_up(self, generation: Path) -> None:
        """The user wants it gone with all that it holds, but a loaded file cannot go yet."""
        _beside(generation, "forced").touch()

    def is_given_up(self, generation: Path) -> bool:
        return _beside(generation, "forced").exists()

    def withdraw(self) -> None:
        """Make the environment absent, by one unlink."""
        delete(self.pointer)

    def delete(self, generation: Path) -> None:
        check_deletable(generation)
        if self._is_shown(_beside(generation, "removed")):
            self.withdraw()
        move(generation, doomed := self.hidden / f"tmp-{os.urandom(6).hex()}")
        delete_tree(doomed)
        self.sweep()

    def _is_shown(self, folder: Path) -> bool:
        return self.pointer.parent / _target(self.pointer) == folder

    def sweep(self) -> None:
        """Delete what a killed run left."""
        for path in self.hidden.glob(f"tmp-{_TOKEN}"):
            if path.is_symlink() or path.is_file():
                delete(path)
            else:
                shutil.rmtree(path, ignore_errors=True)  # It may be another user's.
        for path in self.hidden.glob(f"removed-{_TOKEN}"):
            if not self._is_shown(path):
                shutil.rmtree(path, ignore_errors=True)
        for word in ("retired", "forced"):
            for path in self.hidden.glob(f"{word}-{_TOKEN}"):
                if not _beside(path, "gen").exists():
                    path.unlink()
        if self._has_entrances:
            # The record's link goes first: an environment is absent before it loses a part.
            for path in sorted(self.prefix.iterdir(), key=lambda path: path.name != RECORD):
                if _target(path).startswith(THROUGH_POINTER) and not path.exists():
                    path.unlink()

    def vacate(self) -> None:
        """Remove the hidden folder, if it holds neither a generation nor a download."""
        if not self.generations() and self.store.is_empty():
            shutil.rmtree(self.store.root, ignore_errors=True)
            for pattern in (USE_RECORDS, f".{USE_RECORDS}.*.tmp", "lock*"):
                for path in self.hidden.glob(pattern):
                    with suppress(PermissionError):  # On Windows, the lock goes as it is released.
                        path.unlink(missing_ok=True)
            with suppress(OSError):
                self.hidden.rmdir()


def _beside(path: Path, word: str) -> Path:
    """The name in the hidden folder that has the same token."""
    return path.with_name(f"{word}-{path.name.partition('-')[2]}")


def _target(link: Path) -> str:
    try:
        return places.read_link(link)
    except OSError:
        return ""
