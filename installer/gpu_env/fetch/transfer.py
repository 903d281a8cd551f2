"""A capped pool of connections that fills spools, range by range."""

import itertools
import queue
import re
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field

import requests

from gpu_env.fetch import urls
from gpu_env.fetch.config import NetworkConfig
from gpu_env.fetch.retry import Silence, TransientError, WaitReporter, persist
from gpu_env.fetch.session import LOGIN_HINT, RangeRefused, get, new_session
from gpu_env.fetch.spool import Range, Spool, WrongBytes
from gpu_env.model.errors import BadSource, FetchError
from gpu_env.model.reporter import Reporter
from gpu_env.system import limits, machine, threads

PIECE = 16 * 1024 * 1024
_TAIL = 512 * 1024
_TAIL_SECONDS = 5.0
_FIRST_READ, _LARGEST_READ = 4 * 1024, 1024 * 1024
_UNDER_TIGHT_LIMITS = 4
# A download skips the disk while one connection outruns the processor. With many cores none does.
_STREAMED_FROM, _STREAMING_CORES = 100_000_000, 4
_STREAMING_RATE, _TRIAL_SECONDS = 100_000_000, 0.15
_AT_RISK_SECONDS = 4.0
"""The most downloading that a kill may cost."""


@dataclass
class Download:
    url: str
    spool: Spool
    config: NetworkConfig
    versions: set[str | None] = field(default_factory=set)
    """The ETags or dates seen. More than one means that the file changed on the server."""
    sole_job: "_Job | None" = None
    """Where parts do not work, this job reads the whole file, and the others end."""
    lacks_ranges: bool = False
    """The server sends only whole files, so a part of this one is of no use to a later try."""
    unqueued: list[Range] = field(default_factory=list)
    """While it is streamed, each of these parts waits for the one before."""
    is_streamed: bool = False
    streamed_bytes: int = 0
    link_seconds: float = 0
    """How long those bytes were waited for."""

    @property
    def flows_on(self) -> bool:
        """Whether the link has proved so fast that one reply should bring all the other parts."""
        is_proven = self.is_streamed and self.streamed_bytes >= PIECE
        return is_proven and bool(self.unqueued) and self.spool.knows_its_readers


@dataclass
class _Job:
    download: Download
    part: Range
    opening: bool = False
    """It queues the other parts, once its own has come."""
    kept: int = 0
    silences: int = 0
    ranges_refused: bool = False
    waiting_since: float = 0
    """For its next bytes, through any new connections and pauses."""

    @property
    def superseded(self) -> bool:
        return self.download.sole_job is not None and self.download.sole_job is not self


