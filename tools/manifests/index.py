"""Reading wheels on a package index without downloading them."""

import functools
import io
import re
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import requests
from packaging.version import Version

from gpu_env.catalog import wheel_names
from gpu_env.catalog.wheel_names import WheelName
from gpu_env.fetch.index import read_links
from gpu_env.fetch.retry import persist
from gpu_env.fetch.session import get, new_session
from gpu_env.fetch.urls import project_url
from gpu_env.model.plan import Wheel

_BLOCK = 1 << 16


@dataclass(frozen=True)
class Published:
    filename: str
    url: str
    sha256: str
    size: int
    named: WheelName

    @property
    def version(self) -> Version:
        return Version(self.named.version)

    @property
    def blake2b(self) -> str | None:
        """PyPI names a file's folder after it."""
        folder = re.search(r"/packages/([0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60})/", self.url)
        return folder[1].replace("/", "") if folder else None


class Index:
    def __init__(self, url: str) -> None:
        self._url = url
        self.wheels = functools.cache(self._wheels)

    def pinned(self, wheel: Wheel) -> Published:
        if not wheel.is_wheel:
            raise ValueError(f"only wheels can be read, and {wheel.filename} holds a library")
        for published in self.wheels(wheel.name):
            if published.sha256 == wheel.sha256:
                return published
        raise ValueError(f"the index lacks {wheel.filename}: run `nox -s manifests`")

    def _wheels(self, project: str) -> list[Published]:
        """The wheels of final releases that are not yanked."""
        with new_session() as session:
            links = read_links(session, project_url(self._url, project))
        wheels = []
        for link in (link for link in links if link.filename.endswith(".whl") and not link.yanked):
            if not (link.sha256 and link.size):
                raise ValueError(f"the index gives no SHA256 or no size for {link.filename}")
            named = wheel_names.parse(link.filename)
            wheels.append(Published(link.filename, link.url, link.sha256, link.size, named))
        return [wheel for wheel in wheels if not wheel.version.is_prerelease]


@contextmanager
def open_remote(wheel: Published) -> Iterator[zipfile.ZipFile]:
    with new_session() as session:
        yield zipfile.ZipFile(io.BufferedReader(_RemoteFile(session, wheel), _BLOCK))


class _RemoteFile(io.RawIOBase):
    def __init__(self, session: requests.Session, wheel: Published) -> None:
        self._session = session
        self._wheel = wheel
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._wheel.size)[whence]
        return self._position

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        count = min(len(buffer), self._wheel.size - self._position)
        if count <= 0:
            return 0
        span = {"Range": f"bytes={self._position}-{self._position + count - 1}"}

        def attempt() -> bytes:
            with get(self._session, self._wheel.url, span) as reply:
                if reply.status_code != requests.codes.partial_content:
                    raise ValueError("the index does not serve ranges")
                return b"".join(reply.iter_content(1 << 20))

        buffer[:count] = persist(attempt, self._wheel.url, threading.Event())
        self._position += count
        return count
