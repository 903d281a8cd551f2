"""Keeping the environments that `sync` and `exec` make apart from each other."""

import itertools
import re
from pathlib import Path

from gpu_env.prefix import registry
from gpu_env.prefix.names import same_place
from gpu_env.prefix.project_environment import pointers


def name_for(path: str, kind: str) -> str:
    """A name that is free while the home's lock is held. A venv is named after its folder.

    A project keeps its name even after the environment was removed.
    """
    taken = registry.installed_here() | {Path(p).name for p in pointers(registry.home()).values()}
    parts = [part for part in Path(path).parts if not re.fullmatch(r"\.?(venv|env)|library", part)]
    stem = "-".join(re.findall(r"[a-z0-9]+", parts[-1].lower()))[:24].strip("-") or "program"
    wanted = f"{stem}-{kind}"
    numbered = (f"{wanted}-{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([wanted], numbered) if name not in taken)


def project_environments() -> dict[str, str]:
    """Those that a `sync` may replace: each name, by the prefix as the project's pointer has it."""
    links = registry.links_in(registry.names_folder())
    return {
        own: name
        for own in pointers(registry.home()).values()
        for time, name, prefix in links
        if time == registry.NEVER_DEFAULT and same_place(prefix, own)
    }