class Connections:
    """Serves the largest wheel first, front to back, so that hashing and inflating can follow."""

    def __init__(self, count: int, stop: threading.Event, reporter: Reporter) -> None:
        self.received = 0
        self.on_slow_link: Callable[[], None] = lambda: None
        self._kept = 0
        self._lock = threading.Lock()
        self._stop, self._reporter = stop, reporter
        self._waits = WaitReporter(reporter)
        self._filling_caches: set[urls.Server] = set()
        self._slow_servers: set[urls.Server] = set()
        self._jobs: queue.PriorityQueue[tuple[int, int, _Job | None]] = queue.PriorityQueue()
        self._order = itertools.count()
        wanted = min(count, _UNDER_TIGHT_LIMITS) if limits.tight() else count
        # Daemons, so that Ctrl-C never waits for a socket.
        self._count = sum(threads.start(self._work) for _ in range(wanted))
        if not self._count:
            raise limits.no_thread()

    def close(self) -> None:
        for _ in range(self._count):
            self._jobs.put((0, next(self._order), None))

    def start(self, download: Download) -> None:
        """Ask for the end first: it holds the zip's directory, and shows whether Range works."""
        spool, size = download.spool, download.spool.wheel.size
        spool.while_waiting = lambda: self._waits.waiting(download.url, self.received)
        if gaps := spool.missing(0, size):
            start, end = gaps[-1]
            part = (max(start, end - _TAIL) if size > PIECE else start, end)
            self._add(_Job(download, part, opening=True))

    def _add(self, job: _Job) -> None:
        self._jobs.put((-job.download.spool.wheel.size, next(self._order), job))

    def _work(self) -> None:
        sessions: list[tuple[NetworkConfig, requests.Session]] = []
        with ExitStack() as stack:
            while job := self._jobs.get()[2]:
                wanted = job.download.config
                try:
                    session = next((made for own, made in sessions if own == wanted), None)
                    if session is None:
                        session = stack.enter_context(new_session(wanted))
                        sessions.append((wanted, session))
                    self._serve(session, job)
                except Exception as error:
                    job.download.spool.fail(error)

    def _serve(self, session: requests.Session, job: _Job) -> None:
        url = job.download.url
        job.waiting_since = time.monotonic()
        if job.opening and urls.server(url) in self._filling_caches:
            self._take_over(job)
        persist(
            lambda: self._attempt(session, job),
            url,
            self._stop,
            self._reporter,
            own=lambda: job.kept,
            overall=lambda: self._kept,
        )
        download, spool = job.download, job.download.spool
        if job.opening:
            gaps = spool.missing(0, job.part[0])
            parts = ((at, high) for low, high in gaps for at in range(low, high, PIECE))
            download.unqueued = [(at, min(at + PIECE, high)) for at, high in parts]
            is_fresh = gaps == [(0, job.part[0])]
            download.is_streamed = is_fresh and self._may_stream(download)
            spool.stream(download.is_streamed)
        if not download.unqueued:
            return
        # The first part comes while the unpacker reads the directory. The second waits for that.
        if download.is_streamed and (job.opening or spool.wait_for_readers()):
            self._add(_Job(download, download.unqueued.pop(0)))
        else:
            self._fan_out(download)

    def _may_stream(self, download: Download) -> bool:
        wheel = download.spool.wheel
        if urls.server(download.url) in self._slow_servers or limits.tight():
            return False
        is_large = wheel.is_wheel and wheel.size >= _STREAMED_FROM
        return is_large and machine.core_count() <= _STREAMING_CORES

    def _fan_out(self, download: Download) -> None:
        """From here on the bytes go to disk, over as many connections as are free."""
        download.is_streamed, parts, download.unqueued = False, download.unqueued, []
        download.spool.stream(False)
        for part in parts:
            self._add(_Job(download, part))

    def _judge_link(self, download: Download, count: int, seconds: float) -> None:
        download.streamed_bytes += count
        download.link_seconds += seconds
        if download.link_seconds > _TRIAL_SECONDS + download.streamed_bytes / _STREAMING_RATE:
            if not self._slow_servers:
                self.on_slow_link()
            self._slow_servers.add(urls.server(download.url))
            self._fan_out(download)
        elif download.link_seconds > _AT_RISK_SECONDS:
            self._fan_out(download)

    def _attempt(self, session: requests.Session, job: _Job) -> None:
        """Ask for the job's part. Where that will not do, read the file as pip does."""
        spool, url = job.download.spool, job.download.url
        spool.check()
        if job.superseded or not (gaps := spool.missing(*job.part)):
            return
        if not job.ranges_refused:
            last = job.download.unqueued[-1] if job.download.flows_on else gaps[-1]
            start, end = gaps[0][0], last[1]
            probing, kept = job.opening and start > 0, job.kept
            patience = _TAIL_SECONDS if probing and not spool.held else None
            try:
                self._fetch(session, job, {"Range": f"bytes={start}-{end - 1}"}, patience)
                return
            except RangeRefused:
                job.ranges_refused = job.download.lacks_ranges = True
            except Silence:
                # A cache that lacks the file sends nothing until its own download reaches `start`.
                job.silences = job.silences + 1 if job.kept == kept and start else 0
                if job.silences < (1 if probing else 2):
                    raise
                job.silences = 0
                if probing:
                    self._filling_caches.add(urls.server(url))
                self._reporter.note(
                    f"  {spool.origin} is slow to send parts of {spool.wheel.filename}; "
                    "reading it from the start"
                )
        if self._take_over(job):
            self._fetch(session, job, {})

    def _take_over(self, job: _Job) -> bool:
        """Make the whole file this job's part, unless another job came first."""
        with self._lock:
            if not job.superseded:
                job.download.sole_job = job
                job.part, job.opening = (0, job.download.spool.wheel.size), False
                job.download.is_streamed, job.download.unqueued = False, []
                job.download.spool.stream(False)
        return not job.superseded

    def _fetch(
        self,
        session: requests.Session,
        job: _Job,
        headers: dict[str, str],
        patience: float | None = None,
    ) -> None:
        download, spool = job.download, job.download.spool
        with get(session, download.url, headers | {"Accept-Encoding": "identity"}, patience) as got:
            start, end = _offered(got, spool)
            download.versions.add(got.headers.get("ETag") or got.headers.get("Last-Modified"))
            if "Range" in headers and got.status_code == 200:
                download.lacks_ranges = got.headers.get("Accept-Ranges") != "bytes"
            if (start, end) == (0, spool.wheel.size):
                self._take_over(job)
            self._receive(got, job, start, end)
        if not job.superseded and spool.missing(*job.part):
            raise TransientError("the reply ended early")

    def _receive(self, response: requests.Response, job: _Job, offset: int, end: int) -> None:
        download, spool, start = job.download, job.download.spool, offset
        while (left := min(end, job.part[1]) - offset) > 0 and not job.superseded:
            # A read that breaks loses its bytes, so reads grow only while the link holds.
            step = min(max(offset - start, _FIRST_READ), _LARGEST_READ)
            began = job.waiting_since if download.streamed_bytes else time.monotonic()
            data = response.raw.read(min(step, left), decode_content=False)
            if download.is_streamed:
                self._judge_link(download, len(data), time.monotonic() - began)
            if not data:
                return
            if offset == 0 and data.lstrip().startswith(b"<"):
                raise _web_page(spool)
            kept = spool.write(offset, data)
            job.waiting_since = time.monotonic()
            job.kept += kept
            with self._lock:
                self.received += len(data)
                self._kept += kept
            self._reporter.progress(spool.wheel, spool.held)
            offset += len(data)
            if offset == job.part[1] and download.flows_on and download.unqueued[0][1] <= end:
                job.part = download.unqueued.pop(0)


