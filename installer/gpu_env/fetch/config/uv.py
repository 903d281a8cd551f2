"""uv's variables and files, weighed as `uv pip install` weighs them."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gpu_env.fetch.config.credentials import with_named_login
from gpu_env.fetch.config.uv_files import UvTable, read_tables
from gpu_env.fetch.config.values import Location, ToolConfig, seconds, unreadable

_FALSE = ("0", "n", "no", "f", "false", "off")
_TIMEOUTS = ("UV_HTTP_TIMEOUT", "UV_REQUEST_TIMEOUT", "HTTP_TIMEOUT")


@dataclass(frozen=True)
class _Index:
    location: Location
    name: str = ""
    default: bool = False
    explicit: bool = False

    def with_login(self) -> Location:
        return replace(self.location, text=with_named_login(self.location.text, self.name))


def read_uv_config() -> ToolConfig:
    """Lists are joined, and any other value is the strongest one given."""
    files = read_tables()
    tables = [*(file.table("pip") for file in files), *files]

    def strongest(key: str) -> UvTable | None:
        return next((table for table in tables if key in table.data), None)

    def text(key: str) -> str:
        table = strongest(key)
        return table.get(key, str) if table else ""

    def origin_if_true(key: str) -> str | None:
        table = strongest(key)
        return f"`{key}` in {table.path}" if table and table.get(key, bool) else None

    def every(key: str, among: list[UvTable] = tables) -> list[str]:
        return [word for table in among for word in table.items(key, str)]

    in_files = list(_file_indexes(tables))
    in_variables = list(_variable_indexes(in_files))
    # Of the indexes that share a name, only the first counts.
    unique: dict[str | _Index, _Index] = {}
    for index in (*in_variables, *in_files):
        unique.setdefault(index.name or index, index)
    default = next((index for index in unique.values() if index.default), None)
    words = filter(str.strip, _variable("UV_FIND_LINKS").split(","))
    links = [Location(word, flat=True, origin="UV_FIND_LINKS") for word in words]
    links += _locations(tables, "find-links", flat=True)
    proxies = {scheme: text(f"{scheme}-proxy") for scheme in ("http", "https")}
    offline = origin_if_true("offline")
    if switch := _variable("UV_OFFLINE"):
        offline = None if switch.strip().lower() in _FALSE else "UV_OFFLINE"
    own = [table for table in tables if not table.is_of_project]
    own_hosts = [*_variable("UV_INSECURE_HOST").split(), *every("allow-insecure-host", own)]
    project_hosts = tuple(host for host in every("allow-insecure-host") if host not in own_hosts)
    proxy_tables = filter(None, (strongest(f"{scheme}-proxy") for scheme in proxies))
    return ToolConfig(
        default=([] if default.explicit else [default.with_login()]) if default else None,
        default_is_variable=default in in_variables,
        extra=[i.with_login() for i in unique.values() if not (i.default or i.explicit)],
        find_links=links,
        no_index=origin_if_true("no-index"),
        offline=offline,
        trusted_hosts=[*own_hosts, *project_hosts],
        keyring=_variable("UV_KEYRING_PROVIDER") or text("keyring-provider"),
        timeout=next(filter(None, (seconds(_variable(name)) for name in _TIMEOUTS)), None),
        client_cert=_variable("SSL_CLIENT_CERT") or None,
        proxies={scheme: proxy for scheme, proxy in proxies.items() if proxy},
        no_proxy=tuple(every("no-proxy")),
        mentioned=[*(index.location for index in (*in_variables, *in_files)), *links],
        project_file=next((file.path for file in files if file.is_of_project), None),
        project_hosts=project_hosts,
        has_project_proxy=any(table.is_of_project for table in proxy_tables),
    )


def _variable(name: str) -> str:
    return os.environ.get(name, "")


def _variable_indexes(in_files: list[_Index]) -> Iterator[_Index]:
    """Each word is a URL, `name=URL`, or the name of an index in a file."""
    named = {index.name: index for index in reversed(in_files)}
    for variable in ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_INDEX_URL"):
        default = variable in ("UV_DEFAULT_INDEX", "UV_INDEX_URL")
        value = _variable(variable).strip()
        for word in filter(None, [value] if default else value.split()):
            if word in named:
                yield replace(named[word], default=default, explicit=False)
            elif match := re.fullmatch(r"([\w.-]+)=(.+)", word):
                yield _Index(Location(match[2], origin=variable), match[1], default)
            else:
                yield _Index(Location(word, origin=variable), default=default)


def _file_indexes(tables: list[UvTable]) -> Iterator[_Index]:
    for entry in (entry for table in tables for entry in table.tables("index")):
        if not entry.get("url", str):
            raise unreadable(entry.path, "an index has no `url`")
        yield _Index(
            entry.location(entry.get("url", str), flat=entry.get("format", str) == "flat"),
            entry.get("name", str),
            entry.get("default", bool),
            entry.get("explicit", bool),
        )
    yield from map(_Index, _locations(tables, "extra-index-url"))
    for table in tables:
        if url := table.get("index-url", str):
            yield _Index(table.location(url), default=True)


def _locations(tables: list[UvTable], key: str, *, flat: bool = False) -> list[Location]:
    return [table.location(text, flat=flat) for table in tables for text in table.items(key, str)]
