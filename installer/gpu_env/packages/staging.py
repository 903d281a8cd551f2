"""Changing a venv in one step: the work is done on a copy beside it, which then takes its place."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gpu_env.model.errors import GpuEnvError, InputError
from gpu_env.model.prefix_paths import HIDDEN_SUFFIX, slashed
from gpu_env.model.reporter import Reporter
from gpu_env.model.systems import LINUX, SYSTEM, WINDOWS
from gpu_env.system import files
from gpu_env.system.disk import link_or_copy_with_mode
from gpu_env.system.locking import locked
from gpu_env.system.native import filing, places

_LARGEST_SCRIPT = 1_000_000


_MOVABLE = "relocatable = true\n"


class Stage:
    options = {LINUX: (), WINDOWS: ("--relocatable",)}[SYSTEM]
    """For `uv venv`. A launcher on Windows is a program, which `readdress` cannot change."""

    def __init__(self, venv: Path) -> None:
        self.venv = venv
        self.room = venv.with_name(f".{venv.name.lstrip('.')}{HIDDEN_SUFFIX}")
        self.path = venv
        """Where the packages are now: the venv itself, until a change begins."""
        # A killed run's uv may still be writing to that run's own.
        self._new, self._old = self.room / f"new-{os.urandom(4).hex()}", self.room / "old"

    def begin(self, make: Callable[[Path], None] | None = None) -> None:
        """From a copy of the venv, or from the empty one that `make` makes."""
        if make:
            shutil.rmtree(self._new, ignore_errors=True)
            make(self._new)
        elif self.path != self._new:
            shutil.copytree(
                self.venv, self._new, symlinks=True, copy_function=link_or_copy_with_mode
            )
            if self.options:
                self._make_movable()
        self.path = self._new

    def _make_movable(self) -> None:
        """So that the launchers which uv adds find the Python beside them."""
        if (settings := self._new / "pyvenv.cfg").is_file():
            text = os.fsdecode(settings.read_bytes())
            if _MOVABLE.strip() not in text:
                files.write_text(settings, f"{text.rstrip()}\n{_MOVABLE}")

    def final(self, path: str) -> str:
        return slashed(path).replace(slashed(str(self._new)), slashed(str(self.venv)), 1)

    def commit(self) -> None:
        if self.path == self.venv:
            return
        # Only the end of the path, which no script quotes or escapes.
        self.readdress(f"/{self.room.name}/{self._new.name}", f"/{self.venv.name}")
        is_there = self.venv.is_dir() and any(self.venv.iterdir())
        if not (is_there and filing.exchange(self._new, self.venv)):
            if is_there:
                self._set_aside()
            elif self.venv.is_dir():
                self.venv.rmdir()
            files.move(self._new, self.venv)
        self.path = self.venv

    def _set_aside(self) -> None:
        try:
            files.move(self.venv, self._old)
        except PermissionError as error:
            raise GpuEnvError(
                f"cannot replace {self.venv}",
                cause=f"{error.strerror}, as when a program has one of its files open",
                hint="it is as it was; close its Pythons and editors, then run `gpu-env sync`",
            ) from error

    def recover(self) -> None:
        """On NFS and Windows the change takes two renames, and a kill may come between them."""
        if self._old.is_dir() and not os.path.lexists(self.venv):
            files.move(self._old, self.venv)

    def clear(self) -> None:
        self.recover()
        for folder in (*self.room.glob("new-*"), self._old):
            shutil.rmtree(folder, ignore_errors=True)

    def readdress(self, old: str, new: str) -> None:
        """Replace a path in the copy's scripts."""
        staged, final = os.fsencode(old), os.fsencode(new)
        for script in (self._new / places.SCRIPTS).iterdir():
            if script.is_symlink() or not script.is_file():
                continue
            status = script.stat()
            data = script.read_bytes() if status.st_size < _LARGEST_SCRIPT else b""
            if staged in data and b"\0" not in data:
                script.unlink()
                script.write_bytes(data.replace(staged, final))
                script.chmod(status.st_mode)


@contextmanager
def staged(venv: Path, reporter: Reporter) -> Iterator[Stage]:
    """What is not committed is dropped."""
    stage = Stage(venv)
    if os.path.ismount(venv) or not os.access(_nearest(venv.parent), os.W_OK):
        raise InputError(
            f"cannot change {venv} safely",
            cause="it is replaced by a rename, and it is a mount or its folder is not writable",
            hint="name a venv in a folder of your own with --venv",
        )
    lock = stage.room / "lock"
    try:
        with locked(lock, reporter):
            try:
                (stage.room / ".gitignore").write_text("*\n")
                stage.clear()
                yield stage
            finally:
                stage.clear()
                for name in (".gitignore", "lock"):
                    with suppress(PermissionError):  # On Windows, the lock goes as it is released.
                        (stage.room / name).unlink(missing_ok=True)
    finally:
        files.remove_if_empty(stage.room)


def _nearest(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if path.exists())
