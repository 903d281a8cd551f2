"""Inflating one member: as a stream, and a huge one on many cores once its wheel is verified."""

import threading
import zipfile
from collections.abc import Iterator

from isal import igzip_lib

from gpu_env.fetch.spool import Spool
from gpu_env.store.byte_range import ByteRangeFile
from gpu_env.system import cgroups, limits, machine

_BLOCK = 1024 * 1024
_HUGE = 250_000_000  # Many cores cost twice the work, so they are for the members that end last.
_MOST_GROWTH = 3
_FEWEST_THREADS, _MOST_THREADS = 4, 8
_AT_ONCE = 2
_CHUNK = 4 * 1024 * 1024
_MEMORY_FOR_A_THREAD, _TASKS_FOR_A_THREAD = 128_000_000, 8
_turns = threading.Semaphore(_AT_ONCE)


class Damaged(Exception):
    pass


def inflate(
    spool: Spool, member: zipfile.ZipInfo, start: int, chunks: Iterator[bytes | memoryview]
) -> Iterator[bytes]:
    """Many cores take a third of the time but begin again, so they take over in the first half."""
    threads = spare_threads() if _suits_many_cores(member) else 0
    done = 0
    for output in _on_one_core(chunks):
        yield output
        done += len(output)
        is_worth_it = threads and spool.is_verified_on_disk and done < member.file_size / 2
        if is_worth_it and _turns.acquire(blocking=False):
            try:
                deflated = ByteRangeFile(spool.read_verified, start, member.compress_size)
                for output in _on_many_cores(deflated, done, threads):
                    spool.check()
                    yield output
            finally:
                _turns.release()
                spool.check()
            return


def _suits_many_cores(member: zipfile.ZipInfo) -> bool:
    """Each thread holds all the output of a chunk, which at worst is most of the member."""
    if member.compress_size < _HUGE:
        return False
    most = min(member.compress_size * _MOST_GROWTH, cgroups.limit("memory") / _AT_ONCE)
    return member.file_size <= most


def spare_threads() -> int:
    """For one huge member. A `ulimit` rules them out, since a refusal would abort the process."""
    allowed = min(
        machine.core_count(),
        cgroups.limit("memory") / _MEMORY_FOR_A_THREAD,
        cgroups.limit("pids") / _TASKS_FOR_A_THREAD,
    )
    threads = min(int(allowed) // _AT_ONCE, _MOST_THREADS)
    return 0 if threads < _FEWEST_THREADS or limits.in_force() else threads


def _on_one_core(chunks: Iterator[bytes | memoryview]) -> Iterator[bytes]:
    """Output ends on block boundaries where it can, since the kernel writes whole pages faster."""
    inflater = igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_DEFLATE)
    length = 0
    try:
        for chunk in chunks:
            while not inflater.eof and (
                out := inflater.decompress(chunk, _BLOCK - length % _BLOCK)
            ):
                yield out
                chunk, length = b"", length + len(out)
    except igzip_lib.IsalError as error:  # type: ignore[misc]  # Its stub calls it an instance.
        raise Damaged from error


def _on_many_cores(deflated: ByteRangeFile, skip: int, threads: int) -> Iterator[bytes]:
    import rapidgzip  # Most installs do without it.

    try:
        with rapidgzip.RapidgzipFile(deflated, threads, chunk_size=_CHUNK) as file:
            file.seek(skip)
            while output := file.read(_CHUNK):
                yield output
    except (RuntimeError, ValueError) as error:
        raise Damaged from error
