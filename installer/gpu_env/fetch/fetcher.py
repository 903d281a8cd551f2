"""Getting many wheels at once, each from the first source that has the pinned bytes."""

import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from gpu_env.fetch import urls
from gpu_env.fetch.channels import other_source_hint
from gpu_env.fetch.config import NetworkConfig
from gpu_env.fetch.finder import Finder
from gpu_env.fetch.retry import GaveUp
from gpu_env.fetch.spool import Spool, WrongBytes
from gpu_env.fetch.urls import local_path
from gpu_env.model.errors import BadSource, FetchError
from gpu_env.model.plan import Wheel
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Sources
from gpu_env.system import limits
from gpu_env.system.files import make_folders
from gpu_env.system.threads import Pool, share_heap

if TYPE_CHECKING:
    from gpu_env.fetch.transfer import Connections

_ARCHIVES_AT_ONCE = 8
_MORE_ON_A_SLOW_LINK = 6

Use = Callable[[Spool], None]
"""Reads a spool as it fills. It calls `Spool.verify` before it shows anything."""


class Fetcher:
    def __init__(self, sources: Sources, spools: Path, reporter: Reporter) -> None:
        share_heap()
        self.stop = threading.Event()
        self._finder = Finder(sources, self.stop, reporter)
        self._sources, self._spools, self._reporter = sources, spools, reporter
        self._connections: Connections | None = None
        self._starting = threading.Lock()
        self._has_room = False
        self._dead: set[urls.Server] = set()
        self._turns = threading.Semaphore(0)

    @property
    def downloaded_bytes(self) -> int:
        return self._connections.received if self._connections else 0

    def each(self, wheels: Iterable[Wheel], work: Callable[[Wheel], str], at_once: int) -> None:
        """Do `work`, which says how it went, largest wheel first. One failure stops the rest."""

        failures: list[Exception] = []

        def report(wheel: Wheel) -> None:
            if self.stop.is_set():
                return
            try:
                self._reporter.finished(wheel, work(wheel))
            except Exception as error:
                failures.append(error)
                self.stop.set()

        ordered = sorted(wheels, key=lambda wheel: -wheel.size)
        self._reporter.expect_wheels(tuple(ordered))
        self._has_room = at_once > 1 and not limits.tight()
        # Archives are many and small, and each unpacks on one thread, so more of them run at once.
        apart = [wheel for wheel in ordered if self._has_room and not wheel.is_wheel]
        self._turns.release(at_once)
        with Pool(at_once + _MORE_ON_A_SLOW_LINK) as pool, Pool(_ARCHIVES_AT_ONCE) as wide:
            try:
                jobs = [wide.submit(report, archive) for archive in apart]
                for wheel in (wheel for wheel in ordered if wheel not in apart):
                    self._turns.acquire()
                    jobs.append(pool.submit(report, wheel))
                    jobs[-1].add_done_callback(lambda _: self._turns.release())
                for future in jobs:
                    future.result()
            finally:
                self.stop.set()
                wide.shutdown(wait=False, cancel_futures=True)
                pool.shutdown(cancel_futures=True)
                wide.shutdown()
                if self._connections:
                    self._connections.close()
        if failures:
            raise failures[0]

    def _widen(self) -> None:
        """Where the link is the limit, no connection should wait for a wheel to be unpacked."""
        if self._has_room:
            self._turns.release(_MORE_ON_A_SLOW_LINK)

    def obtain(self, wheel: Wheel, use: Use) -> str:
        """Hand the wheel to `use`, and say where it came from."""
        candidates = self._living_first(self._finder.candidates(wheel))
        failure: FetchError | None = None
        while True:
            try:
                url = next(candidates)
            except FetchError as exhausted:
                raise failure or exhausted from None
            if failure:
                self._reporter.warn(f"{failure.message}: {failure.cause}; trying the next source")
            try:
                return self.obtain_from(wheel, url, use)
            except FetchError as error:
                failure = error
                if not wheel.is_wheel and isinstance(error, BadSource):
                    error.hint = other_source_hint(wheel)
                if isinstance(error, GaveUp):
                    self._dead.add(urls.server(url))

    def obtain_from(
        self, wheel: Wheel, url: str, use: Use, config: NetworkConfig | None = None
    ) -> str:
        if path := local_path(url):
            return self._read(wheel, path, use)
        return self._download(wheel, url, use, config or self._finder.config_for(wheel, url))

    def _living_first(self, candidates: Iterator[str]) -> Iterator[str]:
        """A server that failed another wheel comes last. It ends as `candidates` does."""
        put_off = []
        try:
            for url in candidates:
                if urls.server(url) in self._dead:
                    put_off.append(url)
                else:
                    yield url
        except FetchError:
            yield from put_off
            raise

    def _read(self, wheel: Wheel, path: Path, use: Use) -> str:
        try:
            spool = Spool.whole(wheel, path, self.stop)
        except OSError as error:
            raise FetchError(
                f"cannot read {path}", cause=str(error.strerror), hint="mend or remove that file"
            ) from error
        with spool:
            use(spool)
        return f"from {path.parent}"

    def _download(
        self, wheel: Wheel, url: str, use: Use, config: NetworkConfig, *, afresh: bool = False
    ) -> str:
        from gpu_env.fetch.transfer import Connections, Download  # requests is slow to import.

        with self._starting:
            make_folders(self._spools)
            self._connections = self._connections or Connections(
                self._sources.connections, self.stop, self._reporter
            )
            self._connections.on_slow_link = self._widen
        origin = urlsplit(urls.shown(url)).netloc
        with Spool.resume(wheel, origin, self._spools, self.stop) as spool:
            resumed = spool.held
            download = Download(url, spool, config)
            self._connections.start(download)
            try:
                use(spool)
            except WrongBytes:
                spool.discard()
                if afresh or not (resumed or len(download.versions) > 1):
                    raise
            except BaseException:
                if download.lacks_ranges and not resumed and spool.held < wheel.size:
                    spool.discard()
                raise
            else:
                spool.discard()
                spool.close_in_background = self._has_room
                return "resumed" if resumed else "downloaded"
        self._reporter.warn(f"the parts of {wheel.filename} do not match; fetching it afresh")
        return self._download(wheel, url, use, config, afresh=True)