def _offered(response: requests.Response, spool: Spool) -> Range:
    """The range that a reply holds, after checking that it is a file of the pinned size."""
    pinned = spool.wheel.size
    if response.status_code == 206:
        match = re.fullmatch(
            r"bytes (\d{1,15})-(\d{1,15})/(\d{1,15}|\*)", response.headers.get("Content-Range", "")
        )
        if not match:
            raise TransientError("the server sent part of the file without saying which")
        offered, total = (int(match[1]), int(match[2]) + 1), match[3]
    else:
        offered, total = (0, pinned), response.headers.get("Content-Length", "")
    if total != str(pinned) and "html" in response.headers.get("Content-Type", ""):
        raise _web_page(spool)
    if re.fullmatch(r"[0-9]{1,30}", total) and int(total) != pinned:
        if response.raw.read(256, decode_content=False).lstrip().startswith(b"<"):
            raise _web_page(spool)
        cause = f"the server offers {int(total):,} bytes, and the manifest pins {pinned:,}"
        raise WrongBytes(spool.wheel, spool.origin, cause)
    return offered


def _web_page(spool: Spool) -> FetchError:
    return BadSource(
        f"cannot fetch {spool.wheel.filename} from {spool.origin}",
        cause="the server sent a web page in its place, probably a login page",
        hint=LOGIN_HINT,
    )
