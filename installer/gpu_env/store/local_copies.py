"""Unpacked copies of wheels that this machine has already: in a venv, or in uv's cache."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from glob import escape, iglob
from pathlib import Path

import platformdirs
from packaging.utils import canonicalize_name

from gpu_env.fetch.config.uv_files import read_tables
from gpu_env.fetch.config.values import is_true
from gpu_env.model.errors import InputError
from gpu_env.model.plan import Wheel
from gpu_env.model.request import Sources
from gpu_env.system import venvs

Copies = dict[Wheel, dict[Path, str]]
"""Each `.dist-info` of the same name and version, and what to call its place."""


def copies(wheels: Sequence[Wheel], sources: Sources) -> Copies:
    wanted = {
        (canonicalize_name(wheel.name), wheel.version): wheel for wheel in wheels if wheel.is_wheel
    }
    found: Copies = defaultdict(dict)
    for pattern, place in _places(sources) if sources.reuse and wanted else ():
        for info in map(Path, iglob(f"{pattern}*.dist-info")):
            name, _, version = info.stem.rpartition("-")
            if wheel := wanted.get((canonicalize_name(name), version)):
                real = Path(os.path.realpath(info.parent), info.name)
                found[wheel].setdefault(real, place)
    return found


def _places(sources: Sources) -> Iterator[tuple[str, str]]:
    named = [os.path.abspath(path) for path in sources.programs]
    around = filter(None, map(venvs.venv_around, named))
    for place in dict.fromkeys([*named, *around, *venvs.active_venvs(os.environ)]):
        for site_dir in (place, *venvs.site_folders(place), *venvs.site_folders(f"{place}/.venv")):
            yield f"{escape(site_dir)}/", place
    if cache := uv_cache():
        yield f"{escape(cache)}/archive-v*/*/", f"uv's cache, {cache}"


def uv_cache() -> str | None:
    named, is_off = [os.environ.get("UV_CACHE_DIR")], is_true(os.environ.get("UV_NO_CACHE", ""))
    with suppress(InputError):  # If an index is needed after all, that will report it.
        tables = read_tables()
        named += [table.get("cache-dir", str) for table in tables]
        is_off |= next(
            (table.get("no-cache", bool) for table in tables if "no-cache" in table.data), False
        )
    cache = next(filter(None, named), platformdirs.user_cache_dir("uv", appauthor=False))
    return None if is_off else os.path.abspath(cache)
