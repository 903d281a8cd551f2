"""Loading a library into this process."""

import ctypes
import os
from collections.abc import Mapping

from gpu_env.system.windows import api

_BESIDE_IT_FIRST = 8  # LOAD_WITH_ALTERED_SEARCH_PATH
_FROM_THE_SYSTEM = ("api-ms-", "ext-ms-")


def load(name: str) -> ctypes.CDLL:
    """Through PATH, as a program would and Python does not, but never from the working folder."""
    api.call("SetDllDirectoryW", "")
    try:
        if os.path.isabs(name):
            return ctypes.CDLL(os.path.normpath(name), winmode=_BESIDE_IT_FIRST)
        return ctypes.CDLL(name, winmode=0)
    except FileNotFoundError as error:
        raise OSError(_absence(_first_missing(name))) from error


def load_lazily(name: str) -> ctypes.CDLL:
    return load(name)


def _first_missing(path: str) -> str:
    """Windows does not say which of a library's imports it could not find."""
    import pefile

    if not (os.path.isabs(path) and os.path.isfile(path)):
        return path
    with pefile.PE(path, fast_load=True) as image:
        image.parse_data_directories([pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]])
        names = [os.fsdecode(row.dll) for row in getattr(image, "DIRECTORY_ENTRY_IMPORT", ())]
    env = {"PATH": f"{os.path.dirname(path)};{os.environ.get('PATH', '')}"}
    own = (name for name in names if not name.lower().startswith(_FROM_THE_SYSTEM))
    return next((name for name in own if not_found(name, env)), f"a library that {path} needs")


def path_of(library: ctypes.CDLL, symbol: str) -> str:
    getattr(library, symbol)
    path = ctypes.create_unicode_buffer(api.LONGEST_PATH)
    api.call("GetModuleFileNameW", library._handle, path, len(path))
    return path.value


def not_found(name: str, env: Mapping[str, str]) -> str | None:
    system = os.path.join(os.environ.get("SYSTEMROOT", ""), "System32")
    folders = (system, *(folder.strip('"') for folder in env.get("PATH", "").split(";")))
    is_there = any(os.path.isfile(os.path.join(folder, name)) for folder in folders if folder)
    return None if is_there else _absence(name)


def _absence(name: str) -> str:
    return f"{name}: cannot be found"
