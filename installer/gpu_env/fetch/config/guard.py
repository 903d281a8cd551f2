"""Keeping the user's logins off a connection that a project has left open to eavesdroppers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gpu_env.fetch import urls
from gpu_env.fetch.config.credentials import written_header
from gpu_env.fetch.config.values import Location
from gpu_env.settings.trust import is_trusted


@dataclass(frozen=True)
class Guard:
    """Each file here is a project's, in a folder that the user does not trust."""

    own_servers: frozenset[urls.Server] = frozenset()
    """Those that the user's own settings name."""
    written: frozenset[str | None] = frozenset()
    """The logins that the project has written in its URLs. They are not the user's."""
    index_file: Path | None = None
    """It names the index that this request began at."""
    proxy_file: Path | None = None
    hosts_file: Path | None = None
    unchecked_hosts: tuple[str, ...] = ()
    """Those whose certificates only `hosts_file` leaves unchecked."""

    def objection(self, url: str, login: str, *, is_unchecked: bool, by_proxy: bool) -> Path | None:
        """The file because of which this login must not be sent."""
        server = urls.server(url)
        is_https = server[0] == "https"
        if login in self.written or (is_https and not is_unchecked):
            return None
        if by_proxy and self.proxy_file:
            return self.proxy_file
        if is_https:
            return self.hosts_file if urls.is_among(url, self.unchecked_hosts) else None
        if server in self.own_servers or (urls.is_loopback(url) and not by_proxy):
            return None
        return self.index_file


def guard_of(mentioned: Sequence[Location]) -> Guard:
    """`mentioned` is every source in any setting, whether or not it is asked."""
    usable = [location for location in mentioned if urls.is_usable(location.text)]
    return Guard(
        frozenset(urls.server(own.text) for own in usable if not own.project_file),
        frozenset(written_header(other.text) for other in usable if other.project_file),
    )


def unless_trusted(file: Path | None) -> Path | None:
    return None if file is None or is_trusted(file) else file
