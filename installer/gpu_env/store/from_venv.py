"""Reusing a wheel that a venv already holds. Its files are only ever read."""

import os
import threading
from pathlib import Path

from packaging.utils import canonicalize_name

from gpu_env.catalog.payload import is_licence, is_payload, parse_record, payload_digest
from gpu_env.fetch.retry import Stopped
from gpu_env.model.errors import InputError
from gpu_env.model.plan import Wheel
from gpu_env.store.entries import Contents
from gpu_env.store.integrity import sha256_of, worker_count
from gpu_env.store.members import path_fault
from gpu_env.store.wheels import RECORD_LIMIT
from gpu_env.system.disk import copy
from gpu_env.system.files import make_folders_for, read_text
from gpu_env.system.threads import Pool
from gpu_env.system.venvs import site_folders


class Mismatch(Exception):
    """The installed files are not those of the pinned wheel."""


def installed_wheels(folder: Path) -> dict[str, Path]:
    """The `.dist-info` folders of a site-packages, or of a venv, by canonical project name."""
    if not os.path.isdir(folder) or not os.access(folder, os.R_OK | os.X_OK):
        raise InputError(
            f"cannot adopt from {folder}",
            cause="it is not a folder that you may read",
            hint="name a venv, or its site-packages folder",
        )
    site_dirs = [folder, *map(Path, site_folders(str(folder)))]
    found = [info for site_dir in site_dirs for info in site_dir.glob("*.dist-info")]
    return {canonicalize_name(info.stem.rpartition("-")[0]): info for info in sorted(found)}


def adopt(info: Path, wheel: Wheel, folder: Path, stop: threading.Event) -> Contents:
    """Copy the wheel's files under `folder`, and hash the copies."""
    try:
        record = parse_record(read_text(info / "RECORD", what="RECORD", limit=RECORD_LIMIT))
    except (InputError, ValueError) as error:
        raise Mismatch("its RECORD cannot be read") from error
    files = {path: file for path, file in record.items() if is_payload(path) or is_licence(path)}
    if payload_digest(files) != wheel.payload or any(map(path_fault, files)):
        version = info.stem.rpartition("-")[2]
        if version != wheel.version:
            raise Mismatch(f"it is version {version}, and the manifest pins {wheel.version}")
        raise Mismatch("its RECORD lists other files than the pinned wheel has")

    def take(path: str) -> None:
        if stop.is_set():
            raise Stopped
        source, file = info.parent / path, files[path]
        # NVIDIA's wheels share empty `__init__.py` files, which go when one of them is uninstalled.
        if not file.size:
            (folder / path).touch()
        elif not os.path.isfile(source) or not os.access(source, os.R_OK):
            raise Mismatch(f"{path} is missing or unreadable")
        elif source.stat().st_size != file.size:
            raise Mismatch(f"{path} has changed since it was installed")
        else:
            copy(source, folder / path)
        if sha256_of(folder / path) != file.sha256:
            raise Mismatch(f"{path} has changed since it was installed")

    make_folders_for(folder, files)
    with Pool(worker_count()) as pool:
        list(pool.map(take, sorted(files, key=lambda path: -files[path].size)))
    return Contents(files)
