"""Files: opening, rights, room, links and renaming.

We set no rights. A read-only file could not be deleted, and all its hard links share that mark.
"""

import ctypes
import functools
import msvcrt
import os
import tempfile
import threading
import winreg
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from gpu_env.system.windows import api
from gpu_env.system.windows.link_files import LINK_HEAD
from gpu_env.system.windows.link_files import patiently as patiently

HAS_LINKS = False
KEEPS_LOADED_FILES = True
MODE_BITS = 0
_READ, _WRITE = 0x8000_0000, 0x4000_0000
_SHARE_ALL = 7  # Reading, writing, and deleting, which includes renaming.
_OPEN_EXISTING, _OPEN_ALWAYS = 3, 4
_SHARING_VIOLATION = 32
_SET_SPARSE = 0x900C4
_SHORT_PATH = 259
_FILE_SYSTEM = r"SYSTEM\CurrentControlSet\Control\FileSystem"
_seeking = threading.Lock()


def open_file(path: str | Path, flags: int, mode: int = 0o644) -> int:
    writes = bool(flags & (os.O_WRONLY | os.O_RDWR))
    access = _READ | _WRITE if writes else _READ
    way = _OPEN_ALWAYS if flags & os.O_CREAT else _OPEN_EXISTING
    handle = patiently(lambda: _open(path, access, way))
    if writes:  # Else NTFS would first fill the file with zeros, up to each write.
        count = ctypes.byref(ctypes.c_uint32())
        api.call("DeviceIoControl", handle, _SET_SPARSE, None, 0, None, 0, count, None)
    return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)


def _open(path: str | Path, access: int, way: int) -> int:
    handle: int = api.call("CreateFileW", str(path), access, _SHARE_ALL, None, way, 0, None)
    if handle == api.INVALID_HANDLE:
        raise api.last_error(path)
    return handle


def open_to_read(path: Path, *, wait: bool) -> BinaryIO:
    if os.path.isdir(path):  # Windows would say that access is denied.
        raise IsADirectoryError(None, "Is a directory", str(path))
    return open(open_file(path, os.O_RDONLY), "rb")


def read_at(descriptor: int, count: int, offset: int) -> bytes:
    with _seeking:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, count)


def write_at(descriptor: int, data: bytes | memoryview, offset: int) -> int:
    with _seeking:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.write(descriptor, data)


def set_mode(file: str | Path | int, mode: int) -> None:
    pass


def is_own(status: os.stat_result) -> bool:
    """Hard links and times are open to all who may write."""
    return True


def is_code(path: Path) -> bool:
    return path.suffix.lower() in (".dll", ".exe")


def is_open(path: Path) -> bool | None:
    """A file that is loaded, under any of its names, cannot be opened for writing."""
    try:
        api.call("CloseHandle", _open(path, _WRITE, _OPEN_EXISTING))
    except OSError as error:
        return True if error.winerror == _SHARING_VIOLATION else None
    return False


def allocated(path: str | Path) -> int:
    length, high = os.lstat(path).st_size, ctypes.c_uint32()
    low: int = api.call("GetCompressedFileSizeW", str(path), ctypes.byref(high))
    return min(high.value << 32 | low, length)


def reserve(descriptor: int, count: int) -> int:
    """Nothing is set aside. The free space that Windows states already counts quotas."""
    return 0


def clone(source: int, destination: int) -> bool:
    return False


def is_in_memory(folder: Path) -> bool:
    return False


def allows_programs(folder: str | Path) -> bool:
    return True


def temporary_folders() -> list[str]:
    return [tempfile.gettempdir()]


@functools.cache
def longest_path() -> int:
    """Only an administrator can switch long paths on."""
    with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _FILE_SYSTEM) as key:
        if winreg.QueryValueEx(key, "LongPathsEnabled")[0]:
            return api.LONGEST_PATH
    return _SHORT_PATH


def make_link(link: Path, target: str | Path) -> None:
    with link.open("x", encoding="utf-8", newline="") as file:
        file.write(f"{LINK_HEAD}\n{target}\n")
        file.flush()
        os.fsync(file.fileno())  # An empty one would hide the environment after a power cut.


def set_link_time(link: Path, time_ns: int) -> None:
    patiently(lambda: os.utime(link, ns=(time_ns, time_ns)))


def rename_if_free(source: Path, destination: Path) -> bool:
    try:
        patiently(lambda: source.rename(destination))
    except FileExistsError:
        return False
    return True


def exchange(first: Path, second: Path) -> bool:
    return False
