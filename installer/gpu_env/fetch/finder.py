"""Where a pinned wheel can be had."""

import os
import threading
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from gpu_env.fetch import urls
from gpu_env.fetch.channels import Channels
from gpu_env.fetch.config import NetworkConfig, load_network_config
from gpu_env.fetch.notices import Notices
from gpu_env.fetch.retry import QUIET, GaveUp
from gpu_env.fetch.urls import local_path, project_url
from gpu_env.model.errors import FetchError, InputError
from gpu_env.model.plan import Wheel
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Sources
from gpu_env.model.wording import listed

if TYPE_CHECKING:
    from gpu_env.fetch.index import IndexFile


class Finder:
    """Looks in wheelhouses first, then on each index in turn.

    Any source will do, whatever hash it states, because the pinned SHA256 judges the bytes.
    """

    def __init__(
        self, sources: Sources, stop: threading.Event | None = None, reporter: Reporter = QUIET
    ) -> None:
        for folder in sources.wheelhouses:
            try:
                os.listdir(folder)
            except OSError as error:
                absent = isinstance(error, FileNotFoundError)
                raise InputError(
                    f"cannot use the wheelhouse {folder}",
                    cause="there is no such folder" if absent else str(error.strerror),
                    hint="name the folder that `gpu-env download` filled",
                ) from error
        self._sources = sources
        self._stop, self._reporter = stop, reporter
        self._dead: set[urls.Server] = set()
        self._channels = Channels()
        self._index_of: dict[str, str] = {}
        self._notices = Notices(sources, reporter)
        self._notices.folders()

    @cached_property
    def config(self) -> NetworkConfig:
        return load_network_config(self._sources.index_url, self._sources.from_project)

    def candidates(self, wheel: Wheel) -> Iterator[str]:
        """Yield each URL for the wheel, credentials included. Raises FetchError after the last."""
        for folder in self._sources.wheelhouses:
            for path in folder.absolute().iterdir():
                if _same_name(path.name, wheel.filename):
                    yield path.as_uri()

        if not wheel.is_wheel:
            yield from _allowed(self._channels.urls(wheel), self._ban(wheel))
            raise self._not_found(wheel)

        failure = None
        pages = [(index, index) for index in self.config.find_links]
        pages += [
            (index, index if index in self.config.flat else project_url(index, wheel.name))
            for index in self.config.indexes
        ]
        for index, page in sorted(pages, key=lambda pair: urls.server(pair[1]) in self._dead):
            if self.offline and not local_path(page):
                continue
            try:
                links = self._read(index, page)
            except FetchError as error:
                failure = failure or error
                if isinstance(error, GaveUp):
                    self._dead.add(urls.server(page))
                continue
            matches = (link.url for link in links if _is_wheel(link, wheel))
            if url := next(_allowed(matches, self.offline), None):
                self._index_of[url] = index
                yield url
        raise failure or self._not_found(wheel)

    def config_for(self, wheel: Wheel, url: str) -> NetworkConfig:
        """Those under which to fetch one of its candidates."""
        if wheel.packaging == "conda":
            return self._channels.over(self.config)
        index = self._index_of.get(url)
        return self.config.for_index(index) if index else self.config

    def _read(self, index: str, page: str) -> "list[IndexFile]":
        # requests is slow to import, and a wheelhouse does without it.
        from gpu_env.fetch.index import read_links
        from gpu_env.fetch.session import new_session

        try:
            with new_session(self.config.for_index(index)) as session:
                return read_links(session, page, self._stop, self._reporter)
        except FetchError as error:
            if origin := self.config.locations[index].origin:
                error.message += f" (from {origin})"
            raise
        finally:
            self._notices.index(index, self.config)

    @property
    def offline(self) -> str | None:
        return "--offline" if self._sources.offline else self.config.offline

    def _ban(self, wheel: Wheel) -> str | None:
        """What rules out indexes, or for an archive its servers. --index-url is for wheels."""
        if wheel.is_wheel and self.config.indexes:
            return self.offline
        explicit = "uv's `explicit` default index" if wheel.is_wheel else None
        return self.offline or self.config.no_index or explicit

    def _not_found(self, wheel: Wheel) -> FetchError:
        message = f"cannot find {wheel.filename}"
        if ban := self._ban(wheel):
            folders = map(str, (*self._sources.wheelhouses, *self._sources.adopt))
            return FetchError(
                message,
                cause=f"there is no good copy in {listed(['the store', *folders], 'or')}, "
                f"and {ban} rules out the network",
                hint="run `gpu-env download` on a machine with a network, with the same choices, "
                "then bring its folder here and name it with --wheelhouse",
            )
        indexes = map(self.config.described, self.config.indexes)
        return FetchError(
            message,
            cause=f"it is not listed on {listed(indexes, 'or')}",
            hint="check the index URL, which usually ends in /simple, or try another index",
        )


def _allowed(addresses: Iterable[str], ban: str | None) -> Iterator[str]:
    return (url for url in addresses if not ban or local_path(url))


def _is_wheel(link: "IndexFile", wheel: Wheel) -> bool:
    return _same_name(link.filename, wheel.filename) or link.sha256 == wheel.sha256


def _same_name(first: str, second: str) -> bool:
    return first.lower() == second.lower()
