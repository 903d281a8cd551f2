"""Unpacking a wheel, and checking it against its `RECORD`."""

import hashlib
import os
import zipfile
from collections.abc import Callable
from concurrent.futures import as_completed
from pathlib import Path

from gpu_env.catalog.kinds import shipped_pin
from gpu_env.catalog.payload import is_licence, is_payload, parse_record, payload_digest
from gpu_env.fetch.spool import CHUNK, Spool
from gpu_env.model.environment import File
from gpu_env.model.plan import Wheel
from gpu_env.store.archive import BadArchive, read_directory, read_member
from gpu_env.store.entries import Contents
from gpu_env.store.integrity import worker_count
from gpu_env.system.disk import write_all
from gpu_env.system.files import make_folders_for
from gpu_env.system.native import filing
from gpu_env.system.threads import Pool

RECORD_LIMIT = 8_000_000


def read_wheel(spool: Spool, folder: Path) -> Contents:
    """Write the payload and the licences under `folder`, several members at once.

    Hashing the members adds a sixth to the work. It is left out only for the wheels of our own
    manifests, whose SHA256 stands for the RECORD that their maker wrote.
    """
    members = read_directory(spool)
    kept = [m for m in members if is_payload(m.filename) or is_licence(m.filename)]
    make_folders_for(folder, [member.filename for member in kept])
    listing = _find_record(members)
    wanted = sorted([*kept, listing], key=lambda member: member.header_offset)
    spool.expect(member.header_offset for member in wanted)
    record: dict[str, File] = {}
    hashes: dict[str, str] = {}
    is_known = shipped_pin(spool.wheel.sha256) is not None

    def take(member: zipfile.ZipInfo) -> None:
        if member is listing:
            record.update(_read_record(spool, member))
        elif is_known and is_payload(member.filename):
            _write(spool, member, folder, lambda _: None)
        else:
            digest = hashlib.sha256()
            _write(spool, member, folder, digest.update)
            hashes[member.filename] = digest.hexdigest()

    with Pool(worker_count()) as inflaters:
        try:
            jobs = [inflaters.submit(take, member) for member in wanted]
            for job in as_completed(jobs):
                job.result()
        except BadArchive:
            spool.expect_none()  # The hasher must still reach the end.
            inflaters.shutdown(cancel_futures=True)
            raise
        except BaseException as error:
            spool.fail(error)
            raise
    return Contents(_list_files(record, kept, spool.wheel, hashes))


def _write(
    spool: Spool, member: zipfile.ZipInfo, folder: Path, see: Callable[[bytes | memoryview], None]
) -> None:
    with open(folder / member.filename, "xb", buffering=0) as file:
        if member.file_size > CHUNK:
            filing.reserve(file.fileno(), member.file_size)  # Cheaper than growing with each write.
        for chunk in read_member(spool, member):
            see(chunk)
            write_all(file.fileno(), chunk)


def _find_record(members: list[zipfile.ZipInfo]) -> zipfile.ZipInfo:
    for member in members:
        top, name = os.path.split(member.filename)
        if name == "RECORD" and top.endswith(".dist-info") and "/" not in top:
            if member.file_size > RECORD_LIMIT:
                raise BadArchive("its RECORD is too large")
            return member
    raise BadArchive("it has no RECORD")


def _read_record(spool: Spool, member: zipfile.ZipInfo) -> dict[str, File]:
    try:
        return parse_record(b"".join(read_member(spool, member)).decode())
    except ValueError as error:
        raise BadArchive(f"its RECORD cannot be read ({error})") from error


def _list_files(
    record: dict[str, File], kept: list[zipfile.ZipInfo], wheel: Wheel, hashes: dict[str, str]
) -> dict[str, File]:
    if (digest := payload_digest(record)) != wheel.payload:
        raise BadArchive(f"its payload digest is {digest}, and the manifest pins {wheel.payload}")
    sizes = {member.filename: member.file_size for member in kept}
    files = {path: file for path, file in record.items() if is_payload(path)}
    for path in filter(is_payload, sorted({*sizes, *files})):
        file = files.get(path)
        if not file or (sizes.get(path), hashes.get(path, file.sha256)) != (file.size, file.sha256):
            raise BadArchive(f"its RECORD does not match its member {path}")
    for path in sizes.keys() - files.keys():  # The licences.
        files[path] = File(hashes[path], sizes[path])
    return files
