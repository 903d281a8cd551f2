"""Pages of the simple index API, in HTML (PEP 503) and JSON (PEP 691)."""

import json
import os
import threading
from dataclasses import dataclass
from functools import partial
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

import requests

from gpu_env.fetch import urls
from gpu_env.fetch.retry import QUIET, RETRIES, WaitReporter, persist, unless_stopped
from gpu_env.fetch.session import LOGIN_HINT, NotFound, get
from gpu_env.fetch.urls import local_path
from gpu_env.model.errors import FetchError
from gpu_env.model.reporter import Reporter
from gpu_env.model.wording import size
from gpu_env.system.files import decode, read_start

PAGE_LIMIT = 8_000_000
_WIDE_LIMIT = 8 * PAGE_LIMIT
_ACCEPT = (
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, "
    "text/html;q=0.1"
)
# Without /+simple in the URL, devpi lists files only for an agent that mentions an installer.
_AGENT = "gpu-env (compatible with pip/26)"


@dataclass(frozen=True)
class IndexFile:
    filename: str
    url: str
    """Absolute. It holds the index's credentials where the file is on the same server."""
    sha256: str | None = None
    size: int | None = None
    yanked: bool = False


def read_links(
    session: requests.Session,
    url: str,
    stop: threading.Event | None = None,
    reporter: Reporter = QUIET,
    *,
    retries: int = RETRIES,
    naming: str = "",
) -> list[IndexFile]:
    """The files that a page or a folder lists; none where there is no such page.

    `naming` may leave out those whose name lacks this text, and so allows a longer page.
    """
    limit = _WIDE_LIMIT if naming else PAGE_LIMIT
    if (name := unquote(urlsplit(url).path.rpartition("/")[2])).endswith(".whl"):
        return [IndexFile(name, url)]
    if path := local_path(url):
        return _read_local(path)

    def attempt() -> tuple[bytes, str]:
        with get(session, url, {"Accept": _ACCEPT, "User-Agent": _AGENT}) as response:
            return response.raw.read(limit + 1, decode_content=True), response.url

    stop = stop or threading.Event()
    try:
        watched = partial(unless_stopped, attempt, url, stop, WaitReporter(reporter))
        page, final_url = persist(watched, url, stop, reporter, retries=retries)
    except NotFound:
        return []
    # Only a page on disk may point to files on disk.
    links = _parse(page, final_url, url, limit, naming)
    return [link for link in links if not local_path(link.url)]


def _read_local(path: Path) -> list[IndexFile]:
    """A folder offers its packages, and whatever its HTML pages link to."""
    if not os.path.isdir(path):
        return _read_local_page(path) if os.path.isfile(path) else []
    wheels = [IndexFile(file.name, file.as_uri()) for file in path.glob("*.whl")]
    links = []
    for page in sorted(filter(os.path.isfile, [*path.glob("*.html"), *path.glob("*.htm")])):
        try:
            links += _read_local_page(page)
        except FetchError:
            if not wheels:
                raise
    sources = [IndexFile(file.name, file.as_uri()) for file in path.glob("*.tar.gz")]
    return wheels + links + sources


def _read_local_page(path: Path) -> list[IndexFile]:
    try:
        page = read_start(path, PAGE_LIMIT + 1)
    except OSError as error:
        raise FetchError(
            f"cannot read {path}", cause=str(error.strerror), hint="check that you may read it"
        ) from error
    return _parse(page, path.as_uri(), path.as_uri())


def _parse(
    page: bytes, base: str, asked: str, limit: int = PAGE_LIMIT, naming: str = ""
) -> list[IndexFile]:
    def refuse(cause: str, hint: str = "check that the URL is a package index") -> FetchError:
        return FetchError(f"cannot read the index page {urls.shown(asked)}", cause=cause, hint=hint)

    def absolute(href: str) -> str:
        return urls.inherit_credentials(urldefrag(urljoin(base, href)).url, asked)

    if len(page) > limit:
        raise refuse(f"it is larger than {size(limit)}")
    text = decode(page)
    try:
        if text.lstrip().startswith("{"):
            return [
                IndexFile(
                    str(file["filename"]),
                    absolute(file["url"]),
                    file.get("hashes", {}).get("sha256"),
                    file.get("size"),
                    bool(file.get("yanked")),
                )
                for file in json.loads(text)["files"]
                if naming in str(file["filename"])
            ]
        html = _Anchors()
        html.feed(text)
        base = urljoin(base, html.base)
        named = (anchor for anchor in html.anchors if naming in anchor[0])
        links = [_html_link(href, absolute(href), yanked) for href, yanked in named]
    except (ValueError, KeyError, TypeError, AttributeError, AssertionError, RecursionError):
        raise refuse("it is not in the format of the simple index API") from None
    if html.has_form and not any(".whl" in href for href, _ in html.anchors):
        raise refuse("the server sent a login page in its place", LOGIN_HINT)
    return links


def _html_link(href: str, url: str, yanked: bool) -> IndexFile:
    algorithm, _, digest = urldefrag(href).fragment.partition("=")
    filename = unquote(urlsplit(url).path.rpartition("/")[2])
    return IndexFile(filename, url, digest if algorithm == "sha256" else None, yanked=yanked)


class _Anchors(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.anchors: list[tuple[str, bool]] = []
        self.base = ""
        self.has_form = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        href = values.get("href")
        if tag == "a" and href:
            self.anchors.append((href, "data-yanked" in values))
        elif tag == "base" and href:
            self.base = href
        elif tag == "form" or values.get("type") == "password":
            self.has_form = True
