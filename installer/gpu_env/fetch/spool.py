"""A wheel's bytes, readable while they arrive.

Ranges land at their offsets in `<sha256>.part`. After each write, `<sha256>.journal` gains the
line `START END`, so a killed run loses at most the write in progress. No byte is written twice,
which is why hashing and inflating may read the file apart and still see the same bytes.

While the link outruns the processor, bytes skip the disk: see `stream`.
"""

import hashlib
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Self

from gpu_env.fetch.retry import Stopped
from gpu_env.fetch.window import Window
from gpu_env.model.errors import BadSource
from gpu_env.model.plan import Wheel
from gpu_env.system import threads
from gpu_env.system.disk import write_all, write_all_at
from gpu_env.system.files import delete
from gpu_env.system.native import filing

CHUNK = 256 * 1024
_LARGEST_READ = 4 * CHUNK  # Each read hands Python's lock to another thread, which is slow.
_HEADER = b"gpu-env journal 1\n"
_JOURNAL_LIMIT = 16_000_000
_ROOM_SECONDS = 0.02  # A full window lasts longer, and waking for each chunk would cost more.

_HASHER = "hasher"
UNPINNED = "unpinned-"
"""How a wheel's `sha256` starts where its index states none."""

Range = tuple[int, int]


class WrongBytes(BadSource):
    """The file is not the one that the manifest pins."""

    def __init__(self, wheel: Wheel, origin: str, cause: str) -> None:
        super().__init__(
            f"{wheel.filename} from {origin} is not the pinned file",
            cause=cause,
            hint="none of it was kept; try again, and if that fails use another source "
            "(--index-url, --wheelhouse)",
        )


