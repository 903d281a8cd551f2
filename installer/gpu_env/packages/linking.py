"""Installing an unpacked wheel into a venv, by hard links where the file system allows."""

import csv
import io
import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from installer.destinations import SchemeDictionaryDestination
from installer.records import RecordEntry
from installer.sources import WheelContentElement, WheelSource
from installer.utils import Scheme

import installer
from gpu_env.model.prefix_paths import slashed
from gpu_env.model.release import Release
from gpu_env.model.systems import LINUX, SYSTEM, WINDOWS
from gpu_env.programs.python import PythonEnvironment, record_rows
from gpu_env.system.disk import link_or_copy_with_mode
from gpu_env.system.native import places


class _Frame(WheelSource):
    """A wheel's `.dist-info` and `.data`. The rest needs no rule, and is linked."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._info = folder, next(folder.glob("*.dist-info"))
        super().__init__(*self._info.stem.split("-", 1))

    @property
    def dist_info_filenames(self) -> list[str]:
        return os.listdir(self._info)

    def read_dist_info(self, filename: str) -> str:
        return (self._info / filename).read_text(encoding="utf-8")

    def get_contents(self) -> Iterator[WheelContentElement]:
        paths = (*self._info.rglob("*"), *(self._folder / self.data_dir).rglob("*"))
        for path in filter(Path.is_file, paths):
            name = path.relative_to(self._folder).as_posix()
            runs = name.startswith(f"{self.data_dir}/scripts/") or os.access(path, os.X_OK)
            with path.open("rb") as stream:
                yield (name, "", ""), stream, runs


@dataclass
class _Venv(SchemeDictionaryDestination):
    def write_file(
        self, scheme: Scheme, path: str | os.PathLike[str], stream: BinaryIO, is_executable: bool
    ) -> RecordEntry:
        """A `#!` line can hold no space, and only so many letters."""
        if (
            scheme == "scripts"
            and self.script_kind == "posix"
            and stream.readline().startswith(b"#!python")
        ):
            start = f"#!/bin/sh\n'''exec' {shlex.quote(self.interpreter)} \"$0\" \"$@\"\n' '''\n"
            stream = io.BytesIO(os.fsencode(start) + stream.read())
        elif scheme == "scripts":
            stream.seek(0)
        return self.write_to_fs(scheme, os.fspath(path), stream, is_executable)

    def write_to_fs(
        self, scheme: Scheme, path: str, stream: BinaryIO, is_executable: bool
    ) -> RecordEntry:
        """A file that is there may be shared with the venv in use, so it is never written to."""
        Path(self.scheme_dict[scheme], path).unlink(missing_ok=True)
        return super().write_to_fs(scheme, path, stream, is_executable)


def link_wheel(release: Release, unpacked: Path, venv: Path) -> None:
    environment, frame = PythonEnvironment.at(str(venv)), _Frame(unpacked)
    site_dir = environment.site_dirs[0]
    folders = {
        "purelib": site_dir,
        "platlib": site_dir,
        "scripts": os.path.join(venv, places.SCRIPTS),
        "data": str(venv),
        "headers": f"{venv}/include/site/python3.{environment.minor}/{release.name}",
    }
    stated = {row[0]: row for row in record_rows(f"{unpacked}/{frame.dist_info_dir}")}
    linked = list(_link_tree(str(unpacked), site_dir, {frame.dist_info_dir, frame.data_dir}))
    destination = {
        LINUX: _Venv(folders, places.python_of(venv), "posix"),
        # The venv will be renamed, and a launcher cannot be edited as a script can.
        WINDOWS: _Venv(folders, r"<launcher_dir>\python.exe", "win-amd64"),
    }[SYSTEM]
    installer.install(frame, destination, {"INSTALLER": b"gpu-env\n"})
    with open(
        f"{site_dir}/{frame.dist_info_dir}/RECORD", "a", encoding="utf-8", newline=""
    ) as record:
        rows = (stated.get(name, [name, "", ""]) for name in sorted(linked))
        csv.writer(record, lineterminator="\n").writerows(rows)


def _link_tree(source: str, site_dir: str, left_out: set[str]) -> Iterator[str]:
    """Yields each file's path in the wheel."""
    for top, folders, names in os.walk(source):
        if top == source:
            folders[:] = [name for name in folders if name not in left_out]
        inside = slashed(f"{top}/")[len(source) + 1 :]
        os.makedirs(f"{site_dir}/{inside}", exist_ok=True)
        for name in names:
            old, new = f"{top}/{name}", f"{site_dir}/{inside}{name}"
            try:
                os.link(old, new)
            except OSError:
                Path(new).unlink(missing_ok=True)
                link_or_copy_with_mode(old, new)
            yield inside + name
