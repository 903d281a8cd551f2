"""One set of settings from two tools: we use what either would use, and obey either's ban."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from gpu_env.fetch import urls
from gpu_env.fetch.config.credentials import Logins
from gpu_env.fetch.config.guard import Guard, guard_of, unless_trusted
from gpu_env.fetch.config.pip import read_pip_config
from gpu_env.fetch.config.uv import read_uv_config
from gpu_env.fetch.config.values import PYPI, Location, ToolConfig, seconds
from gpu_env.model.errors import InputError
from gpu_env.model.request import ProjectSettings


@dataclass(frozen=True)
class NetworkConfig:
    indexes: tuple[str, ...] = (PYPI,)
    flat: frozenset[str] = frozenset()
    """The indexes that list every project's files on one page."""
    find_links: tuple[str, ...] = ()
    no_index: str | None = None
    """The setting that rules out the configured indexes, named for a message."""
    offline: str | None = None
    """The setting that rules out the network, named for a message."""
    proxies: Mapping[str, str] = field(default_factory=dict)
    no_proxy: tuple[str, ...] = ()
    proxy_variables: bool = True
    cert: str | None = None
    client_cert: str | None = None
    trusted_hosts: tuple[str, ...] = ()
    timeout: float = 20.0
    """Seconds of silence after which a connection is dropped."""
    logins: Logins = field(default_factory=Logins)
    guard: Guard = field(default_factory=Guard)
    locations: Mapping[str, Location] = field(default_factory=dict)
    """Each of `indexes` and `find_links`, as it was given."""
    beside: frozenset[str] = frozenset()
    """pip's extra indexes, which it searches beside the default one."""

    def trusts(self, url: str) -> bool:
        """Whether the user said to take this https server's certificate unchecked."""
        return urls.is_among(url, self.trusted_hosts)

    def for_index(self, url: str) -> "NetworkConfig":
        """For its pages, and for whatever they lead to."""
        file = unless_trusted(self.locations[url].project_file)
        return replace(self, guard=replace(self.guard, index_file=file)) if file else self

    def described(self, url: str) -> str:
        """Its origin tells it from another index, since much of a path is never shown."""
        origin = self.locations[url].origin
        return urls.shown(url) + (f" (from {origin})" if origin else "")

    def skips_proxy(self, url: str) -> bool:
        from requests.utils import should_bypass_proxies  # A wheelhouse does without requests.

        hosts = ",".join(self.no_proxy)
        return hosts == "*" or (bool(hosts) and should_bypass_proxies(url, hosts))


def load_network_config(
    index_url: str | None = None,
    project: ProjectSettings | None = None,
    also: Sequence[Location] = (),
) -> NetworkConfig:
    """`index_url` replaces every configured source, and is used in spite of a `no-index`.

    `also` are further sources, which the caller asks by itself.
    """
    pip, uv = read_pip_config(), read_uv_config()
    no_index = pip.no_index or uv.no_index
    mentioned = [*pip.mentioned, *uv.mentioned, *also]
    if index_url:
        file = project.file if project and index_url in project.values else None
        indexes, links = [Location(index_url, origin=str(file or ""), project_file=file)], []
        mentioned += indexes
    else:
        links = [*pip.find_links, *uv.find_links]
        indexes = [] if no_index else [*uv.extra, *_defaults(pip, uv), *pip.extra]
    index_urls, link_urls = _urls(indexes), _urls(links)
    uv_file = unless_trusted(uv.project_file)
    guard = replace(
        guard_of(mentioned),
        proxy_file=uv_file if uv.has_project_proxy and not pip.proxies else None,
        hosts_file=uv_file,
        unchecked_hosts=tuple(host for host in uv.project_hosts if host not in pip.trusted_hosts),
    )
    return NetworkConfig(
        indexes=index_urls,
        flat=frozenset(index.url for index in indexes if index.flat),
        find_links=link_urls,
        no_index=no_index,
        offline=uv.offline,
        proxies=pip.proxies or uv.proxies,
        no_proxy=() if pip.proxies else uv.no_proxy,
        proxy_variables=pip.proxy_variables,
        cert=pip.cert,
        client_cert=pip.client_cert or uv.client_cert,
        trusted_hosts=(*pip.trusted_hosts, *uv.trusted_hosts),
        timeout=_own_timeout() or max(pip.timeout or 0, uv.timeout or 0) or NetworkConfig.timeout,
        logins=Logins((*index_urls, *link_urls, *_urls(list(also))), (pip.keyring, uv.keyring)),
        guard=guard,
        beside=frozenset() if index_url else frozenset(_urls(pip.extra)),
        locations={location.url: location for location in reversed([*links, *indexes, *also])},
    )


def _defaults(*tools: ToolConfig) -> list[Location]:
    """PyPI is asked only where neither tool has something in its place."""
    if all(tool.default is None for tool in tools):
        return [Location(PYPI)]
    ordered = sorted(tools, key=lambda tool: not tool.default_is_variable)
    return [location for tool in ordered for location in tool.default or ()]


def _urls(locations: list[Location]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(location.url for location in locations))


def _own_timeout() -> float | None:
    text = os.environ.get("GPU_ENV_TIMEOUT", "")
    if text and not seconds(text):
        raise InputError(
            "GPU_ENV_TIMEOUT is not valid",
            cause=f"{text!r} is not a number of seconds above zero",
            hint="set it like GPU_ENV_TIMEOUT=60, or unset it",
        )
    return seconds(text)
