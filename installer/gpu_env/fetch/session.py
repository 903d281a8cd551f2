"""HTTP requests, and what their failures mean."""

import email.utils
import http.client
import os
import ssl
import string
import threading
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.utils import select_proxy

from gpu_env.fetch import trust, urls
from gpu_env.fetch.config import NetworkConfig
from gpu_env.fetch.retry import Silence, TransientError
from gpu_env.model.errors import BadSource, FetchError
from gpu_env.settings.trust import how_to_trust

_TRANSIENT = frozenset({408, 425, 429, 500, 502, 503, 504, *range(520, 528)})
_RANGE_REFUSALS = frozenset({400, 405, 406, 416, 501})
_REDIRECT_BODY = 64 * 1024
LOGIN_HINT = "sign in to the network or the index (netrc, or credentials in --index-url)"


class NotFound(BadSource):
    """The server has no such page."""


class Forbidden(BadSource):
    """A server of files says this of a folder that it lacks, too."""


class RangeRefused(BadSource):
    """The server may have objected to the Range header."""


class _SystemTrust(HTTPAdapter):
    """Trusts the system's CA store too, where a campus puts its own authority."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self._config = config

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> Any:
        """Each step of a redirect comes through here, and is judged by its own host."""
        url = str(request.url)
        if self._config.trusts(url):
            warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)
            options["verify"] = False
        if self._config.skips_proxy(url):
            request.headers.pop("Proxy-Authorization", None)
            options["proxies"] = {}
        objection = self._guard_login(request, options)
        response = super().send(request, *args, **options)
        if objection and response.status_code in (401, 403):
            response.close()
            raise FetchError(
                f"cannot fetch {urls.shown(url)}",
                cause=f"it needs your login, which others could read on the connection that "
                f"{objection} sets up",
                hint=f"use https with a checked certificate; or, {how_to_trust(objection)}",
            )
        return response

    def _guard_login(self, request: requests.PreparedRequest, options: Any) -> Path | None:
        """Take out a login that must not be sent, and return the file that is the reason."""
        url, config = str(request.url), self._config
        if not (login := request.headers.get("Authorization")):
            return None
        by_proxy = bool(select_proxy(url, options.get("proxies")))
        objection = config.guard.objection(
            url, str(login), is_unchecked=config.trusts(url), by_proxy=by_proxy
        )
        if objection:
            del request.headers["Authorization"]
            config.logins.kept_from.add(urls.server(url))
        else:
            config.logins.sent_to.add(urls.server(url))
        return objection

    def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*args, **kwargs)
        if host["scheme"] == "https" and pool["cert_reqs"] != "CERT_NONE":
            bundle = pool.pop("ca_certs", None) or pool.pop("ca_cert_dir", None)
            # urllib3 loads a client's certificate into the context, which is not safe to share.
            owner = threading.get_ident() if self._config.client_cert else None
            pool["ssl_context"] = trust.context(bundle, self._config.cert, owner)
        return host, pool

    def cert_verify(self, conn: Any, *args: Any, **kwargs: Any) -> None:
        """The context holds the bundle, which each connection would load again."""
        super().cert_verify(conn, *args, **kwargs)  # type: ignore[no-untyped-call]
        conn.ca_certs = conn.ca_cert_dir = None


class _Session(requests.Session):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config

    def get_redirect_target(self, resp: requests.Response) -> str | None:
        """requests would read the whole body, and insist that the address is UTF-8."""
        if not resp.is_redirect:
            return None
        resp.raw.read(_REDIRECT_BODY, decode_content=False)  # This frees most connections.
        resp.close()
        return quote(resp.headers["Location"], safe=string.punctuation, encoding="latin-1")

    def merge_environment_settings(self, *args: Any, **kwargs: Any) -> Any:
        merged = super().merge_environment_settings(*args, **kwargs)
        proxies = {key: urls.escape_credentials(url) for key, url in merged["proxies"].items()}
        return {**merged, "proxies": proxies}


def new_session(config: NetworkConfig | None = None) -> requests.Session:
    """A session for one thread."""
    config = config or NetworkConfig()
    session = _Session(config)
    for scheme in ("http://", "https://"):
        session.mount(scheme, _SystemTrust(config))
    session.headers["User-Agent"] = "gpu-env"
    session.cert = os.path.expanduser(config.client_cert) if config.client_cert else None
    session.proxies, session.trust_env = dict(config.proxies), config.proxy_variables
    return session


@contextmanager
def get(
    session: requests.Session, url: str, headers: Mapping[str, str], patience: float | None = None
) -> Iterator[requests.Response]:
    """Stream a reply. Raises TransientError where another try may work, and FetchError where not.

    `patience` shortens the time for which the server may be silent.
    """
    bare, _ = urls.split_credentials(url)
    assert isinstance(session, _Session)
    timeout = session.config.timeout
    silence = min(timeout, patience or timeout)
    response = None
    try:
        with session.get(
            bare,
            headers=dict(headers),
            auth=partial(session.config.logins.sign, url),
            proxies=dict(session.proxies),  # Or else `http_proxy` would beat pip's setting.
            stream=True,
            timeout=(timeout, silence),
        ) as response:
            _check_status(response, url)
            yield response
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise _explain(error, url, timeout) from None
    except ValueError as error:
        if response is not None:  # The caller's own.
            raise
        raise _explain(error, url, timeout) from None


def _check_status(response: requests.Response, url: str) -> None:
    status = response.status_code
    if status in (200, 206):
        return
    message = f"cannot fetch {urls.shown(url)}"
    # The server's own phrase may repeat the address, token and all.
    cause = f"the server answered {status} {http.client.responses.get(status, '')}".rstrip()
    if status in _TRANSIENT:
        raise TransientError(cause, wait=_retry_after(response.headers.get("Retry-After", "")))
    if status in (401, 403, 407, 511):
        raise (Forbidden if status == 403 else BadSource)(message, cause=cause, hint=LOGIN_HINT)
    failure = NotFound if status in (404, 410) else BadSource
    if status in _RANGE_REFUSALS and "Range" in response.request.headers:
        failure = RangeRefused
    raise failure(message, cause=cause, hint="try another index with --index-url")


def _retry_after(header: str) -> float:
    if header.isdecimal():
        return float(header)
    try:
        return email.utils.parsedate_to_datetime(header).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0


def _explain(error: BaseException, url: str, timeout: float) -> Exception:
    """Name the innermost cause. The outer messages repeat URLs, which may hold secrets."""
    root = error
    while inner := root.__cause__ or root.__context__:
        root = inner
    message = f"cannot fetch {urls.shown(url)}"
    if isinstance(root, ssl.SSLCertVerificationError):
        return FetchError(
            message,
            cause=f"the server's certificate is not trusted: {root.verify_message}",
            hint="set SSL_CERT_FILE to the file with your site's certificate authority",
        )
    if isinstance(error, ValueError | requests.TooManyRedirects):
        return FetchError(
            message,
            cause=f"the address, a redirect or the proxy is not valid ({type(error).__name__})",
            hint="check the index URL and the proxy variables",
        )
    if isinstance(root, TimeoutError):
        cause = f"nothing arrived for {timeout:g} s"
    elif isinstance(root, OSError):
        cause = root.strerror or str(root)
    else:
        cause = "the connection was cut"
    by_proxy = isinstance(error, requests.exceptions.ProxyError)
    if isinstance(error, requests.ReadTimeout | urllib3.exceptions.ReadTimeoutError):
        return Silence(cause)
    return TransientError(f"the proxy failed: {cause}" if by_proxy else cause)
