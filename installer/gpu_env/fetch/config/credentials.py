"""Logins for a server: from its URL, netrc, uv's store and the keyring."""

import base64
import os
import re
import sysconfig
import threading
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

import platformdirs

from gpu_env.fetch import urls
from gpu_env.fetch.config.uv_files import read_table
from gpu_env.model.errors import FetchError, InputError
from gpu_env.system.commands import find_program, run_program

if TYPE_CHECKING:
    from requests import PreparedRequest, Response

# Some servers hide a private page behind 403 or 404.
_REFUSALS = (401, 403, 404)
_KEYRING_SECONDS = 60


def with_named_login(url: str, name: str) -> str:
    """uv takes a named index's credentials from two variables."""
    stem = "UV_INDEX_" + re.sub(r"\W", "_", name).upper()
    user, password = (os.environ.get(f"{stem}_{key}", "") for key in ("USERNAME", "PASSWORD"))
    if not (user or password) or not urls.is_usable(url):
        return url
    parts = urlsplit(urls.split_credentials(url)[0])
    login = f"{quote(user, safe='')}:{quote(password, safe='')}"
    return parts._replace(netloc=f"{login}@{parts.netloc}").geturl()


class Logins:
    """Signs requests, and tries the other logins for a server that refuses. Threads share it.

    Each login is looked up for the server that is being asked, so none follows a redirect.
    """

    def __init__(self, indexes: Sequence[str] = (), providers: Collection[str | None] = ()) -> None:
        self.sent_to: set[urls.Server] = set()
        self.kept_from: set[urls.Server] = set()
        self._indexes = indexes
        if "subprocess" in providers or "import" in providers:
            self._keyring_after: tuple[int, ...] = _REFUSALS
        else:
            self._keyring_after = (401,) if "auto" in providers else ()
        self._accepted: dict[object, str] = {}
        self._answers: dict[tuple[str, str], str | None] = {}
        self._asking = threading.Lock()

    def sign(self, url: str, request: "PreparedRequest") -> "PreparedRequest":
        """`url` is the request's, with any credentials that were written in it."""
        user, password = _written_login(url)
        accepted = None if password else self._accepted.get((urls.server(url), user))
        if header := accepted or next(_at_hand(url), None):
            request.headers["Authorization"] = header
        request.hooks["response"].append(partial(self._try_others, url))
        return request

    def _try_others(self, asked: str, response: "Response", **options: Any) -> "Response":
        if response.status_code not in _REFUSALS:
            return response
        url = urls.inherit_credentials(response.url, asked)
        tried = {response.request.headers.get("Authorization")}
        for header in self._all(url, response.status_code):
            if header in tried:
                continue
            tried.add(header)
            request = response.request.copy()
            request.headers["Authorization"] = header
            response.close()
            response = response.connection.send(request, **options)
            if response.status_code not in _REFUSALS:
                self._accepted[urls.server(url), _written_login(url)[0]] = header
                break
        return response

    def _all(self, url: str, status: int) -> Iterator[str]:
        yield from _at_hand(url)
        user, password = _written_login(url)
        if password:
            return
        yield from _stored_by_uv(url, user)
        if status in self._keyring_after:
            for service in self._services(url):
                with self._asking:
                    if (service, user) not in self._answers:
                        self._answers[service, user] = _from_keyring(service, user)
                if header := self._answers[service, user]:
                    yield header

    def _services(self, url: str) -> Iterator[str]:
        """The names under which pip and uv look in a keyring: the index's URL, then the host."""
        for index in self._indexes:
            if urls.server(index) == urls.server(url):
                bare = urls.split_credentials(index)[0].rstrip("/")
                yield from (f"{bare}/", bare)
        parts = urlsplit(urls.split_credentials(url)[0])
        yield from (parts.netloc, f"{parts.scheme}://{parts.netloc}")


def _written_login(url: str) -> tuple[str, str]:
    user, password = urls.split_credentials(url)[1] or (b"", b"")
    return user.decode(), password.decode()


def written_header(url: str) -> str | None:
    login = _written_login(url)
    return _basic(*login) if any(login) else None


def _basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def _at_hand(url: str) -> Iterator[str]:
    """A name with no password is a token, unless netrc has a password for that name."""
    from requests.utils import get_netrc_auth  # A wheelhouse does without requests.

    user, password = _written_login(url)
    netrc = None if password else get_netrc_auth(url)
    if netrc and netrc[0] == user:
        yield _basic(*netrc)
    if user or password:
        yield _basic(user, password)
    if netrc:
        yield _basic(*netrc)


def _stored_by_uv(url: str, user: str) -> list[str]:
    """What `uv auth login` saved for this URL or one above it. The closest comes first."""
    folder = os.environ.get("UV_CREDENTIALS_DIR")
    path = Path(folder or platformdirs.user_data_path("uv") / "credentials", "credentials.toml")
    found = []
    try:
        table = read_table(path)
        for entry in table.tables("credential") if table else []:
            service, name = entry.get("service", str), entry.get("username", str)
            if _is_under(url, service) and user in ("", name):
                token, password = entry.get("token", str), entry.get("password", str)
                found.append((service, f"Bearer {token}" if token else _basic(name, password)))
    except InputError as error:  # Another index may need no login.
        raise FetchError(error.message, cause=error.cause, hint=error.steps) from None
    return [header for _, header in sorted(found, key=lambda pair: -len(pair[0]))]


def _is_under(url: str, service: str) -> bool:
    return (
        urls.is_usable(service)
        and urls.server(url) == urls.server(service)
        and f"{urlsplit(url).path}/".startswith(urlsplit(service).path.rstrip("/") + "/")
    )


def _from_keyring(service: str, user: str) -> str | None:
    program = find_program("keyring") or find_program("keyring", sysconfig.get_path("scripts"))
    if not program:
        return None
    done = run_program([program, "get", service, user or "--mode=creds"], _KEYRING_SECONDS)
    login = [user] * bool(user) + done.out.splitlines()
    return _basic(*login) if done.code == 0 and len(login) == 2 else None
