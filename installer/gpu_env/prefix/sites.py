"""Other homes, which an admin fills and everyone else only reads.

A site's file system may hang, so nothing here touches one but `reach`, and that gives up.
"""

import os
from dataclasses import dataclass, field
from functools import partial

from gpu_env.model.errors import InputError
from gpu_env.model.reporter import Reporter
from gpu_env.model.systems import require
from gpu_env.prefix import default_file, registry
from gpu_env.settings.load import load_one
from gpu_env.store.entries import FOLDER_NAME
from gpu_env.system.patience import answers_within
from gpu_env.system.prefixes import is_environment

TIMEOUT_VARIABLE = "GPU_ENV_SITE_TIMEOUT"
_SECONDS = 3.0


@dataclass(frozen=True)
class Site:
    home: str
    environments: dict[str, str] = field(default_factory=dict)
    """The prefix of each by its name, oldest first."""
    default: str | None = None
    trouble: str | None = None
    """Why it cannot be used now."""
    is_own: bool = False
    """Whether it is the user's own home under another path."""
    lost_default: str | None = None
    """Why the default that its admin has set cannot be used."""


_unanswered: set[str] = set()


def homes() -> list[str]:
    """The admin's own home is no site to them, although the site's settings name it."""
    own = {registry.home(), os.path.realpath(registry.home())}
    others = [path for path in map(str, load_one("site")) if path not in own]
    if others:
        require("a site")
    return others


def reach() -> list[Site]:
    """Every site, in order. One that hangs is waited for only once."""
    seconds, every = _timeout(), list(dict.fromkeys(homes()))
    asked = [home for home in every if home not in _unanswered]
    answers = answers_within(seconds, [partial(_ask, home) for home in asked])
    by_home = dict(zip(asked, answers, strict=True))
    silent = f"gave no answer in {seconds:g} s; if it is only slow, set {TIMEOUT_VARIABLE}=60"
    found = [by_home.get(home) or Site(home, trouble=f"the site {home} {silent}") for home in every]
    return [site for site in found if not site.is_own]


def usable(reporter: Reporter) -> list[Site]:
    """Those that answer, with a warning for each of the others."""
    every = reach()
    for trouble in filter(None, (site.trouble for site in every)):
        reporter.warn(trouble)
    return [site for site in every if not site.trouble]


def _ask(home: str) -> Site:
    _unanswered.add(home)
    try:
        return _read(home)
    finally:
        _unanswered.discard(home)


def _read(home: str) -> Site:
    try:
        entries = os.listdir(home)
        if os.path.realpath(home) == os.path.realpath(registry.home()):
            return Site(home, is_own=True)
        if "envs" in entries:
            os.listdir(f"{home}/envs")
        elif FOLDER_NAME not in entries:
            return Site(home, trouble=f"the site {home} is no home of gpu-env: it has no `envs`")
    except OSError as error:
        return Site(home, trouble=f"the site {home} cannot be read: {error.strerror}")
    links = [link for link in registry.links_in(f"{home}/envs") if is_environment(link[2])]
    defaults = [prefix for at, _, prefix in links if at != registry.NEVER_DEFAULT]
    environments = {name: prefix for _, name, prefix in links}
    try:
        chosen = default_file.read(home)
    except InputError as error:
        return Site(home, environments, lost_default=f"{error.message}: {error.cause}")
    if not chosen:
        return Site(home, environments, next(reversed(defaults), None))
    if chosen in environments or (os.path.isabs(chosen) and is_environment(chosen)):
        return Site(home, environments, environments.get(chosen, chosen))
    return Site(
        home, environments, lost_default=f"{chosen}, which the site {home} has set, is gone"
    )


def _timeout() -> float:
    text = os.environ.get(TIMEOUT_VARIABLE) or str(_SECONDS)
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) <= 86_400:
        raise InputError(
            f"cannot use {TIMEOUT_VARIABLE}={text[:40]!r}",
            cause="it must be a number of seconds",
            hint="mend it, or unset it",
        )
    return float(text)


def named(sites: list[Site]) -> dict[str, str]:
    """Their environments, the first site's last. One whose name is taken goes by its prefix."""
    taken, found = set(registry.registered()), []
    for site in sites:
        own = site.environments.items()
        found.append({prefix if name in taken else name: prefix for name, prefix in own})
        taken.update(site.environments)
    return {name: prefix for of_site in reversed(found) for name, prefix in of_site.items()}


def holds(prefix: str) -> str | None:
    """The site that a prefix lies in, by its path alone."""
    return next((home for home in homes() if prefix.startswith(f"{home}/")), None)


def refusal(name: str, home: str) -> InputError:
    return InputError(
        f"refusing to change {name}",
        cause=f"it belongs to the site {home}, which is only read",
        hint=f"install one of your own, from the site's files; an admin sets GPU_ENV_HOME={home}",
    )
