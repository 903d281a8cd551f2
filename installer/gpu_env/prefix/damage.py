"""How an environment differs from its record."""

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from gpu_env.model.environment import Environment
from gpu_env.prefix.generations import THROUGH_POINTER
from gpu_env.store.integrity import find_faults
from gpu_env.system.native import filing
from gpu_env.system.prefixes import generation_of

_FILE_FAULTS = {
    "missing": ("file-missing", "is missing"),
    "changed": ("file-changed", "has changed since it was installed"),
    "unreadable": ("file-changed", "cannot be read"),
    "mode": ("file-mode", "has lost some of its permissions"),
}


@dataclass(frozen=True)
class Damage:
    id: str
    path: str
    summary: str


def inspect(
    environment: Environment, *, deep: bool, components: Collection[str] | None = None
) -> list[Damage]:
    """Unless `deep`, only files with a new time are hashed. `components` narrows the search."""
    files = {
        path: file
        for path, file in environment.files.items()
        if components is None or environment.owners.get(path) in components
    }
    generation = generation_of(environment.prefix)
    damage = []
    for path, fault in find_faults(generation, files, deep=deep).items():
        id, words = _FILE_FAULTS[fault]
        damage.append(Damage(id, path, f"{path} {words}"))
    if components is None:
        damage += _broken_links(generation, environment.links)
        if filing.HAS_LINKS and generation != environment.prefix.resolve():
            tops = {path.partition("/")[0] for path in (*environment.files, *environment.links)}
            entrances = {name: THROUGH_POINTER + name for name in sorted(tops)}
            damage += _broken_links(environment.prefix, entrances)
    return damage


def _broken_links(folder: Path, links: Mapping[str, str]) -> Iterator[Damage]:
    for path, target in links.items():
        link = folder / path
        if not os.path.lexists(link):
            yield Damage("link-missing", path, f"the link {path} is missing")
        elif not os.path.islink(link) or os.readlink(link) != target:
            yield Damage("link-changed", path, f"{path} is no longer a link to {target}")
