"""Reading wheels on a package index without downloading them."""

import functools
import io
import zipfile
from dataclasses import dataclass
from urllib.parse import urljoin

import requests
from packaging.version import Version

from gpu_env.pure import wheel_names
from gpu_env.pure.wheel_names import WheelName

_JSON = "application/vnd.pypi.simple.v1+json"
_TIMEOUT = 300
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


class Index:
    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")
        self._session = requests.Session()
        self.wheels = functools.cache(self._wheels)

    def _wheels(self, project: str) -> list[Published]:
        """The wheels of final releases that are not yanked."""
        reply = self._session.get(
            f"{self._url}/{project}/", headers={"Accept": _JSON}, timeout=_TIMEOUT
        )
        reply.raise_for_status()
        wheels = [
            Published(
                file["filename"],
                urljoin(reply.url, file["url"]),
                file["hashes"]["sha256"],
                file["size"],
                wheel_names.parse(file["filename"]),
            )
            for file in reply.json()["files"]
            if file["filename"].endswith(".whl") and not file.get("yanked")
        ]
        return [wheel for wheel in wheels if not wheel.version.is_prerelease]

    def open(self, wheel: Published) -> zipfile.ZipFile:
        return zipfile.ZipFile(io.BufferedReader(_RemoteFile(self._session, wheel), _BLOCK))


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
        span = f"bytes={self._position}-{self._position + count - 1}"
        with self._session.get(
            self._wheel.url, headers={"Range": span}, stream=True, timeout=_TIMEOUT
        ) as reply:
            reply.raise_for_status()
            if reply.status_code != requests.codes.partial_content:
                raise ValueError("the index does not serve ranges")
            buffer[:count] = reply.content
        self._position += count
        return count
