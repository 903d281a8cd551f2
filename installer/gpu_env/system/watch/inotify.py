"""Learning that a file was opened. Whoever opens it is neither held up nor told."""

import ctypes
import os
import struct
from collections.abc import Iterator
from contextlib import suppress

_IN_CLOSE_NOWRITE, _IN_OPEN = 0x10, 0x20
_EVENT = struct.Struct("iIII")
_QUEUE_BYTES = 1 << 20


class Opens:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._descriptor = _checked(self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._paths: dict[int, str] = {}

    def fileno(self) -> int:
        return self._descriptor

    def close(self) -> None:
        os.close(self._descriptor)

    def watch(self, path: str) -> None:
        """A file, or the files in a folder. Of several names for one file, the first is told."""
        # The kernel merges an event with its like, unless another comes between.
        events = _IN_OPEN | _IN_CLOSE_NOWRITE
        watch = self._libc.inotify_add_watch(self._descriptor, os.fsencode(path), events)
        self._paths.setdefault(_checked(watch), path)

    def read(self) -> Iterator[tuple[str, str]]:
        """In order, each watched path, and for a folder the name of the file in it."""
        data, start = b"", 0
        with suppress(BlockingIOError):
            data = os.read(self._descriptor, _QUEUE_BYTES)
        while start < len(data):
            watch, mask, _, length = _EVENT.unpack_from(data, start)
            start += _EVENT.size + length
            if mask == _IN_OPEN:
                yield self._paths[watch], os.fsdecode(data[start - length : start].rstrip(b"\0"))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
