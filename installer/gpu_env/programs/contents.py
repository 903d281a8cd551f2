"""The files in a folder or a wheel that could be binaries."""

import os
import re
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from glob import escape, glob

from gpu_env.model.errors import InputError
from gpu_env.model.prefix_paths import HIDDEN_SUFFIX, slashed
from gpu_env.model.program import UnreadableFile
from gpu_env.model.wording import size
from gpu_env.programs.files import DAMAGED_ZIP
from gpu_env.programs.formats import NATIVE
from gpu_env.vendors.nvidia import sonames

_MAX_ENTRIES = 500_000
_TOO_MANY = f"it holds more than {_MAX_ENTRIES:,} entries"
_MAX_DEPTH = 40
_TOO_DEEP = f"lies more than {_MAX_DEPTH} folders deep"
_MAX_UNPACKED = 8_000_000_000
_MAX_RATIO = 500
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ZIP_TAIL = 1 << 17
_ZIP64_END = re.compile(rb"PK\x06\x06.{28}(.{8}).{16}PK\x06\x07", re.DOTALL)

_NEVER_ELF = (".py", ".pyc", ".pyi", ".h", ".hpp", ".cuh", ".txt", ".json", ".R", ".html")
_NO_CODE = ("__pycache__", "include", ".git", "stubs")
_OTHER_ENVIRONMENTS = ("pkgs", "envs")


@dataclass
class Contents:
    paths: list[str] = field(default_factory=list)
    unreadable: list[UnreadableFile] = field(default_factory=list)


def libraries_in(folders: Iterable[str]) -> list[str]:
    """The GPU libraries directly in these folders."""
    patterns = (f"{escape(folder)}/{NATIVE.gpu_libraries}" for folder in dict.fromkeys(folders))
    return [slashed(path) for p in patterns for path in sorted(glob(p)) if sonames.parse(path)]


def of_folder(top: str) -> Contents:
    """Links to folders are not followed, so that no walk can loop or leave `top`."""
    contents = Contents()
    is_conda = os.path.isdir(f"{top}/conda-meta")
    waiting, seen = [(top, 0)], 0
    while waiting:
        folder, depth = waiting.pop()
        skipped = _NO_CODE + (_OTHER_ENVIRONMENTS if is_conda and not depth else ())
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if (seen := seen + 1) > _MAX_ENTRIES:
                        raise _too_much(top, _TOO_MANY)
                    if not entry.is_dir(follow_symlinks=False):
                        if _may_be_elf(entry):
                            contents.paths.append(slashed(entry.path))
                    elif depth == _MAX_DEPTH:
                        contents.unreadable.append(UnreadableFile(entry.path, _TOO_DEEP))
                    elif entry.name not in skipped and not entry.name.endswith(HIDDEN_SUFFIX):
                        waiting.append((entry.path, depth + 1))
        except OSError as error:
            if folder == top:
                raise
            contents.unreadable.append(UnreadableFile(folder, f"cannot be read: {error.strerror}"))
    contents.paths.sort()
    return contents


def _may_be_elf(entry: os.DirEntry[str]) -> bool:
    if entry.name.endswith(_NEVER_ELF):
        return False
    return bool(NATIVE.named.search(entry.name)) or (
        NATIVE.has_modes and os.path.isfile(entry.path) and bool(entry.stat().st_mode & 0o111)
    )


def open_wheel(path: str) -> zipfile.ZipFile:
    # zipfile would first hold every entry in memory.
    if _stated_entries(path) > _MAX_ENTRIES:
        raise _too_much(path, _TOO_MANY)
    try:
        return zipfile.ZipFile(path)
    except DAMAGED_ZIP as error:
        raise InputError(
            f"cannot read the wheel {path}",
            cause=f"it is cut short, or is no zip file ({error})",
            hint="download it again",
        ) from error


def _stated_entries(path: str) -> int:
    """The count in the ZIP64 end record, which only an archive of few entries may lack."""
    with open(path, "rb") as stream:
        stream.seek(max(os.path.getsize(path) - _ZIP_TAIL, 0))
        record = _ZIP64_END.search(stream.read())
    return int.from_bytes(record[1], "little") if record else 0


def of_wheel(wheel: zipfile.ZipFile) -> Contents:
    path = slashed(str(wheel.filename))
    if len(wheel.infolist()) > _MAX_ENTRIES:
        raise _too_much(path, _TOO_MANY)
    # zipfile sets no bound on what one read of another method may unpack.
    if any(member.compress_type not in _METHODS for member in wheel.infolist()):
        raise _too_much(path, "it is packed with a method other than deflate")
    members = [
        member
        for member in wheel.infolist()
        if NATIVE.named.search(member.filename)
        or (member.external_attr >> 16 & 0o111 and not member.filename.endswith(("/", *_NEVER_ELF)))
    ]
    limit = min(_MAX_UNPACKED, _MAX_RATIO * os.path.getsize(path))
    if (unpacked := sum(member.file_size for member in members)) > limit:
        raise _too_much(path, f"its binaries unpack to {size(unpacked)}, past {size(limit)}")
    return Contents(sorted(f"{path}/{member.filename}" for member in members))


def _too_much(path: str, cause: str) -> InputError:
    return InputError(
        f"cannot inspect {path}", cause=cause, hint="name the program, or one package's folder"
    )
