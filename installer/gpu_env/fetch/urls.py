"""URLs that may hold credentials."""

import ipaddress
import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from packaging.utils import canonicalize_name

_DEFAULT_PORTS = {"http": 80, "https": 443}
_HIDDEN = "***"
_HOST = re.compile(r"([\w.-]*|\[[0-9a-fA-F:.]+\])(:[0-9]*)?")
_PUBLIC_PARTS = (
    *("", r"\+?simple", "pypi", "python", "packages", "files", "whl", "cu[0-9]{2,3}"),
    *(r"rocm[0-9]\.[0-9](\.[0-9])?", "torch(vision|audio)?"),
    *("api", "artifactory", "repository", "root", "public", "compute", "cuda", "redist"),
    *("conda-forge", "noarch", "linux-(64|aarch64|x86_64|sbsa)", "nvidia(-[a-z0-9]{1,10}){0,4}"),
    r"[\w.+-]+\.(whl|conda|tar\.bz2|tar\.xz)",
)
_PUBLIC_PART = re.compile("|".join(_PUBLIC_PARTS))
_PUBLIC_LABEL = re.compile(
    r"(www|pypi|pip|python|conda|files|dl|downloads?|packages?|pkgs?|repo|repository|mirrors?|"
    r"cache|proxy|devpi|nexus|artifactory|artifacts)[0-9]{0,2}"
)
_PYPIS_FOLDER = re.compile(r"(?<=/packages)/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}$")
_LIKE_A_TOKEN = re.compile(r"(?i)(?=[a-z]*[0-9])[a-z0-9]{12,}|[a-z0-9]{19,}")

Server = tuple[str, str | None, int | None]


def shown(url: str) -> str:
    """The form for messages: the server, and those parts of the path that are known to be no token.

    It errs towards hiding, since passwords are not always escaped.
    """
    if url.startswith(("/", "~", "./", "../", "file:")) or os.path.splitdrive(url)[0]:
        return url
    scheme = found[0] if (found := re.match(r"[\w+.-]+://", url)) else ""
    rest = url.removeprefix(scheme)
    authority = re.split(r"[/?#]", rest)[0]
    login, _, host = authority.rpartition("@")
    if _HOST.fullmatch(host) and re.search(r"\.|^localhost", host) and not login:
        rest = rest.removeprefix(authority)  # Any `@` is then in the path or the query.
    else:
        login, _, rest = rest.rpartition("@")
        host = re.split(r"[/?#]", rest)[0]
        rest = rest.removeprefix(host)
    if "?" in login or not _HOST.fullmatch(host) or ("/" in login and "." not in host):
        return scheme + _HIDDEN
    labels = _subdomains(host.partition(":")[0])
    host = _LIKE_A_TOKEN.sub(_HIDDEN, labels) + host.removeprefix(labels)
    parts = re.split(r"[?#]", rest)[0].split("/")[1:]
    return scheme + "/".join([host, *(p if _PUBLIC_PART.fullmatch(p) else _HIDDEN for p in parts)])


def has_room_for_a_token(url: str) -> bool:
    """False only where its subdomains and each part of its path are usual words."""
    labels = re.findall(r"[^.-]+", _subdomains(server(url)[1] or ""))
    return shown(url) != url or not all(map(_PUBLIC_LABEL.fullmatch, labels))


def is_public(url: str, filename: str, own: Collection[str]) -> bool:
    """Whether each part of a file's address is a usual word, or one of its `own`."""
    folder, _, name = url.rpartition("/")
    if not (url.startswith(("https://", "http://")) and is_usable(url)):
        return False
    if unquote(name) != filename:
        return False
    scheme, _, host, *parts = _PYPIS_FOLDER.sub("", folder).split("/")
    rest = "/".join([scheme, "", host, *(part for part in parts if part not in own)])
    return not has_room_for_a_token(rest)


def _subdomains(host: str) -> str:
    """The start of a host's name, which its owner may vary for each user."""
    with suppress(ValueError):
        ipaddress.ip_address(host)
        return ""
    return ".".join(host.split(".")[: -1 if host.endswith(".localhost") else -2])


def split_credentials(url: str) -> tuple[str, tuple[bytes, bytes] | None]:
    parts = urlsplit(url)
    userinfo, at, host = parts.netloc.rpartition("@")
    if not at:
        return url, None
    user, _, password = userinfo.partition(":")
    return parts._replace(netloc=host).geturl(), (
        unquote(user).encode(),
        unquote(password).encode(),
    )


def inherit_credentials(url: str, index: str) -> str:
    """Give a file's URL the index's credentials, if and only if both are on one server."""
    file, parent = urlsplit(url), urlsplit(index)
    if "@" in file.netloc or server(url) != server(index):
        return url
    return file._replace(netloc=parent.netloc).geturl()


def server(url: str) -> Server:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS.get(parts.scheme)


def is_among(url: str, hosts: Iterable[str]) -> bool:
    """`hosts` are written as for pip's `trusted-host` and uv's `allow-insecure-host`."""
    _, host, port = server(url)
    host = f"[{host}]" if ":" in (host or "") else host
    names = (urlsplit(name).netloc if name.startswith("https://") else name for name in hosts)
    return any(name.lower() in ("*", host, f"{host}:{port}") for name in names)


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_usable(url: str) -> bool:
    try:
        scheme, host, _ = server(url)
    except ValueError:
        return False
    return scheme == "file" or (scheme in _DEFAULT_PORTS and bool(host))


def escape_credentials(url: str) -> str:
    """Percent-encode a password that was written as it is typed, such as with `[` or `#`."""
    found = re.fullmatch(r"([\w+.-]+://)?(.*)(@[^@]*)", url, flags=re.DOTALL)
    if not found:
        return url
    return (found[1] or "") + quote(found[2], safe="%:", errors="surrogateescape") + found[3]


def local_path(url: str) -> Path | None:
    parts = urlsplit(url)
    if parts.scheme != "file":
        return None
    from urllib.request import url2pathname

    return Path(url2pathname(parts.path))


def project_url(index: str, project: str) -> str:
    parts = urlsplit(index)
    return parts._replace(path=f"{parts.path.rstrip('/')}/{canonicalize_name(project)}/").geturl()
