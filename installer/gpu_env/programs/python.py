"""A Python environment, as its files describe it. Its Python is never run."""

import ast
import csv
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from glob import escape, glob
from pathlib import Path

from gpu_env.model.prefix_paths import ACTIVE, slashed
from gpu_env.model.program import Distribution, Need
from gpu_env.model.systems import SYSTEM
from gpu_env.programs import markers, metadata
from gpu_env.programs.files import DAMAGED_ZIP
from gpu_env.programs.formats import NATIVE
from gpu_env.programs.packages.table import package_named
from gpu_env.system import venvs
from gpu_env.system.files import decode

_MAX_METADATA = 1 << 18
_MAX_RECORD = 1 << 24
_LINK_CALL = re.compile(r"""^link\(('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"), """, re.MULTILINE)


@dataclass(frozen=True)
class PythonEnvironment:
    root: str | None
    """The venv or conda environment. A system's Python and `pip install --target` have none."""
    site_dirs: tuple[str, ...]
    """Its own folders of packages, without any that `--system-site-packages` adds."""

    @classmethod
    def at(cls, path: str) -> "PythonEnvironment":
        """That of a venv, a folder of packages or a file in one. `path` is free of links."""
        around = venvs.site_around(path)
        site_dirs = [around] if around else venvs.site_folders(path)
        if not site_dirs and dist_infos(path):  # As `pip install --target` leaves it.
            site_dirs = [path]
        root = venvs.venv_around(path)
        return cls(root and slashed(root), tuple(map(slashed, site_dirs)))

    @property
    def minor(self) -> int | None:
        """The minor version of its Python 3."""
        return next(filter(None, map(_minor_of, self.site_dirs)), None)

    @property
    def linked(self) -> str | None:
        return linked_prefix(self.site_dirs)

    def nvidia_libraries(self) -> list[str]:
        folders = (
            f"{escape(site)}/{inner}" for site in self.site_dirs for inner in NATIVE.in_wheels
        )
        patterns = (f"{folder}/{NATIVE.gpu_libraries}" for folder in folders)
        return [slashed(path) for pattern in patterns for path in sorted(glob(pattern))]

    def distributions(self, machine: str = "") -> Iterator[Distribution]:
        """`machine` is that of its binaries, as `Elf.machine` writes it."""
        for site_dir in self.site_dirs:
            platforms = markers.on(SYSTEM, machine, _minor_of(site_dir))
            for folder in dist_infos(site_dir):
                found = metadata.read(head(f"{folder}/METADATA"), platforms)
                uses_cuda = found.needs or found.loads_nvidia_wheels or package_named(found.name)
                rows = record_rows(folder) if uses_cuda else ()
                modules = frozenset(row[0].partition("/")[0] for row in rows)
                yield replace(found, folder=folder, modules=modules)

    def packages_under(self, path: str) -> set[str]:
        whole = [site_dir for site_dir in self.site_dirs if f"{site_dir}/".startswith(f"{path}/")]
        return {folder.name for site_dir in whole for folder in Path(site_dir).glob("*/")}


def _minor_of(site_dir: str) -> int | None:
    found = re.search(r"/(?:python|pypy)3\.(\d{1,3})t?/[^/]+$", site_dir)
    if not found and site_dir.endswith("/Lib/site-packages"):
        root = site_dir.removesuffix("/Lib/site-packages")
        stated = [head(f"{root}/pyvenv.cfg"), *glob("python3?*.dll", root_dir=root)]
        found = re.search(r"(?m)^(?:version(?:_info)? *= *3\.|python3)(\d{1,3})", "\n".join(stated))
    return int(found[1]) if found else None


def dist_infos(site_dir: str) -> list[str]:
    """An interrupted pip leaves the old release behind, as `~orch-2.1.0.dist-info`."""
    return sorted(map(slashed, glob(f"{escape(site_dir)}/[!~.]*.dist-info")))


def is_launcher(path: str | Path) -> bool:
    """On Windows, pip and uv pack a script into a small program that starts its Python."""
    return str(path).lower().endswith(".exe") and zipfile.is_zipfile(path)


def package_of(path: str, site_dirs: Sequence[str]) -> str | None:
    """The top-level package. The `.libs` folder that auditwheel makes counts as part of it."""
    for site_dir in site_dirs:
        if path.startswith(f"{site_dir}/"):
            return path[len(site_dir) + 1 :].partition("/")[0].removesuffix(".libs")
    return None


def record_rows(folder: str) -> Iterator[list[str]]:
    """Each file's path, digest and size, by the RECORD in a `.dist-info`, up to any damage."""
    with suppress(csv.Error):
        yield from filter(None, csv.reader(head(f"{folder}/RECORD", _MAX_RECORD).splitlines()))


def declared(wheel: zipfile.ZipFile) -> tuple[Need, ...]:
    platforms = markers.of_wheel(str(wheel.filename))
    for name in wheel.namelist():
        if name.endswith(".dist-info/METADATA") and name.count("/") == 1:
            try:
                with wheel.open(name) as stream:
                    return metadata.read(decode(stream.read(_MAX_METADATA)), platforms).needs
            except DAMAGED_ZIP:
                break  # Its binaries can still tell.
    return ()


def head(path: str, limit: int = _MAX_METADATA) -> str:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return ""
    with open(path, "rb") as stream:
        return decode(stream.read(limit))


def linked_prefix(site_dirs: Sequence[str]) -> str | None:
    """The prefix in the hook that `gpu-env link` wrote. The hook yields to an activated one."""
    for site_dir in [] if os.environ.get(ACTIVE) else site_dirs:
        if prefix := prefix_in_hook(head(f"{site_dir}/_gpu_env_link.py")):
            return prefix
    return None


def prefix_in_hook(text: str) -> str | None:
    if call := _LINK_CALL.search(text):
        with suppress(SyntaxError, ValueError):
            return str(ast.literal_eval(call[1]))
    return None
