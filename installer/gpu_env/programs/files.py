"""Binaries on disk and inside wheels, each read once. A member's path is `WHEEL/MEMBER`."""

import errno
import os
import posixpath
import stat
import zipfile
import zlib
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from gpu_env.model.prefix_paths import slashed
from gpu_env.model.program import Copy
from gpu_env.programs.elf import BadElf, Elf, NotElf
from gpu_env.programs.formats import NATIVE

if TYPE_CHECKING:
    from gpu_env.programs.formats import Reader

T = TypeVar("T")

_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG)
DAMAGED_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


class Refused(BadElf):
    """The system would not open the file, so the loader goes on looking."""

    def __init__(self, error: OSError) -> None:
        self.is_loop = error.errno == errno.ELOOP
        super().__init__(
            "is a loop of links" if self.is_loop else f"cannot be read: {error.strerror}"
        )


class Files:
    def __init__(self, wheel: zipfile.ZipFile | None = None) -> None:
        self._wheel = wheel
        self._inside = slashed(f"{wheel.filename}/") if wheel else None
        self.elf = cache(self._elf)
        self.copy = cache(self._copy)
        self.strings = cache(self._strings)
        self.subfolders = cache(_subfolders)
        self.symbols = cache(self._symbols)
        self.versions = cache(lambda path: self._try(path, lambda reader: reader.versions()))
        self.kernels = cache(lambda path: self._try(path, lambda reader: reader.kernels()))
        self.static_runtime = cache(
            lambda path: self._try(path, lambda reader: reader.static_runtime())
        )
        self.sample = cache(lambda path: self._ask(path, lambda reader: reader.sample()))

    def _elf(self, path: str) -> Elf | BadElf | None:
        """None where there is no such file."""
        try:
            return self._ask(path, lambda reader: reader.linkage())
        except BadElf as problem:
            return problem
        except OSError as error:
            return None if error.errno in _ABSENT else Refused(error)

    def _copy(self, path: str) -> Copy | None:
        if not isinstance(elf := self.elf(path), Elf):
            return None
        member = self._member(path)
        size = member.file_size if member else os.path.getsize(path)
        real, tidy = os.path.realpath(path), os.path.abspath(path)
        # Dropping `..` from a path is wrong where it follows a link.
        shown = tidy if os.path.realpath(tidy) == real else path
        return Copy(slashed(shown), slashed(real), size, elf.soname, elf.glibc)

    def _strings(self, path: str) -> frozenset[str]:
        in_order = self._member(path) is not None
        return self._names(path, lambda reader: reader.library_strings(in_order=in_order))

    def _symbols(self, path: str, defined: bool) -> frozenset[str]:
        return self._names(path, lambda reader: reader.symbols(defined=defined))

    def _names(self, path: str, question: "Callable[[Reader], frozenset[str]]") -> frozenset[str]:
        return self._try(path, question) or frozenset()

    def _try(self, path: str, question: "Callable[[Reader], T]") -> T | None:
        try:
            return self._ask(path, question)
        except (BadElf, OSError):
            return None  # A file with damaged sections still loads.

    def _ask(self, path: str, question: "Callable[[Reader], T]") -> T:
        if self._wheel and (member := self._member(path)):
            try:
                with self._wheel.open(member) as stream:
                    return question(NATIVE.reader(stream, member.file_size))
            except DAMAGED_ZIP as error:
                raise BadElf(f"cannot be unpacked: {error}") from error
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise NotElf("is not a regular file")
        with open(path, "rb") as stream:
            return question(NATIVE.reader(stream, status.st_size))

    def _member(self, path: str) -> zipfile.ZipInfo | None:
        if not (self._wheel and self._inside and slashed(path).startswith(self._inside)):
            return None
        return self._wheel.NameToInfo.get(
            posixpath.normpath(slashed(path).removeprefix(self._inside))
        )


def _subfolders(folder: str, names: tuple[str, ...]) -> list[str]:
    return [path for name in names if os.path.isdir(path := os.path.join(folder, name))]
