"""The large wheels: fetched in ranges, unpacked as they arrive, and kept by their SHA256."""

import hashlib
import json
import os
import shutil
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from gpu_env.fetch import urls
from gpu_env.fetch.fetcher import Fetcher
from gpu_env.fetch.spool import UNPINNED, Spool
from gpu_env.model.plan import Wheel
from gpu_env.model.release import PackageFile, Release
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Sources
from gpu_env.packages.indexes import Indexes
from gpu_env.store.archive import BadArchive, read_directory, read_member, read_small_members
from gpu_env.store.integrity import worker_count
from gpu_env.store.space import WHEELS_AT_ONCE
from gpu_env.system import files
from gpu_env.system.disk import write_all
from gpu_env.system.locking import locked
from gpu_env.system.native import filing
from gpu_env.system.threads import Pool

LARGE = 32_000_000
_FORMAT = 1
_LISTING = "entry.json"
_MOST_GROWTH = 50
_BUILDS_KEPT_SECONDS = 30 * 86400  # One may have taken hours, or still be running.
_SMALL, _BATCH = 1_000_000, 4_000_000

Use = Callable[[Release, Path | None], None]
"""Gets the release with its hash, and its unpacked files. None leaves the wheel to uv."""


class WheelCache:
    def __init__(self, folder: Path) -> None:
        self._folder, self._entries = folder, folder / "wheels"
        self.lock = folder / "lock"

    def find(self, file: PackageFile) -> Path | None:
        """A venv shares these files, so one that was edited there shows here."""
        entry = self._entries / str(file.sha256)
        with suppress(OSError, ValueError, LookupError, TypeError):
            listing = json.loads((entry / _LISTING).read_bytes())
            if listing["format"] == _FORMAT and listing["files"] == _stamps(
                entry, listing["files"]
            ):
                return entry / "files"
        return None

    def fetch(
        self,
        releases: Sequence[Release],
        indexes: Indexes,
        sources: Sources,
        reporter: Reporter,
        use: Use,
    ) -> int:
        """A small file is only hashed. Returns the bytes downloaded."""
        by_wheel = {_as_wheel(release): release for release in releases}
        fetcher = Fetcher(replace(sources, from_project=None), self._folder / "spools", reporter)

        def work(wheel: Wheel) -> str:
            release = by_wheel[wheel]
            assert release.file
            file, url = release.file, release.file.url
            if found := self.find(file):  # Another `sync` held the lock, and has fetched it.
                use(release, found)
                return "kept"
            results: list[tuple[str, Path | None]] = []
            how = fetcher.obtain_from(
                wheel,
                url,
                lambda spool: results.append(self._add(spool)),
                indexes.config_for(url),
            )
            sha256, unpacked = results[-1]
            use(replace(release, file=replace(file, sha256=sha256, size=wheel.size)), unpacked)
            return how

        with locked(self.lock, reporter):
            shutil.rmtree(self._folder / "staging", ignore_errors=True)
            fetcher.each(by_wheel, work, WHEELS_AT_ONCE)
        return fetcher.downloaded_bytes

    def _add(self, spool: Spool) -> tuple[str, Path | None]:
        if spool.wheel.size < LARGE or not spool.wheel.filename.endswith(".whl"):
            spool.expect_none()
            spool.verify()
            return spool.sha256, None
        staged = self._folder / "staging" / os.urandom(32).hex()  # As long as an entry.
        try:
            with Pool(1) as hasher:
                try:
                    hashed = hasher.submit(spool.verify)
                    paths = _unpack(spool, staged / "files")
                except BadArchive:
                    spool.expect_none()  # The hasher must still reach the end.
                    hashed.result()
                    return spool.sha256, None
                except BaseException as error:
                    spool.fail(error)
                    raise
                hashed.result()
            listing = {"format": _FORMAT, "files": _stamps(staged, paths)}
            files.write_text(staged / _LISTING, json.dumps(listing))
            entry = self._entries / spool.sha256
            files.make_folders(self._entries)
            shutil.rmtree(entry, ignore_errors=True)
            files.move(staged, entry)
            return spool.sha256, entry / "files"
        finally:
            shutil.rmtree(staged, ignore_errors=True)

    def collect(self) -> int:
        """Delete each wheel whose files no venv shares, and return how many."""
        count = 0
        for entry in self._entries.glob("*"):
            paths = (
                Path(top, name) for top, _, names in os.walk(entry / "files") for name in names
            )
            if not any(path.stat().st_nlink > 1 for path in paths):
                (entry / _LISTING).unlink(missing_ok=True)
                shutil.rmtree(entry)
                count += 1
        for name in ("staging", "spools"):
            shutil.rmtree(self._folder / name, ignore_errors=True)
        for cache in self._folder.glob("built/*/"):
            if time.time() - cache.stat().st_mtime > _BUILDS_KEPT_SECONDS:
                shutil.rmtree(cache, ignore_errors=True)
        return count


def _as_wheel(release: Release) -> Wheel:
    file = release.file
    assert file and file.size
    address = urls.split_credentials(file.url)[0]
    sha256 = file.sha256 or UNPINNED + hashlib.sha256(f"{address} {file.size}".encode()).hexdigest()
    name, unpacked = release.name, _MOST_GROWTH * file.size
    return Wheel(name, name, release.version, file.filename, sha256, file.size, sha256, unpacked)


def _stamps(entry: Path, paths: Sequence[str]) -> dict[str, list[int]]:
    found = ((path, os.stat(f"{entry}/files/{path}")) for path in paths)
    return {path: [status.st_size, status.st_mtime_ns] for path, status in found}


def _unpack(spool: Spool, folder: Path) -> list[str]:
    members = read_directory(spool)
    if any(len(f"{folder}/{member.filename}") > filing.longest_path() for member in members):
        raise BadArchive("its paths are too long")  # uv is not held to Windows' limit.
    for parent in {os.path.dirname(member.filename) for member in members}:
        os.makedirs(folder / parent, exist_ok=True)
    batches = list(_batches(members))
    spool.expect(batch[0].header_offset for batch in batches)

    def write(batch: list[zipfile.ZipInfo]) -> None:
        is_alone = batch[0].file_size > _SMALL
        contents = [read_member(spool, batch[0])] if is_alone else read_small_members(spool, batch)
        for member, chunks in zip(batch, contents, strict=True):
            mode = 0o777 if member.external_attr >> 16 & 0o111 else 0o666
            path, opener = f"{folder}/{member.filename}", partial(os.open, mode=mode)
            with open(path, "xb", buffering=0, opener=opener) as file:
                if is_alone:
                    filing.reserve(file.fileno(), member.file_size)
                for chunk in chunks:
                    write_all(file.fileno(), chunk)

    def attempt(batch: list[zipfile.ZipInfo]) -> None:
        try:
            write(batch)
        except BadArchive:
            spool.expect_none()
            raise
        except BaseException as error:
            spool.fail(error)  # Or the other threads would wait for bytes that it holds back.
            raise

    with Pool(worker_count()) as inflaters:
        list(inflaters.map(attempt, batches))
    return [member.filename for member in members]


def _batches(members: Sequence[zipfile.ZipInfo]) -> Iterator[list[zipfile.ZipInfo]]:
    """A large member alone, and small ones in runs, since PyTorch has twelve thousand."""
    batch: list[zipfile.ZipInfo] = []
    for member in members:
        is_apart = batch and max(member.file_size, batch[0].file_size) > _SMALL
        if is_apart or (batch and member.header_offset - batch[0].header_offset > _BATCH):
            yield batch
            batch = []
        batch.append(member)
    yield batch
