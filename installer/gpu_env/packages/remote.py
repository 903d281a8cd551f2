"""Reading parts of a wheel where it is, by HTTP ranges."""

import os
import re
from pathlib import Path

from gpu_env.fetch import urls
from gpu_env.fetch.retry import TransientError, persist
from gpu_env.fetch.session import get
from gpu_env.fetch.urls import local_path
from gpu_env.model.errors import FetchError
from gpu_env.model.release import PackageFile
from gpu_env.packages.indexes import Indexes

_BLOCK = 128 * 1024
_WHOLE = 32_000_000
"""The most that is read from a server that sends only whole files."""


class NoRanges(FetchError):
    size: int | None = None


class RemoteFile:
    def __init__(self, file: PackageFile, indexes: Indexes) -> None:
        self._url, self._indexes = file.url, indexes
        self._path: Path | None = local_path(file.url)
        self._parts: dict[int, bytes] = {}
        self.size = os.path.getsize(self._path) if self._path else file.size or 0
        if not self.size:
            self._get(0, 1)

    def read(self, offset: int, count: int) -> bytes:
        if self._path:
            with self._path.open("rb") as stream:
                stream.seek(offset)
                return stream.read(count)
        end = min(offset + count, self.size)
        for is_fetched in (False, True):
            for start, data in self._parts.items():
                if start <= offset and end <= start + len(data):
                    return data[offset - start : end - start]
            if not is_fetched and offset < end:
                start = max(min(offset, self.size - _BLOCK), 0)
                self._get(start, min(max(end, start + _BLOCK), self.size))
        return b""

    def _get(self, start: int, end: int) -> None:
        def attempt() -> None:
            headers = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
            with get(self._indexes.session(self._url), self._url, headers) as reply:
                stated = reply.headers.get("Content-Range", "")
                if part := re.fullmatch(r"bytes (\d{1,15})-(\d{1,15})/(\d{1,15})", stated):
                    first, count, self.size = int(part[1]), end - start, int(part[3])
                else:
                    length = reply.headers.get("Content-Length", "")
                    first, count = 0, int(length) if length.isdecimal() else _WHOLE + 1
                    if count > _WHOLE:
                        raise _no_ranges(self._url, length)
                    self.size = count
                self._parts[first] = data = reply.raw.read(count, decode_content=False)
                if len(data) < min(count, self.size - first):
                    raise TransientError("the reply ended early")

        persist(attempt, self._url, self._indexes.stop, retries=2)


def size_of(file: PackageFile, indexes: Indexes) -> int | None:
    """For an index that states none."""
    try:
        return RemoteFile(file, indexes).size
    except NoRanges as error:
        return error.size


def _no_ranges(url: str, length: str) -> NoRanges:
    cause = "its server sends only whole files"
    error = NoRanges(f"cannot look into {urls.shown(url)}", cause=cause, hint="use another index")
    error.size = int(length) if length.isdecimal() else None
    return error
