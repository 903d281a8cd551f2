"""How an environment differs from its record."""

import os
from collections.abc import Collection
from dataclasses import dataclass

from gpu_env.model.environment import Environment
from gpu_env.prefix.place import THROUGH_POINTER
from gpu_env.store.integrity import find_faults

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
    damage = []
    for path, fault in find_faults(environment.prefix, files, deep=deep).items():
        id, words = _FILE_FAULTS[fault]
        damage.append(Damage(id, path, f"{path} {words}"))
    for path, target in environment.links.items() if components is None else ():
        # In a folder that we did not make, the top-level links lead through the pointer.
        link = environment.prefix / path
        if os.path.islink(link) and os.readlink(link) == THROUGH_POINTER + path:
            link = link.parent / os.readlink(link)
        if not os.path.lexists(link):
            damage.append(Damage("link-missing", path, f"the link {path} is missing"))
        elif not os.path.islink(link) or os.readlink(link) != target:
            damage.append(Damage("link-changed", path, f"{path} is no longer a link to {target}"))
    return damage
