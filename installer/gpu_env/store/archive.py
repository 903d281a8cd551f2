"""Reading a wheel's zip while it arrives.

The SHA256 is not known yet, so nothing here trusts the bytes: the directory is checked whole
before the first member is written, and no member may outgrow what it declares.
"""

import stat
import struct
import zipfile
from collections.abc import Callable, Iterator, Sequence

from isal import isal_zlib

from gpu_env.fetch.spool import Spool
from gpu_env.model.wording import size
from gpu_env.store.byte_range import ByteRangeFile
from gpu_env.store.inflate import Damaged, inflate
from gpu_env.store.members import folders_of, path_fault

MEMBER_LIMIT = 20_000
DIRECTORY_LIMIT = 4_000_000
_LOCAL_HEADER = struct.Struct("<4s22xHH")


class BadArchive(Exception):
    pass


def read_directory(spool: Spool) -> list[zipfile.ZipInfo]:
    """The wheel's files, in the order of their bytes."""
    try:
        with zipfile.ZipFile(as_file(spool)) as archive:
            listed = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError, struct.error) as error:
        raise BadArchive(f"it is not a zip file ({error})") from error
    if len(listed) > MEMBER_LIMIT:
        raise BadArchive(f"it has more than {MEMBER_LIMIT:,} members")
    for member in listed:
        if fault := _member_fault(member):
            raise BadArchive(f"its member {member.orig_filename[:200]!r} {fault}")

    members = [member for member in listed if not member.is_dir()]
    names = {member.filename for member in members}
    if len(names) < len(members) or names & folders_of(names):
        raise BadArchive("two of its members have one path")
    has_twins = len({member.header_offset for member in members}) < len(members)
    if has_twins or sum(member.compress_size for member in members) > spool.wheel.size:
        raise BadArchive("its members overlap")
    declared, pinned = sum(member.file_size for member in members), spool.wheel.unpacked_size
    if declared > pinned:
        raise BadArchive(f"it unpacks to {declared:,} bytes, and the manifest pins {pinned:,}")
    return sorted(members, key=lambda member: member.header_offset)


def _member_fault(member: zipfile.ZipInfo) -> str | None:
    if stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
        return "is a link or a special file"
    if member.flag_bits & 1:
        return "is encrypted"
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return "is neither stored nor deflated"
    if member.header_offset < 0:
        return "starts outside the file"
    return path_fault(member.orig_filename.removesuffix("/"))


def read_member(spool: Spool, member: zipfile.ZipInfo) -> Iterator[bytes | memoryview]:
    """Yield a member's bytes in chunks of a bounded size. The CRC shows a wheel pinned damaged."""
    start = _data_offset(spool.read, member)
    chunks = spool.chunks(start, start + member.compress_size, member.header_offset)
    length = crc = 0
    try:
        for chunk in inflate(spool, member, start, chunks) if member.compress_type else chunks:
            length += len(chunk)
            if length > member.file_size:
                raise BadArchive(f"{member.filename} holds more data than it declares")
            crc = isal_zlib.crc32(chunk, crc)
            yield chunk
    except Damaged as error:
        raise BadArchive(f"{member.filename} does not inflate") from error
    finally:
        spool.finish(member.header_offset)
    if (length, crc) != (member.file_size, member.CRC):
        raise BadArchive(f"{member.filename} does not match its size and checksum")


def read_small_members(spool: Spool, members: Sequence[zipfile.ZipInfo]) -> Iterator[list[bytes]]:
    """Each one's bytes, from one read of the stretch that holds them all."""
    first, last = members[0].header_offset, members[-1]
    end = _data_offset(spool.read, last) + min(last.compress_size, 2 * last.file_size + 1024)
    try:
        stretch = b"".join(spool.chunks(first, end, first))
    finally:
        spool.finish(first)

    def read(offset: int, count: int) -> bytes:
        return stretch[offset - first : offset - first + count]

    for member in members:
        data = read(_data_offset(read, member), member.compress_size)
        try:
            if member.compress_type:
                data = isal_zlib.decompressobj(-15).decompress(data, member.file_size + 1)
        except isal_zlib.error as error:  # type: ignore[misc]  # Its stub calls it an instance.
            raise BadArchive(f"{member.filename} does not inflate") from error
        if (len(data), isal_zlib.crc32(data)) != (member.file_size, member.CRC):
            raise BadArchive(f"{member.filename} does not match its size and checksum")
        yield [data]


def _data_offset(read: Callable[[int, int], bytes], member: zipfile.ZipInfo) -> int:
    header = read(member.header_offset, _LOCAL_HEADER.size)
    if len(header) < _LOCAL_HEADER.size or not header.startswith(b"PK\x03\x04"):
        raise BadArchive(f"{member.filename} is not where the directory says")
    _, name_length, extra_length = _LOCAL_HEADER.unpack(header)
    return int(member.header_offset + len(header) + name_length + extra_length)


def as_file(spool: Spool) -> ByteRangeFile:
    def read(offset: int, count: int) -> bytes:
        if count > DIRECTORY_LIMIT:
            raise BadArchive(f"its directory is larger than {size(DIRECTORY_LIMIT)}")
        return spool.read(offset, count)

    return ByteRangeFile(read, 0, spool.wheel.size)