class Spool:
    """Safe for any number of readers and writers."""

    def __init__(self, wheel: Wheel, origin: str, path: Path, stop: threading.Event) -> None:
        self.wheel = wheel
        self.origin = origin
        self.path = path
        self.close_in_background = False
        """Closing a deleted spool waits for the disk, and only then is its room free."""
        self.while_waiting: Callable[[], None] = lambda: None
        self._stop = stop
        self._have: list[Range] = []
        self._changed = threading.Condition()
        self._failure: BaseException | None = None
        self._data = self._journal = -1
        self._window = Window()
        self._window.places[_HASHER] = 0
        self._is_streaming = False
        self.knows_its_readers = False
        self._announcer: int | None = threading.get_ident()
        """The thread that has yet to call `expect` or `expect_none`: the one that made this."""
        self.sha256 = ""
        """That of its bytes, once `verify` has read them."""
        self.is_verified_on_disk = False
        self._has_skipped_the_disk = False

    @classmethod
    def whole(cls, wheel: Wheel, path: Path, stop: threading.Event) -> Self:
        """A local file, which is only read."""
        found = path.stat().st_size
        if found != wheel.size:
            cause = f"it has {found:,} bytes, and the manifest pins {wheel.size:,}"
            raise WrongBytes(wheel, str(path.parent), cause)
        spool = cls(wheel, str(path.parent), path, stop)
        spool._data = filing.open_file(path, os.O_RDONLY)
        spool._have = [(0, wheel.size)]
        return spool

    @classmethod
    def resume(cls, wheel: Wheel, origin: str, folder: Path, stop: threading.Event) -> Self:
        """A download, with whatever an earlier run left of it."""
        spool = cls(wheel, origin, folder / f"{wheel.sha256}.part", stop)
        spool._data = filing.open_file(spool.path, os.O_RDWR | os.O_CREAT)
        spool._journal = filing.open_file(spool._journal_path, os.O_RDWR | os.O_CREAT)
        journal = filing.read_at(spool._journal, _JOURNAL_LIMIT, 0)
        length = os.fstat(spool._data).st_size
        if journal.startswith(_HEADER):
            for start, end in re.findall(rb"(?m)^(\d{1,15}) (\d{1,15})\n", journal):
                if int(start) < int(end) <= min(length, wheel.size):
                    spool._add(int(start), int(end))
        os.ftruncate(spool._journal, 0)
        ranges = b"".join(b"%d %d\n" % part for part in spool._have)
        write_all_at(spool._journal, _HEADER + ranges, 0)
        return spool

    @property
    def _journal_path(self) -> Path:
        return self.path.with_suffix(".journal")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self.fail(Stopped())
            with suppress(OSError):
                self.stream(False)
            close = partial(os.close, self._data)
            if not (self.close_in_background and threads.start(close, daemon=False)):
                close()
            if self._journal >= 0:
                os.close(self._journal)
                if not self._have:
                    self.discard()

    def discard(self) -> None:
        with self._changed:
            self._window.take_all()
        delete(self._journal_path)
        delete(self.path)

    def expect(self, starts: Iterable[int]) -> None:
        """Promise that, beside the hasher, only a `chunks` from each of these will read on."""
        with self._changed:
            self._window.places.update({start: start for start in starts})
            self.knows_its_readers, self._announcer = True, None
            self._changed.notify_all()

    def expect_none(self) -> None:
        """Make no such promise, or take it back, so that nothing waits for a reader in vain."""
        with self._changed:
            self.knows_its_readers, self._announcer = False, None
            self._changed.notify_all()

    def wait_for_readers(self) -> bool:
        """Wait for `expect` or `expect_none`, and return whether the readers are known."""
        with self._changed:
            while self._announcer is not None:
                self.check()
                self._changed.wait(0.1)
            return self.knows_its_readers

    def stream(self, is_on: bool) -> None:
        """Keep new bytes in memory until they are read. They must then come in order."""
        with self._changed:
            self._is_streaming = is_on
            self._has_skipped_the_disk |= is_on
            for offset, data in () if is_on else self._window.take_all():
                self._store(offset, data)
            self._changed.notify_all()

    def fail(self, error: BaseException) -> None:
        """Make every reader and writer raise `error`, unless an earlier one stands."""
        with self._changed:
            self._failure = self._failure or error
            self._changed.notify_all()

    def check(self) -> None:
        if self._failure:
            raise self._failure
        if self._stop.is_set():
            raise Stopped

    @property
    def held(self) -> int:
        return sum(end - start for start, end in self._have)

    def missing(self, start: int, end: int) -> list[Range]:
        gaps = []
        for low, high in [*self._have, (end, end)]:
            if start < min(low, end):
                gaps.append((start, min(low, end)))
            start = max(start, high)
        return gaps

    def write(self, offset: int, data: bytes) -> int:
        """Keep the part of `data` that is new, and return its length."""
        with self._changed:
            self.check()
            while self._skips_the_disk and not self._window.has_room(offset):
                self._changed.wait(_ROOM_SECONDS)
                self.check()
            gaps = self.missing(offset, min(offset + len(data), self.wheel.size))
            for start, end in gaps:
                keep = self._window.add if self._skips_the_disk else self._store
                keep(start, memoryview(data)[start - offset : end - offset])
                self._add(start, end)
            self._changed.notify_all()
        return sum(end - start for start, end in gaps)

    @property
    def _skips_the_disk(self) -> bool:
        return self._is_streaming and self.knows_its_readers

    def _store(self, offset: int, data: memoryview) -> None:
        write_all_at(self._data, data, offset)
        write_all(self._journal, b"%d %d\n" % (offset, offset + len(data)))

    def _add(self, start: int, end: int) -> None:
        apart = []
        for low, high in self._have:
            if high < start or end < low:
                apart.append((low, high))
            else:
                start, end = min(low, start), max(high, end)
        self._have = sorted([*apart, (start, end)])

    def read(self, offset: int, count: int) -> bytes:
        """Wait for these bytes. Fewer come back only at the end of the wheel."""
        return b"".join(self.chunks(offset, offset + count))

    def chunks(self, start: int, end: int, reader: object = None) -> Iterator[bytes | memoryview]:
        """`reader` is its key among the places: what it has passed, it does not ask for again."""
        self.check()
        places, end = self._window.places, min(end, self.wheel.size)
        while start < end and (data := self._some(start, min(start + _LARGEST_READ, end))):
            start += len(data)
            if reader in places:
                places[reader] = start
            yield data

    def finish(self, reader: object) -> None:
        with self._changed:
            self._window.places.pop(reader, None)

    def _some(self, start: int, end: int) -> bytes | memoryview:
        with self._changed:
            self.check()
            while (gaps := self.missing(start, end)) and gaps[0][0] < start + CHUNK:
                if self._is_streaming and self._announcer == threading.get_ident():
                    self.expect_none()  # It needs more than the tail, which would wait for it.
                self.while_waiting()
                self._changed.wait(0.1)
                self.check()
            found = self._window.find(start, gaps[0][0] if gaps else end)
        return filing.read_at(self._data, found - start, start) if isinstance(found, int) else found

    def verify(self) -> None:
        """Hash the bytes as they arrive."""
        digest = hashlib.sha256()
        for data in self.chunks(0, self.wheel.size, _HASHER):
            digest.update(data)
        self.sha256 = digest.hexdigest()
        if self.sha256 != self.wheel.sha256 and not self.wheel.sha256.startswith(UNPINNED):
            cause = f"its SHA256 is {self.sha256}, and the manifest pins {self.wheel.sha256}"
            raise WrongBytes(self.wheel, self.origin, cause)
        self.is_verified_on_disk = not self._has_skipped_the_disk

    def read_verified(self, offset: int, count: int) -> bytes:
        """For a library's threads. They lose an error, so `check` raises it too."""
        try:
            return filing.read_at(self._data, count, offset)
        except OSError as error:
            self.fail(error)
            raise
