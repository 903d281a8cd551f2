"""Reading conda packages and NVIDIA's archives, which are compressed tars, while they arrive.

The SHA256 is not known yet, so each member is checked before it is written. Symbolic links are
only listed, never made, so nothing can be written through one.
"""

import bz2
import hashlib
import json
import lzma
import posixpath
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from gpu_env.fetch.spool import CHUNK, Spool
from gpu_env.model.environment import File
from gpu_env.model.plan import Wheel
from gpu_env.store.archive import MEMBER_LIMIT, BadArchive, as_file
from gpu_env.store.entries import Contents
from gpu_env.store.members import link_destination, parents, path_fault
from gpu_env.system.disk import link_or_copy, write_all
from gpu_env.system.files import make_folders

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_UNPINNED_RATIO = 50
_LISTING, _LISTING_LIMIT = "info/paths.json", 16_000_000
_HEADER_LIMIT = 1_000_000
_HEADERS_LIMIT = 4096 * MEMBER_LIMIT
_UNREADABLE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    lzma.LZMAError,
    zstd.ZstdError,
    EOFError,
    RuntimeError,
    ValueError,
)


def read_tars(spool: Spool, folder: Path) -> Contents:
    archive = spool.wheel
    limit = archive.unpacked_size or _UNPINNED_RATIO * archive.size
    file = cast(IO[bytes], as_file(spool))
    files: dict[str, File] = {}
    links: dict[str, str] = {}
    folders: set[str] = set()
    made: set[str] = set()
    listed: dict[str, File] = {}
    total = 0
    for member, chunks in tar_members(file, archive.filename, limit):
        path, above = member.name, parents(member.name)
        original = files.get(member.linkname) if member.islnk() else None
        total += original.size if original else member.size
        if total > limit:
            raise _too_large(limit)
        if path == _LISTING and archive.packaging == "conda" and member.size < _LISTING_LIMIT:
            listed = _read_listing(b"".join(chunks))
        if not _is_kept(archive, path):
            continue
        if path in folders or any(name in files or name in links for name in (path, *above)):
            raise BadArchive(f"its member {path!r} lies on or under another member")
        if member.issym():
            links[path] = member.linkname
        else:
            if (parent := posixpath.dirname(path)) not in made:
                make_folders(folder / parent)
                made.add(parent)
            if original:
                link_or_copy(folder / member.linkname, folder / path)
            elif member.islnk():
                raise BadArchive(f"its member {path!r} is a hard link to no file of its own")
            known = listed.get(path)
            known = known if known and known.size == member.size else None
            files[path] = original or _write(chunks, f"{folder}/{path}", known)
        folders.update(above)
    return Contents(files, links)


def _is_kept(archive: Wheel, path: str) -> bool:
    is_metadata = archive.packaging == "conda" and path.startswith("info/")
    return not is_metadata or path.startswith("info/licenses/")


def _read_listing(data: bytes) -> dict[str, File]:
    """The package's SHA256 vouches for its listing, so the files in it need not be hashed."""
    try:
        rows = (row for row in json.loads(data)["paths"] if "sha256" in row)
        return {
            row["_path"]: File(bytes.fromhex(row["sha256"]).hex(), int(row["size_in_bytes"]))
            for row in rows
            if len(row["sha256"]) == 64
        }
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        return {}


def _write(chunks: Iterator[bytes], path: str, known: File | None) -> File:
    digest = hashlib.sha256()
    with open(path, "xb", buffering=0) as file:
        for chunk in chunks:
            if not known:
                digest.update(chunk)
            write_all(file.fileno(), chunk)
        return known or File(digest.hexdigest(), file.tell())


def tar_members(
    file: IO[bytes], filename: str, limit: int
) -> Iterator[tuple[tarfile.TarInfo, Iterator[bytes]]]:
    """Each file and link, checked, with its bytes. Those can be read only until the next one."""
    count = 0
    try:
        for decompressed in _tars(file, filename):
            stream = _Forward(decompressed, limit)
            with tarfile.TarFile(fileobj=cast(IO[bytes], stream)) as tar:
                for member in tar:
                    if (count := count + 1) > MEMBER_LIMIT:
                        raise BadArchive(f"it has more than {MEMBER_LIMIT:,} members")
                    member.name = member.name.removeprefix("./")
                    if member.islnk():
                        member.linkname = member.linkname.removeprefix("./")
                    if fault := _member_fault(member):
                        raise BadArchive(f"its member {member.name[:200]!r} {fault}")
                    if not member.isdir():
                        yield member, stream.chunks(member.size)
    except _UNREADABLE as error:
        raise BadArchive(f"it cannot be unpacked ({error})") from error


def _member_fault(member: tarfile.TarInfo) -> str | None:
    if member.isdir():
        return None if member.name == "." else path_fault(member.name)
    if member.issparse() or not (member.isreg() or member.issym() or member.islnk()):
        return "is a special file"
    if member.size < 0 or (member.size and not member.isreg()):
        return "has an impossible size"
    if member.issym() and link_destination(member.name, member.linkname) is None:
        return "is a link that leaves the archive"
    if member.islnk() and path_fault(posixpath.normpath(member.linkname)):
        return "is a link that leaves the archive"
    return path_fault(member.name)


def _tars(file: IO[bytes], filename: str) -> Iterator[IO[bytes]]:
    if filename.endswith(".tar.xz"):
        with lzma.LZMAFile(file) as stream:
            yield stream
    elif filename.endswith(".tar.bz2"):
        yield cast(IO[bytes], bz2.BZ2File(file))
    else:
        with zipfile.ZipFile(file) as package:
            for part in ("info-", "pkg-"):
                found = [m for m in package.infolist() if m.filename.startswith(part)]
                if len(found) != 1 or found[0].compress_type != zipfile.ZIP_STORED:
                    raise BadArchive(f"it does not hold one stored {part}NAME.tar.zst")
                # By default zstd refuses a window of more than 128 MiB.
                yield cast(IO[bytes], zstd.ZstdFile(package.open(found[0])))


def _too_large(limit: int) -> BadArchive:
    return BadArchive(f"it unpacks to more than {limit:,} bytes, the limit for its pin")


class _Forward:
    """A stream as the file that `tarfile` wants, with a bound on each read and on their sum."""

    def __init__(self, stream: IO[bytes], limit: int) -> None:
        self._stream, self._limit = stream, limit
        self._position = 0

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int) -> None:
        if offset < self._position:
            raise BadArchive("its members overlap")
        for _ in self.chunks(offset - self._position):
            pass

    def read(self, count: int) -> bytes:
        if not 0 <= count <= _HEADER_LIMIT:
            raise BadArchive("the header of one of its members is too large")
        try:
            data = self._stream.read(count)
        except (OSError, *_UNREADABLE) as error:
            if isinstance(error, OSError) and error.errno:  # bz2's own complaints have none.
                raise
            raise BadArchive(f"it cannot be unpacked ({error})") from error
        self._position += len(data)
        if self._position > self._limit + _HEADERS_LIMIT:
            raise _too_large(self._limit)
        return data

    def chunks(self, count: int) -> Iterator[bytes]:
        while count:
            if not (data := self.read(min(count, CHUNK))):
                raise BadArchive("it ends in the middle of a member")
            count -= len(data)
            yield data
