"""The facts in wheels.toml."""

import functools
from pathlib import Path
from typing import Any

import tomli
from packaging.specifiers import SpecifierSet


@functools.cache
def _document() -> dict[str, Any]:
    return tomli.loads(Path(__file__).with_name("wheels.toml").read_text(encoding="utf-8"))


def names(key: str) -> list[str]:
    return str(_document()[key]).split()


def extension(name: str, version: str) -> dict[str, Any]:
    rows = _document()["extensions"].get(name, ())
    return next((row for row in rows if version in SpecifierSet(row.get("versions", ""))), {})


def short_names() -> dict[str, str]:
    return dict(_document()["short-names"])
