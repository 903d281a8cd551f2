"""Where a project's packages come from: the user's sources, the project's, and PyTorch's index."""

import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import requests
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from gpu_env.fetch import urls
from gpu_env.fetch.config import PYPI, NetworkConfig, load_network_config
from gpu_env.fetch.config.credentials import with_named_login, written_header
from gpu_env.fetch.config.values import Location
from gpu_env.fetch.index import read_links
from gpu_env.fetch.notices import Notices
from gpu_env.fetch.retry import RETRIES, GaveUp
from gpu_env.fetch.session import Forbidden, new_session
from gpu_env.fetch.urls import local_path, project_url
from gpu_env.model.errors import FetchError
from gpu_env.model.project import Project
from gpu_env.model.release import PackageFile
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import TORCH_INDEX, Sources
from gpu_env.packages.platforms import Platform
from gpu_env.system.threads import Pool

_TORCH_BUILD = r"/(cu\d{2,3}|cpu|xpu|rocm[\d.]+)(/[\w.-]*)?/?"
_PYPIS = re.compile(r"https?://pypi(\.python)?\.org/simple/?")


class NoAnswer(FetchError):
    """An index that is needed cannot be reached."""


class Indexes:
    def __init__(self, project: Project, sources: Sources, reporter: Reporter) -> None:
        self._reporter, self._notices = reporter, Notices(sources, reporter)
        self._pages: dict[tuple[str, str], list[PackageFile]] = {}
        self._threads = threading.local()
        self._source_of: dict[str, str] = {}
        self.stop = threading.Event()
        self.torch_root = None
        if sources.torch_index.strip().lower() != "none":
            self.torch_root = Location(sources.torch_index).url.rstrip("/")

        own = {
            index: Location(
                with_named_login(url, index.name) if index.name else url,
                flat=index.role == "links",
                origin=str(index.file),
                project_file=index.file,
            )
            for index in project.indexes
            if (url := self.moved(index.url, index.file))
        }
        root = [Location(self.torch_root)] if self.torch_root else []
        self.config = load_network_config(
            sources.index_url, sources.from_project, [*own.values(), *root]
        )
        self.offline = sources.offline or bool(self.config.offline)
        self._own = {index.url: location.url for index, location in own.items()}

        def named(*roles: str) -> list[str]:
            return [location.url for index, location in own.items() if index.role in roles]

        # A file's own default yields to --index-url, and PyPI by its name to the user's mirror.
        defaults = [url for url in named("default") if not _PYPIS.fullmatch(url)]
        extra = [url for url in named("extra") if not _PYPIS.fullmatch(url)]
        extra += [url for url in defaults if self.build_at(url)]
        defaults = [url for url in defaults if not (self.build_at(url) or sources.index_url)]
        users = [url for url in map(self.moved, self.config.indexes) if url]
        beside = [url for url in users if url in self.config.beside]
        others = [url for url in users if url not in beside]
        searched = [*named("first"), *extra, *beside, *others[:-1], *(defaults or others[-1:])]
        self.searched = _present(() if project.no_index else searched)
        """In uv's order, so the default index is last."""
        if self.offline:  # uv would choose from its cache what we cannot look up.
            self.searched = list(filter(local_path, self.searched))
        self.like_pip = bool(_present([*extra, *beside])) and not (named("first") or others[1:])
        """Whether the best version counts, and not the first index that has the project."""
        folders = (folder.absolute().as_uri() for folder in sources.wheelhouses)
        self.links = _present([*folders, *named("links"), *self.config.find_links])
        self._explicit = named("explicit")

    def moved(self, url: str, file: Path | None = None) -> str | None:
        """One of PyTorch's own addresses, at --torch-index. None where that is `none`."""
        if not url.startswith(f"{TORCH_INDEX}/"):
            return url
        if self.torch_root:
            return self.torch_root + url.removeprefix(TORCH_INDEX)
        if file:
            self._reporter.warn(f"{url} in {file} is left out, since --torch-index is none")
        return None

    def for_requirement(self, index: str) -> str | None:
        """The address to ask, for a requirement that names its index."""
        if _PYPIS.fullmatch(index):
            return self.searched[-1] if self.searched else PYPI
        return self._own.get(index) or self.moved(index)

    def build_at(self, url: str) -> str | None:
        """Such as "cu126", for an index or a page of one of PyTorch's builds."""
        for root in filter(None, (self.torch_root, TORCH_INDEX)):
            if found := re.fullmatch(re.escape(root) + _TORCH_BUILD, url):
                return found[1]
        return None

    def torch_page(self, build: str, name: str) -> str:
        return project_url(f"{self.torch_root}/{build}", name)

    def for_uv(self, url: str) -> str:
        """Without the user's login, where a project has made the connection unsafe for it."""
        config, login = self._config_of(url), written_header(url)
        if login and config.guard.objection(
            url, login, is_unchecked=config.trusts(url), by_proxy=bool(config.proxies)
        ):
            return urls.split_credentials(url)[0]
        return url

    def check(self, name: str, among: Sequence[str]) -> None:
        """Raises NoAnswer in a moment, where uv would keep trying."""

        def ask(source: str) -> None:
            try:
                self._list(source, name, "-", retries=1)
            except GaveUp as error:
                raise NoAnswer(error.message, cause=error.cause, hint=error.steps) from error

        with Pool(max(len(among), 1)) as pool:
            list(pool.map(ask, dict.fromkeys(among)))

    @property
    def torch_root_to_print(self) -> str | None:
        return self.torch_root and urls.split_credentials(self.torch_root)[0]

    def torch_files(self, build: str, name: str) -> list[PackageFile]:
        """Raises GaveUp."""
        try:
            return self._read(str(self.torch_root), self.torch_page(build, name), "", retries=1)
        except Forbidden:
            return []

    def files_of(
        self, name: str, version: str, first: Sequence[str] = ()
    ) -> Iterator[list[PackageFile]]:
        """The files of one release, from each source that has it. `first` are asked first."""
        wanted = (name, Version(version))
        number = str(wanted[1].release[0]) + "".join(f".{n}" for n in wanted[1].release[1:2] if n)
        for source in dict.fromkeys([*first, *self.links, *self.searched, *self._explicit]):
            listed = self._list(source, name, f"-{number}")
            if found := [file for file in listed if identify(file.filename) == wanted]:
                yield found

    def wheels_of(self, name: str, platform: Platform) -> dict[Version, PackageFile]:
        """Each final release that has a wheel for this platform."""
        found = {}
        for source in reversed([*self.links, *self.searched]):
            for file in self._list(source, name, "-"):
                own = identify(file.filename) if file.is_wheel and platform.best([file]) else None
                if own and own[0] == name and not own[1].is_prerelease:
                    found[own[1]] = file
        return found

    def _list(
        self, source: str, name: str, naming: str, retries: int = RETRIES
    ) -> list[PackageFile]:
        if source in self.links or source in self.config.flat:
            return self._read(source, source, "", retries)
        if self.torch_root and self.build_at(source.rstrip("/").rpartition("/")[0]):
            return self._read(self.torch_root, source, "", retries)
        try:
            return self._read(source, project_url(source, name), naming, retries)
        except Forbidden:
            if self.build_at(source):
                return []
            raise

    def _read(self, source: str, page: str, naming: str, retries: int) -> list[PackageFile]:
        if self.offline and not local_path(page):
            return []
        if (page, naming) not in self._pages:
            try:
                session = self.session(source)
                where = (session, page, self.stop, self._reporter)
                links = read_links(*where, retries=retries, naming=naming)
            finally:
                if source in self.config.locations:
                    self._notices.index(source, self.config)
            self._source_of.update((link.url, source) for link in links)
            files = [PackageFile(f.filename, f.url, f.sha256, f.size) for f in links]
            self._pages[page, naming] = [_with_local_size(file) for file in files]
        return self._pages[page, naming]

    def session(self, url: str) -> requests.Session:
        """This thread's, for a source or for a file that one has listed."""
        source = self._source_of.get(url, url)
        sessions: dict[str, requests.Session] = vars(self._threads)
        key = source if source in self.config.locations else ""
        if key not in sessions:
            sessions[key] = new_session(self._config_of(source))
        return sessions[key]

    def source_of(self, url: str) -> str | None:
        """The index that has listed a file."""
        source = self._source_of.get(url)
        return None if source in self.links or source == self.torch_root else source

    def config_for(self, url: str) -> NetworkConfig:
        return self._config_of(self._source_of.get(url, url))

    def _config_of(self, source: str) -> NetworkConfig:
        is_named = source in self.config.locations
        return self.config.for_index(source) if is_named else self.config


def identify(filename: str) -> tuple[str, Version] | None:
    with suppress(ValueError):
        if filename.endswith(".whl"):
            name, version, *_ = parse_wheel_filename(filename)
        else:
            name, version = parse_sdist_filename(filename)
        return canonicalize_name(name), version
    return None


def _with_local_size(file: PackageFile) -> PackageFile:
    path = local_path(file.url)
    return replace(file, size=path.stat().st_size) if path and path.is_file() else file


def _present(sources: Sequence[str]) -> list[str]:
    """pip passes over a folder that is not there, and uv would stop."""
    paths = {source: local_path(source) for source in sources}
    return [source for source, path in paths.items() if not path or os.path.exists(path)]
