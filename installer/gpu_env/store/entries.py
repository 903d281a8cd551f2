"""The store's folders. Whoever changes them holds the lock: see `gpu_env.system.locking`."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpu_env.catalog.payload import is_licence, is_payload, payload_digest
from gpu_env.model.environment import File
from gpu_env.model.errors import InputError
from gpu_env.model.plan import Wheel
from gpu_env.model.reporter import Reporter
from gpu_env.model.table import NewerFormat, Table
from gpu_env.store.integrity import find_faults, seal
from gpu_env.store.members import path_fault
from gpu_env.store.pins import check_pin, listing_digest
from gpu_env.system.documents import read_json
from gpu_env.system.files import (
    check_deletable,
    delete,
    delete_tree,
    make_folders,
    move,
    write_text,
)
from gpu_env.system.native import filing

_VERSION = 2
_LIMIT = 64_000_000
FOLDER_NAME = "store-v1"
ORIGINAL = "archive"
"""Beside an entry's `files`: the pinned file itself, where no digest of its listing is pinned."""


@dataclass(frozen=True)
class Contents:
    files: Mapping[str, File]
    links: Mapping[str, str] = field(default_factory=dict)
    """Symbolic links with their targets. They are listed in the store, and made in a prefix."""

    def digest(self) -> str:
        """That of an archive's listing, which a manifest pins as `listing`."""
        files = {path: (file.sha256, file.size) for path, file in self.files.items()}
        return hashlib.sha256(json.dumps([files, self.links], sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Entry:
    folder: Path
    files: Mapping[str, File]
    """By their paths in the wheel, which are their paths under `folder`."""
    links: Mapping[str, str] = field(default_factory=dict)
    source: str | None = None
    """The SHA256 of the pin that its files were checked against."""


def read_files(table: Table) -> dict[str, File]:
    """The `files` of an entry, or of an environment's record."""
    table.require("files")
    files = table.table("files")
    return {path: _read_file(files.table(path)) for path in files.data}


def _read_file(row: Table) -> File:
    sha256, size = row.get("sha256", str), row.get("size", int)
    return File(sha256, size, row.get("executable", bool), row.get("mtime_ns", int))


def files_to_json(files: Mapping[str, File]) -> dict[str, Any]:
    return {
        path: {
            "sha256": f.sha256,
            "size": f.size,
            "executable": f.executable,
            "mtime_ns": f.mtime_ns,
        }
        for path, f in files.items()
    }


def _read_listing(folder: Path) -> Table:
    listing = read_json(folder / "entry.json", what="store entry", limit=_LIMIT)
    listing.check_version("version", _VERSION)
    return listing


def _write_listing(folder: Path, wheel: Wheel, contents: Contents) -> None:
    document = {
        "version": _VERSION,
        "wheel": wheel.filename,
        "sha256": wheel.sha256,
        "files": files_to_json(contents.files),
    }
    if not wheel.is_wheel:
        document.update(links=contents.links, digest=contents.digest())
    write_text(folder / "entry.json", json.dumps(document), mode=0o444)


def _is_newer(folder: Path) -> bool:
    try:
        _read_listing(folder)
    except InputError as error:
        return isinstance(error, NewerFormat)
    return False


class Store:
    def __init__(self, parent: Path) -> None:
        self.root = parent / FOLDER_NAME
        self.lock = self.root / "lock"
        """Only a home's store has it: a prefix's own store is under the prefix's lock."""
        self.spools = self.root / "partial"
        self._entries = self.root / "entries"
        self._staging = self.root / "staging"

    def listed(self, wheel: Wheel) -> Entry | None:
        """The wheel's entry, if its listing is whole. A newer one is refused, and so kept."""
        folder = self._entries / wheel.payload
        try:
            listing = _read_listing(folder)
            files, source = read_files(listing), listing.optional_text("sha256")
            if wheel.is_wheel:
                # The digest leaves some paths out, so any of those but a licence was smuggled in.
                is_covered = all(is_payload(path) or is_licence(path) for path in files)
                links, is_whole = {}, is_covered and payload_digest(files) == wheel.payload
            else:
                links = listing.texts_by_key("links")
                is_whole = Contents(files, links).digest() == listing.text("digest")
        except NewerFormat:
            raise
        except (InputError, ValueError):
            return None
        if not is_whole or any(map(path_fault, (*files, *links))):
            return None
        return Entry(folder / "files", files, links, source)

    def contradicts(self, wheel: Wheel) -> bool:
        """Whether an archive's entry lists other files than its pin says."""
        entry = None if wheel.is_wheel else self.listed(wheel)
        if not entry:
            return False
        return listing_digest(wheel) not in (None, Contents(entry.files, entry.links).digest())

    def get(self, wheel: Wheel, *, deep: bool = False) -> Entry | None:
        """The entry that holds this very pin's files, undamaged.

        One that names no pin may have been filed on a wheel's own word, so it is hashed once.
        """
        entry = self.listed(wheel)
        if not entry or entry.source not in (None, wheel.sha256):
            return None
        if not entry.source:
            check_pin(wheel)
            if self.contradicts(wheel):
                return None
        faults = find_faults(entry.folder, entry.files, deep=deep or not entry.source)
        if set(faults.values()) - {"mode"}:  # A wrong mode costs no download: wiring sets modes.
            return None
        if not entry.source:
            with suppress(OSError):
                _write_listing(entry.folder.parent, wheel, Contents(entry.files, entry.links))
        return entry

    def add(self, wheel: Wheel, write: Callable[[Path], Contents]) -> Entry:
        """Let `write` fill and verify a hidden folder, then show it by one rename."""
        staged, final = self._scratch(), self._entries / wheel.payload
        try:
            make_folders(staged / "files")
            contents = write(staged / "files")
            files = {
                path: seal(f"{staged}/files/{path}", file) for path, file in contents.files.items()
            }
            _write_listing(staged, wheel, Contents(files, contents.links))
            make_folders(self._entries)
            self.evict(wheel.payload)
            move(staged, final)
        finally:
            shutil.rmtree(staged, ignore_errors=True)
        self.drop_spools([wheel])
        return Entry(final / "files", files, contents.links, wheel.sha256)

    def evict(self, payload: str) -> None:
        """This needs no free space. An entry is absent as soon as its listing is gone."""
        folder = self._entries / payload
        if folder.is_symlink() or folder.is_file():
            folder.unlink()
        elif folder.exists():
            check_deletable(folder)
            delete(folder / "entry.json")
            code = filter(filing.is_code, folder.rglob("*"))
            if filing.KEEPS_LOADED_FILES and any(map(filing.is_open, code)):
                move(folder, self._scratch())  # For a later sweep.
            else:
                delete_tree(folder)

    def make_way(self, wheel: Wheel) -> None:
        """Free the room of a damaged entry. Any other stays until it is replaced."""
        entry = self.listed(wheel)
        if not self.contradicts(wheel) and (not entry or entry.source in (None, wheel.sha256)):
            self.evict(wheel.payload)

    def sweep(self) -> None:
        """Delete what a killed run left, apart from the downloads that it can resume."""
        shutil.rmtree(self._staging, ignore_errors=True)

    def drop_spools(self, wheels: Collection[Wheel]) -> None:
        for wheel in wheels:
            for suffix in ("journal", "part"):
                delete(self.spools / f"{wheel.sha256}.{suffix}")

    def collect(self, keep: Collection[str], reporter: Reporter) -> int:
        """Delete every partial download, and each entry not in `keep`. Returns how many entries."""
        shutil.rmtree(self.spools, ignore_errors=True)
        self.sweep()
        count = 0
        for payload in sorted(self.payloads().difference(keep)):
            folder = self._entries / payload
            if _is_newer(folder):
                reporter.note(f"kept {folder}: a newer gpu-env made it")
                continue
            try:
                self.evict(payload)
            except OSError as error:
                reporter.warn(f"kept {folder}: {error.strerror}")
            else:
                count += 1
        return count

    def payloads(self) -> set[str]:
        names = (entry.name for entry in self._entries.glob("*"))
        return {name for name in names if re.fullmatch(r"[0-9a-f]{64}", name)}

    def is_empty(self) -> bool:
        return not any(self.root.glob("*/*"))

    def _scratch(self) -> Path:
        """As long as an entry's path, so that what fits under it fits there too."""
        make_folders(self._staging)
        return self._staging / os.urandom(32).hex()
