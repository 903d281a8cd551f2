"""Opening a stored JSON or TOML file as a `Table`."""

import json
from pathlib import Path
from typing import Any

import tomli  # It reads TOML 1.1, as uv and pixi do, and limits nesting and the parts of a key.

from gpu_env.model.errors import InputError
from gpu_env.model.table import Table
from gpu_env.model.wording import size
from gpu_env.system.files import read_text

MAX_TOML_BYTES = 1_000_000
MAX_TOML_ITEMS = 1000
_MAX_SEARCHED_BYTES = 50_000_000


class OverLimit(ValueError):
    """The text may be valid, but would cost too much to parse."""


def read_json(path: Path, *, what: str, limit: int, hint: str = "") -> Table:
    return parse_json(read_text(path, what=what, limit=limit), f"the {what} {path}", hint)


def parse_json(text: str, title: str, hint: str = "") -> Table:
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = f"it is not valid JSON: {error}"
        raise InputError(f"cannot read {title}", cause=cause, hint=hint) from error
    if not isinstance(data, dict):
        raise InputError(f"cannot read {title}", cause="it is not a JSON object", hint=hint)
    return Table(data, title, hint)


def read_toml(path: Path, *, what: str, hint: str) -> Table:
    text = read_text(path, what=what, limit=MAX_TOML_BYTES)
    title = f"the {what} {path}"
    if not text.strip():
        raise InputError(f"cannot read {title}", cause="it is empty", hint=hint)
    try:
        return Table(parse_toml(text), title, hint, MAX_TOML_ITEMS)
    except ValueError as error:
        raise InputError(f"cannot read {title}", cause=str(error), hint=hint) from error


def pyproject_text(path: Path) -> str:
    """It may be too long to parse, and still show that it does not concern the reader."""
    length = min(path.stat().st_size, _MAX_SEARCHED_BYTES)  # A read reserves its whole limit.
    return read_text(path, what="settings file", limit=max(length, MAX_TOML_BYTES))


def check_size(text: str) -> None:
    if len(text) > MAX_TOML_BYTES:
        raise OverLimit(f"it is larger than {size(MAX_TOML_BYTES)}, which is the limit")


def parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomli.loads(text)
    except RecursionError as error:
        raise OverLimit(f"it nests too deeply: {error}") from None
    except ValueError as error:
        raise ValueError(f"it is not valid TOML: {error}") from error
