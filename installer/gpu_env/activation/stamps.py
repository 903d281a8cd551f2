"""Quick signs that a file or the driver has changed. `run` imports this."""

import os

from gpu_env.model.systems import LIBRARY_PATH
from gpu_env.vendors.nvidia.driver_files import LIBCUDA

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


def stamps_of(paths: "Iterable[str]") -> dict[str, object]:
    """A path may hold `/*`, and then stands for the names that match."""
    return {path: _matches(path) if "/*" in path else _stamp(path) for path in paths}


def _stamp(path: str) -> list[int]:
    try:
        status = os.stat(path)
    except OSError:
        return []
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode]


def _matches(pattern: str) -> list[object]:
    """The folders that end as `FOLDER/*END` says, or that hold the file of `FOLDER/*/FILE`."""
    folder, _, end = pattern.rpartition("/*")
    try:
        with os.scandir(folder or "/") as entries:
            names = sorted(entry.name for entry in entries if entry.is_dir())
    except OSError:
        names = []
    if end.startswith("/"):
        return [_stamp(pattern), *(n for n in names if os.path.exists(f"{folder}/{n}{end}"))]
    return [_stamp(pattern), *(name for name in names if name.endswith(end))]


def drivers_on_path() -> list[str]:
    """The places where a driver's library could come before the system's."""
    folders = filter(None, os.environ.get(LIBRARY_PATH, "").split(os.pathsep))
    return [f"{folder}/{LIBCUDA}" for folder in folders]
