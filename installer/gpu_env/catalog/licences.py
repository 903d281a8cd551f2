"""The licence that each package of the shipped kinds declares."""

import functools
from pathlib import Path

import tomli

from gpu_env.model.plan import Wheel

TABLE = Path(__file__).with_suffix(".toml")


def key_of(wheel: Wheel) -> str:
    return f"{wheel.name} {wheel.version}"


def licence_of(wheel: Wheel) -> str | None:
    """An SPDX expression, or a title."""
    return _table().get(key_of(wheel))


@functools.cache
def _table() -> dict[str, str]:
    rows = tomli.loads(TABLE.read_text(encoding="utf-8"))
    return {key: licence for licence, keys in rows.items() for key in keys}
