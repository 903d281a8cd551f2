"""The folders that the user trusts. Only a variable, the user or the site can name one."""

import functools
import json
import os
import sys
from pathlib import Path

from gpu_env.model.errors import InputError
from gpu_env.settings import files, values
from gpu_env.settings.keys import KEYS
from gpu_env.system.native import owners

KEY = KEYS["trust"]


def by_source() -> dict[str, tuple[Path, ...]]:
    """All of them count, so that a user's list does not cancel the site's."""
    found = {}
    if text := os.environ.get(KEY.variable, "").strip():
        found[KEY.variable] = values.from_text(KEY, text)
    for path, table in files.general_tables().items():
        if table.has(KEY.name):
            found[str(path)] = values.from_key(KEY, table, path.parent)
    return found


def is_trusted(path: Path) -> bool:
    """Whether a project's file or venv lies in a trusted folder, or is the user's own settings."""
    folder = _real(path.parent)
    if any(folder / path.name == _real(own.parent) / own.name for own in files.general_files()):
        return True
    for entry in (entry for entries in by_source().values() for entry in entries):
        if entry.name == "*" and folder.is_relative_to(_real(entry.parent)):
            return True
        if folder == _real(entry):
            return True
    return False


def is_foreign(path: Path) -> bool:
    """Whether another user owns it, in a folder that is not trusted."""
    return owners.other_owner(path) is not None and not is_trusted(path)


def refuse_foreign(path: Path) -> None:
    owner = owners.other_owner(path)
    if owner is not None and not is_trusted(path):
        raise InputError(
            f"refusing to use {path}",
            cause=f"it belongs to {owner}, who could choose the code that you run",
            hint=how_to_trust(path),
        )


def passes_over(venv: Path) -> bool:
    """Whether a venv that nobody named is another user's. If so, the user is told."""
    try:
        refuse_foreign(venv)
    except InputError as refusal:
        warn_once(one_line(refusal))
        return True
    return False


def how_to_trust(path: Path) -> str:
    """It ends with the whole line, since TOML allows a key only once."""
    own = files.general_files()[0]
    earlier = by_source().get(str(own))
    folders = [str(folder) for folder in (*(earlier or ()), path.parent)]
    line = f"{KEY.name} = {json.dumps(folders, ensure_ascii=False)}"
    change = "add this line to" if earlier is None else f"replace `{KEY.name}` with this line in"
    return f"if you trust that folder, {change} {own}: {line}"


def one_line(error: InputError) -> str:
    return f"{error.message}: {error.cause}; {error.hint}"


@functools.cache
def warn_once(text: str) -> None:
    """For `run`, and for others that look for an environment and have no reporter."""
    if sys.stderr:
        print(f"warning: {text}", file=sys.stderr, flush=True)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
