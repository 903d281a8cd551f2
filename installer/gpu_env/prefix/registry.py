"""The home, and the environments that it names. `run` imports this, so it must stay quick."""

import os

from gpu_env.model.prefix_paths import HIDDEN_SUFFIX
from gpu_env.system.native import places
from gpu_env.system.prefixes import is_environment

NEVER_DEFAULT = 2_000_000_000
"""The time, in nanoseconds, on the link of an environment that was made for one program."""


def home() -> str:
    if chosen := os.environ.get("GPU_ENV_HOME"):
        return os.path.abspath(os.path.expanduser(chosen))
    return places.data_folder()


def packages_folder() -> str:
    """Where `sync` and `advise` keep what they know of Python packages."""
    return f"{home()}/packages"


def publications_folder() -> str:
    """Holds a record of each folder of modules that follows this home."""
    return f"{home()}/published"


def names_folder() -> str:
    """Holds a link per name: the prefix itself, or an absolute link to a custom prefix."""
    return os.path.join(home(), "envs")


def registered() -> dict[str, str]:
    """Every name with its prefix, oldest first, whether or not the prefix can be reached."""
    return {name: prefix for _, name, prefix in links_in(names_folder())}


def as_registered(name: str) -> str:
    """Names are files, whose letter case Windows ignores."""
    if os.path.normcase("A") == "A":
        return name
    return next((known for known in registered() if known.lower() == name.lower()), name)


def links_in(folder: str) -> list[tuple[int, str, str]]:
    """Each link's time, name and prefix, oldest first."""
    found = []
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return []
    for entry in entries:
        if entry.name.startswith("."):
            continue
        try:
            prefix = places.named_prefix(entry.path)
            installed_at = os.lstat(entry.path).st_mtime_ns
        except OSError:
            continue
        found.append((installed_at, entry.name, prefix))
    return sorted(found)


def installed() -> dict[str, str]:
    """The names whose environment is there, oldest first. One hung mount stalls this."""
    return {name: prefix for name, prefix in registered().items() if is_environment(prefix)}


def installed_here() -> set[str]:
    """The names that are taken. One whose install never finished may be used again."""
    return {
        name
        for name, prefix in registered().items()
        if prefix != os.path.join(names_folder(), name) or is_environment(prefix)
    }


def reachable(name: str) -> str | None:
    """The prefix with this name, if its environment is there. No other prefix is touched."""
    prefix = registered().get(as_registered(name))
    return prefix if prefix and is_environment(prefix) else None


def never_finished(prefix: str) -> bool:
    """Whether an install began here, and made no generation. An absent mount shows neither."""
    parent, name = os.path.split(prefix)
    for hidden in (f"{parent}/.{name}{HIDDEN_SUFFIX}", f"{prefix}/{HIDDEN_SUFFIX}"):
        try:
            return not any(entry.startswith("gen-") for entry in os.listdir(hidden))
        except OSError:
            continue
    return False
